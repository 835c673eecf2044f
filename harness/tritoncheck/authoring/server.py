"""The server that a case talks to. docs/reference/authoring.md describes each method."""

import re
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import psutil

from tritoncheck.authoring import plain_asserts
from tritoncheck.authoring.observations import Observations
from tritoncheck.client.compression import compressed
from tritoncheck.client.http import Connection
from tritoncheck.client.http_requests import http_request, infer_body, model_path
from tritoncheck.client.openai_api import OpenAiCall, openai_request
from tritoncheck.client.replies import Reply, Response
from tritoncheck.client.signatures import Signatures
from tritoncheck.client.tensors import Outputs
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.exit_status import watch_exit
from tritoncheck.deployment.gates import Gate
from tritoncheck.deployment.model_control import RepositoryControl
from tritoncheck.deployment.server_files import Region, reaching
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.judges.load import LoadRun
from tritoncheck.judges.placement_evidence import GpuMemory
from tritoncheck.judges.questions import Answer
from tritoncheck.judges.shutdown import Shutdown
from tritoncheck.models.python_source import stub_crashes
from tritoncheck.runtimes.base import Process
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import BadInput, CouldNotAsk, LacksFeature
from tritoncheck.support.failures import NoAnswer
from tritoncheck.support.predicates import ModelState, predicate
from tritoncheck.support.waiting import poll
from tritoncheck.text.openai_route import OpenAiRoute
from tritoncheck.text.route import TextRoute

if TYPE_CHECKING:  # these are slow to import, so each is imported where it is first used
    from tritoncheck.client.grpc import Grpc
    from tritoncheck.client.metrics import Metrics
    from tritoncheck.text.llm_client import LlmClient

T = TypeVar("T")
Values = Mapping[str, Any]
Headers = Mapping[str, str] | None
SCHEDULING = {"sequence_id", "sequence_start", "sequence_end", "priority", "timeout"}  # as tritonclient names them


class Server:
    def __init__(self, deployment: Deployment, seen: Observations, settings: Settings) -> None:
        self._deployment = deployment
        self._seen = seen
        self._settings = settings
        self._signatures = Signatures(deployment.endpoint)

    # Reading the server's state

    @property
    def log(self) -> str:
        return self._process.evidence.read_log()

    def model_states(self) -> dict[str, str]:
        return self._asked.status.states()

    def state(self, model: str, version: int | None = None) -> str:
        return ModelState(self._asked.status.state(model, version))

    @predicate
    def is_ready(self, model: str | None = None) -> bool:
        return self._asked.status.is_ready(model)

    def about(self, model: str, route: str = "") -> Any:
        """Returns the model's metadata, or the JSON at `route`, such as "/stats"."""
        return self._asked.status.about(model, route)

    def config(self, model: str) -> Any:
        """Returns the `ModelConfig` as the server has completed it."""
        return self._asked.config(model)

    def metrics(self) -> "Metrics":
        from tritoncheck.client.metrics import scrape

        return scrape(self._asked.endpoint)

    def read_file(self, path: str) -> str | None:
        """Returns a file that the server wrote, such as a trace, or None if there is none yet."""
        with reaching(self._process, path) as file, suppress(FileNotFoundError):
            return file.read_text(encoding="utf-8", errors="replace")
        return None

    def processes(self) -> list[Process]:
        """Returns the server, and then all that it started. After its exit, returns those that it left behind."""
        self._require_leftovers_to_show()
        tree = self._process.tree()
        ranks = tree.ranks  # a container's first process is a shell, and mpirun comes before its ranks
        return [*ranks, *(process for process in tree.processes if process not in ranks)]

    @predicate
    def is_running(self, process: Process) -> bool:
        """Tells whether the process still runs, even if it is no longer the server's child."""
        self._require_leftovers_to_show()
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE
        return False

    def stubs(self, model: str) -> list[Process]:
        """Returns the Python backend's process for each of the model's instances."""
        self._require_leftovers_to_show()
        return self._process.tree().stubs([model])

    def stub_crashes(self) -> list[str]:
        """Returns the signal, such as "SIGSEGV", of each crash so far in a stub of the case's functions and classes."""
        return stub_crashes(self.log)

    def watch_exit(self, process: Process) -> Callable[[], int]:
        """Returns a function that waits for the end of a process that still runs, and gives its exit code."""
        self._seen.servers.disturbed = True
        ending = watch_exit(process.pid)

        def exit_code() -> int:
            if not poll(ending.done, seconds := self._settings.timeouts.stop):
                raise NoAnswer(f"process {process.pid} did not end in {seconds:g} s.")
            return ending.result()

        return exit_code

    def gpu_memory(self) -> GpuMemory:
        self._process.require_alive("before its memory was measured")
        return self._asked.require_gpu_watch().memory(list(self._deployment.models.values()), self._process.tree())

    def gpu_bytes_used(self) -> int:
        """Returns what is in use on all of the check's GPUs, by anyone. Memory that an orphan holds counts too."""
        self._require_leftovers_to_show()
        return self._asked.require_gpu_watch().bytes_used()

    # Waiting

    def wait_until(self, condition: Callable[[], T], wanted: str, seconds: float | None = None) -> T:
        """Returns the first true value of `condition`. It fails as soon as the server dies."""
        value = self._wait_until(condition, wanted, seconds)
        self._seen.judged = True
        return value

    def settled(self, read: Callable[[], T], wanted: object, seconds: float = 2) -> T:
        """Returns what `read` gives once that is `wanted`, or when the time is up. It is for values that lag."""
        poll(lambda: read() == wanted, seconds)
        return read()

    def wait_for_log(self, pattern: str, count: int = 1, seconds: float | None = None) -> list[Any]:
        """Returns what `re.findall` gives, once the log has that many matches."""
        matches = self._wait_for_log(pattern, count, seconds)
        self._seen.judged = True
        return matches

    def gate(self, name: str = "gate") -> Gate:
        return Gate(name, self._process.folder, self._wait_for_log)

    # Text

    @property
    def text_models(self) -> list[str]:
        """The models that a client would send a prompt to."""
        self._record_unpromptable_models()
        if names := [name for name, model in self._deployment.models.items() if model.text]:
            return names
        if not self._settings.has_own_models:
            raise BadInput("This server has no text model. Serve an Llm().")
        if self._settings.prompts and len(self._settings.signoff.repositories) < 2:
            raise BadInput("tritoncheck.toml has [[prompts]], but no model here has the tensors of a text model.")
        raise LacksFeature("there is no text model: none has the tensors of vLLM or TensorRT-LLM")

    def llm(self, name: str = "llm") -> "LlmClient":
        from tritoncheck.text.llm_client import LlmClient
        from tritoncheck.text.openai_client import FrontendClient

        route, server = self._text_route(name), self._asked
        seconds = self._settings.timeouts.stall or route.stall_seconds
        unfinished = self._seen.servers.unfinished
        rest = seconds, server.endpoint, self._grpc, server.evidence.keep_reply, unfinished
        return FrontendClient(route, *rest) if isinstance(route, OpenAiRoute) else LlmClient(route, *rest)

    def ask(self, name: str = "llm") -> Answer:
        """Makes one request for text, with a known answer where the model has one."""
        from tritoncheck.authoring.sample_requests import ask_for_text

        return ask_for_text(self.llm(name), name, list(self._deployment.models).index(name), self._settings)

    def ask_all(self, *, only: str | None = None, version: str = "") -> list[Answer]:
        """Makes one request to each model, or `only` to one. A step of an ensemble answers through the ensemble."""
        from tritoncheck.authoring.sample_requests import ask_for_tensors

        self._record_unpromptable_models(only)
        server, settings = self._asked, self._settings
        return [
            self.ask(name) if model.text else ask_for_tensors(server, name, version, settings)
            for name, model in server.models.items()
            if only in (None, name)
            and (name not in server.steps or name in settings.requests)
            and not model.cannot_be_prompted
            and (model.text or not server.is_frontend)
        ]

    def ramp_load(self, name: str = "llm", *, peak: int = 64) -> LoadRun:
        """Sends each prompt alone, then under a load that rises to `peak` or past the batch size, then alone again."""
        with plain_asserts.not_watching():
            from tritoncheck.traffic.ramp import ramp

            server = self._asked
            return ramp(server.endpoint, name, self._text_route(name), self._settings, peak, server.evidence.keep_reply)

    # Calls that may disturb the server, which is then not handed to another check

    def connect(self, about: str = "a raw connection", seconds: float | None = None) -> Connection:
        endpoint = self._disturbed.endpoint
        return endpoint.open_clients.enter_context(closing(Connection(endpoint, about, seconds)))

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
        compress: str = "",
        version: int | str = "",
        headers: Headers = None,
        seconds: float | None = None,
        **scheduling: Any,
    ) -> Connection:
        """Sends an `infer` request over HTTP, and does not wait for the reply."""
        if unknown := scheduling.keys() - SCHEDULING:
            raise BadInput(f"A request has no option {min(unknown)}=. Give a parameter of your own in parameters=.")
        tensors = self._signatures.inputs(model, inputs, str(version))
        body, framing = infer_body(tensors, outputs, {**(parameters or {}), **scheduling}, request_id, binary)
        if compress:
            body = compressed(body, compress)
            framing |= {"Content-Encoding": compress, "Accept-Encoding": compress}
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

    def openai(self, api: str, model: str, prompt: str, **fields: Any) -> OpenAiCall:
        """Sends a request to the OpenAI frontend's `completions` or `chat`, and does not wait for the reply."""
        if not self._deployment.is_frontend:
            raise BadInput('Only a check with @needs(frontend="only") can call server.openai().')
        endpoint = self._disturbed.endpoint
        return OpenAiCall(endpoint, *openai_request(api, model, prompt, fields), endpoint.seconds, endpoint.seconds)

    @property
    def grpc(self) -> "Grpc":
        _ = self._disturbed
        return self._grpc

    @property
    def repository(self) -> RepositoryControl:
        server = self._disturbed
        return RepositoryControl(server.require_process(), server.models, self._signatures, self._settings.timeouts)

    def shared_memory(self, name: str, size: int) -> Region:
        return Region.create(self._disturbed.require_process(), name, size)

    def signal(self, number: signal.Signals, process: Process | None = None) -> None:
        """Signals the server, which may then end without failing the check, or another of its processes."""
        server = self._disturbed.require_process()
        if process:
            server.job.signal(process.pid, number)
        else:
            server.signal(number)

    def wait_for_exit(self, seconds: float | None = None) -> int:
        return self._process.await_exit(seconds or self._settings.timeouts.stop)

    def stop(self, seconds: float | None = None) -> Shutdown:
        """Sends SIGTERM to every rank, and waits for the end."""
        started, mpi = time.monotonic(), self._process.options.mpi
        self.signal(signal.SIGTERM)
        exit_code = self.wait_for_exit(seconds)
        return Shutdown(mpi.ranks if mpi else 1, exit_code, time.monotonic() - started, self.log)

    @property
    def _asked(self) -> Deployment:
        """The deployment, for a call whose result depends on what the target does."""
        self._seen.asked_the_server = True
        return self._deployment

    @property
    def _disturbed(self) -> Deployment:
        """The deployment, for a call that may change or harm it."""
        permissions = self._deployment.endpoint.permissions
        permissions.require_leave_to_disturb("this call could change or harm a running server, so it was not made")
        self._seen.servers.disturbed = True
        return self._asked

    @property
    def _process(self) -> ServerProcess:
        return self._asked.require_process()

    @cached_property
    def _grpc(self) -> "Grpc":
        with plain_asserts.not_watching():
            from tritoncheck.client.grpc import Grpc

        return Grpc(self._deployment.endpoint, self._signatures)

    def _begin(self, method: str, path: str, body: Any, headers: Headers, seconds: float | None) -> Connection:
        return self.connect(f"{method} {path}", seconds).send(http_request(method, path, body, headers))

    def _text_route(self, name: str) -> TextRoute:
        models = self._deployment.models
        if name not in models or not (route := models[name].text):
            raise BadInput(f"This server has no text model '{name}'. Its models are: {', '.join(models)}.")
        return route

    def _record_unpromptable_models(self, only: str | None = None) -> None:
        """Makes the check an `error`, yet lets it go on to test the other models."""
        for model in self._deployment.models.values():
            if model.cannot_be_prompted and only in (None, model.name):
                self._seen.record(CouldNotAsk(model.cannot_be_prompted))

    def _require_leftovers_to_show(self) -> None:
        server = self._process
        if not server.job.leaves_processes and server.job.exit_code() is not None:
            if not server.asked_to_end:
                server.require_alive("before its processes were looked at")
            raise LacksFeature("a container leaves nothing behind, so look for leftovers with --runtime process")

    def _wait_until(self, condition: Callable[[], T], wanted: str, seconds: float | None) -> T:
        def holds() -> T:
            if callable(value := condition()):
                raise BadInput(f"The condition for {wanted} gives a function, which is always true. Call it.")
            if not value:
                self._asked.endpoint.explain_loss(f"while waiting for {wanted}", False)
            return value

        seconds = seconds or self._settings.timeouts.request
        if not (value := poll(holds, seconds)):
            raise AssertionError(f"wanted {wanted}, but that did not happen in {seconds:g} s.")
        return value

    def _wait_for_log(self, pattern: str, count: int, seconds: float | None = None) -> list[Any]:
        if count < 1:
            raise BadInput(f"Waiting for {count} of '{pattern}' in the log would wait for nothing.")
        wanted = f"{count} of '{pattern}' in the log"
        self._wait_until(lambda: len(re.findall(pattern, self.log)) >= count, wanted, seconds)
        return re.findall(pattern, self.log)
