"""The server that a case talks to."""

import re
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import psutil

from tritoncheck import observations
from tritoncheck.checks import attribution
from tritoncheck.checks.attribution import GpuMemory
from tritoncheck.checks.load import LoadRun
from tritoncheck.checks.questions import Answer
from tritoncheck.checks.shutdown import Shutdown
from tritoncheck.engines.base import Deployed, TextModel
from tritoncheck.model_config import config_from_json
from tritoncheck.runtimes.base import Process
from tritoncheck.serving.command import values_of
from tritoncheck.serving.control import ModelRepository
from tritoncheck.serving.gates import Gate
from tritoncheck.serving.gpu_watch import GpuWatch
from tritoncheck.serving.http import Connection
from tritoncheck.serving.http_requests import http_request, infer_body
from tritoncheck.serving.inside import Region, reaching
from tritoncheck.serving.instance import Instance, Response
from tritoncheck.serving.model_states import by_name, state_of
from tritoncheck.serving.replies import Reply
from tritoncheck.serving.tensors import Outputs, Signatures, model_path
from tritoncheck.settings import Settings
from tritoncheck.verdicts import BadInput, CouldNotAsk, LacksFeature, NotReady, NotRun
from tritoncheck.waiting import poll

if TYPE_CHECKING:  # these are slow to import
    from tritoncheck.serving.grpc import Grpc
    from tritoncheck.serving.metrics import Metrics
    from tritoncheck.serving.text import Text

T = TypeVar("T")
Values = Mapping[str, Any]
Headers = Mapping[str, str] | None


class Server:
    def __init__(self, instance: Instance, models: Sequence[Deployed], watch: GpuWatch, settings: Settings) -> None:
        self.instance = instance
        self.models = {model.name: model for model in models}
        self.start_seconds = 0.0
        self.harmed = False
        self.unfinished: set[object] = set()  # requests for text that may still be running
        self._watch = watch
        self._settings = settings
        self._seconds = settings.timeouts.request
        self._signatures = Signatures(instance, self._seconds)
        self._resources = instance.clients
        namespacing = values_of("--model-namespacing", instance.recipe.flags)
        self._namespaced = any(value.lower() in ("true", "on", "1") for value in namespacing)

    @property
    def unharmed(self) -> bool:
        """Whether the next check may have it. Only looking, and asking for text to the end, leave it so."""
        return not self.harmed and not self.unfinished

    # Looking

    @property
    def log(self) -> str:
        observations.current().asked_the_server = True
        return self.instance.evidence.read_log()

    def model_states(self) -> dict[str, str]:
        return {name: state_of(found, namespaced=self._namespaced) for name, found in by_name(self._index()).items()}

    def state(self, model: str, version: int | None = None) -> str:
        entries = by_name(self._index()).get(model, [])
        wanted = [entry for entry in entries if version is None or entry.get("version") == str(version)]
        return state_of(wanted, namespaced=self._namespaced)

    def is_ready(self, model: str | None = None) -> bool:
        return self._look("GET", f"{model_path(model) if model else '/v2/health'}/ready").status == 200

    def require_ready(self, names: Sequence[str]) -> None:
        """By name: a server with no model at all calls itself ready."""
        states = self.model_states()
        for name in names:
            if not states:
                raise NotReady(f"{name}: wanted READY, but the server is live with an empty model table.")
            if states.get(name) != "READY":
                self.instance.blame(NotReady, f"{name}: wanted READY, but it is {states.get(name, 'not in the table')}")

    def about(self, model: str, route: str = "") -> Any:
        """The model's metadata, or what is at `route`, such as "/stats"."""
        response = self._look("GET", model_path(model) + route)
        if response.status != 200:
            raise NotReady(f"{model}: wanted READY, but asking about it gave {response}")
        return response.json()

    def config(self, model: str) -> Any:
        """The `ModelConfig` as the server completed it."""
        return config_from_json(self.about(model, "/config"))

    def metrics(self) -> "Metrics":
        from tritoncheck.serving.metrics import scrape

        return scrape(self.instance, self._seconds)

    def read_file(self, path: str) -> str | None:
        """One that the server wrote, such as a trace. None if there is none yet."""
        with reaching(self.instance, path) as file, suppress(FileNotFoundError):
            return file.read_text(encoding="utf-8", errors="replace")
        return None

    def processes(self) -> list[Process]:
        """The server, and all that it started. After its exit, those that it left behind."""
        self._require_leftovers_to_show()
        return self.instance.job.processes()

    def is_running(self, process: Process) -> bool:
        """Even if it is no longer the server's child."""
        self._require_leftovers_to_show()
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE
        return False

    def stubs(self, model: str) -> list[Process]:
        """The Python backend's process for each of the model's instances."""
        return attribution.stubs(self.processes(), [model])

    def gpu_memory(self) -> GpuMemory:
        self.instance.require_alive("before its memory was measured")
        return self._watch.memory(list(self.models.values()), self.processes())

    def gpu_bytes_used(self) -> int:
        """On all of the check's GPUs, by anyone: memory that an orphan holds counts too."""
        self._require_leftovers_to_show()
        sample = self._watch.sample("measuring use")
        used = [sample[gpu].used for gpu in self._watch.gpus]
        if not used or None in used:
            raise NotRun("NVML does not say how much GPU memory is used")
        return sum(filter(None, used))

    # Waiting

    def wait_until(self, condition: Callable[[], T], wanted: str, seconds: float | None = None) -> T:
        """The first true value of `condition`. It fails as soon as the server dies."""
        value = self._wait_until(condition, wanted, seconds)
        observations.judgement_held()
        return value

    def _wait_until(self, condition: Callable[[], T], wanted: str, seconds: float | None) -> T:
        def holds() -> T:
            if callable(value := condition()):
                raise BadInput(f"The condition for {wanted} gives a function, which is always true. Call it.")
            if not value:
                self.instance.require_alive(f"while waiting for {wanted}")
            return value

        seconds = seconds or self._seconds
        if not (value := poll(holds, seconds)):
            raise AssertionError(f"wanted {wanted}, but that did not happen in {seconds:g} s.")
        return value

    def settled(self, read: Callable[[], T], wanted: object, seconds: float = 2) -> T:
        """What `read` gives once that is `wanted`, or when the time is up: for values that lag behind a reply."""
        poll(lambda: read() == wanted, seconds)
        return read()

    def wait_for_log(self, pattern: str, count: int = 1, seconds: float | None = None) -> list[Any]:
        """What `re.findall` gives, once it has that many matches."""
        matches = self._wait_for_log(pattern, count, seconds)
        observations.judgement_held()
        return matches

    def _wait_for_log(self, pattern: str, count: int, seconds: float | None = None) -> list[Any]:
        if count < 1:
            raise BadInput(f"Waiting for {count} of '{pattern}' in the log would wait for nothing.")
        wanted = f"{count} of '{pattern}' in the log"
        self._wait_until(lambda: len(re.findall(pattern, self.log)) >= count, wanted, seconds)
        return re.findall(pattern, self.log)

    def gate(self, name: str = "gate") -> Gate:
        return Gate(name, self.instance.folder, self._wait_for_log)

    # Text

    @property
    def text_models(self) -> list[str]:
        """The models that a client would send a prompt to."""
        if reasons := [model.cannot_be_prompted for model in self.models.values() if model.cannot_be_prompted]:
            observations.current().record(CouldNotAsk("\n".join(reasons)))  # the other models are still tested
        if names := [name for name, model in self.models.items() if model.text]:
            return names
        if not self._settings.model_repository:
            raise BadInput("This server has no text model. Serve an Llm().")
        if self._settings.prompts and len(self._settings.signoff.repositories) < 2:
            raise BadInput("tritoncheck.toml has [[prompts]], but no model here has the tensors of a text model.")
        raise LacksFeature("there is no text model: none has the tensors of vLLM or TensorRT-LLM")

    def text_model(self, name: str) -> TextModel:
        model = self.models.get(name)
        if not model or not model.text:
            raise BadInput(f"This server has no text model '{name}'. Its models are: {', '.join(self.models)}.")
        return model.text

    def llm(self, name: str = "llm") -> "Text":
        from tritoncheck.serving.text import Text

        model = self.text_model(name)
        return Text(self, self._grpc, model, self._settings.timeouts.stall or model.stall_seconds)

    def ask(self, name: str = "llm") -> Answer:
        """One request for text over gRPC, with a known answer where the model has one."""
        from tritoncheck.serving import asking

        return asking.ask_for_text(self, name, self._settings)

    def ask_all(self) -> list[Answer]:
        """One request to each model. A step of an ensemble answers through the ensemble."""
        from tritoncheck.serving import asking

        return asking.ask_all(self, self._grpc, self._settings)

    def ramp_load(self, name: str = "llm", *, peak: int = 64) -> LoadRun:
        """Each prompt alone, then under a load that rises to `peak` or past the batch size, then alone again."""
        from tritoncheck.serving import ramp

        return ramp.ramp(self.instance, name, self.text_model(name), self._settings, peak)

    # Everything from here on may harm the server

    def connect(self, about: str = "a raw connection", seconds: float | None = None) -> Connection:
        self.harmed = True
        connection = Connection(self.instance, about, seconds or self._seconds)
        self._resources.callback(connection.close)
        return connection

    def http(
        self, method: str, path: str, body: Any = None, *, headers: Headers = None, seconds: float | None = None
    ) -> Response:
        return self._begin(method, path, body, headers, seconds).response()

    def send(
        self,
        model: str,
        inputs: Values,
        *,
        outputs: Outputs = (),
        parameters: Values | None = None,
        request_id: str = "",
        binary: bool = False,
        version: int | str = "",
        headers: Headers = None,
        seconds: float | None = None,
    ) -> Connection:
        """Sends an `infer` request over HTTP, and does not wait for the reply."""
        tensors = self._signatures.inputs(model, inputs, str(version))
        body, framing = infer_body(tensors, outputs, parameters or {}, request_id, binary)
        path = f"{model_path(model, str(version))}/infer"
        return self._begin("POST", path, body, {**framing, **(headers or {})}, seconds)

    def infer(self, model: str, inputs: Values, **options: Any) -> Reply:
        return self.send(model, inputs, **options).reply()

    def generate(self, model: str, body: Values, *, headers: Headers = None, seconds: float | None = None) -> Reply:
        return self._begin("POST", f"{model_path(model)}/generate", body, headers, seconds).reply()

    def generate_stream(
        self, model: str, body: Values, *, headers: Headers = None, seconds: float | None = None
    ) -> Connection:
        return self._begin("POST", f"{model_path(model)}/generate_stream", body, headers, seconds)

    @property
    def grpc(self) -> "Grpc":
        self.harmed = True
        return self._grpc

    @property
    def repository(self) -> ModelRepository:
        self.harmed = True
        return ModelRepository(self.instance, self.models, self._signatures, self._settings.timeouts)

    def shared_memory(self, name: str, size: int) -> Region:
        self.harmed = True
        return Region(self.instance, name, size)

    def signal(self, number: signal.Signals, process: Process | None = None) -> None:
        """To the server, which may then end without failing the check, or to another of its processes."""
        self.harmed = True
        if process:
            self.instance.job.signal(process.pid, number)
        else:
            self.instance.signal(number)

    def wait_for_exit(self, seconds: float | None = None) -> int:
        return self.instance.await_exit(seconds or self._settings.timeouts.stop)

    def stop(self, seconds: float | None = None) -> Shutdown:
        """Sends SIGTERM to every rank, and waits for the end."""
        started, mpi = time.monotonic(), self.instance.recipe.mpi
        self.signal(signal.SIGTERM)
        exit_code = self.wait_for_exit(seconds)
        return Shutdown(mpi.ranks if mpi else 1, exit_code, time.monotonic() - started, self.log)

    @cached_property
    def _grpc(self) -> "Grpc":
        from tritoncheck.serving.grpc import Grpc

        return Grpc(self.instance, self._signatures, self._resources, self._seconds)

    def _require_leftovers_to_show(self) -> None:
        observations.current().asked_the_server = True
        job = self.instance.job
        if not job.leaves_processes and job.exit_code() is not None:
            if not self.instance.asked_to_end:
                self.instance.require_alive("before its processes were looked at")
            raise NotRun("a container takes its processes with it, so look for leftovers with --runtime process")

    def _begin(self, method: str, path: str, body: Any, headers: Headers, seconds: float | None) -> Connection:
        return self.connect(f"{method} {path}", seconds).send(http_request(method, path, body, headers))

    def _look(self, method: str, path: str) -> Response:
        return self.instance.request(method, path, seconds=self._seconds)

    def _index(self) -> Any:
        return self._look("POST", "/v2/repository/index").json()
