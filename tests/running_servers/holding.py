"""A Triton 2.51 whose models hold each request until a test lets it go. A cancelled call can crash that release."""

import threading
from contextlib import ExitStack, closing, suppress

import psutil
from projects import Project, Ran

from tritoncheck.client.http import own_request
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.starting import ServerRequest, start_server
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.models.users_repository import UsersRepository
from tritoncheck.settings.file import Settings
from tritoncheck.support.waiting import poll
from tritoncheck.targets.choosing import named_in

NUMBERS = 'input { name: "x" data_type: TYPE_INT32 dims: 1 } output { name: "y" data_type: TYPE_INT32 dims: -1 }'
DECOUPLED = "model_transaction_policy { decoupled: true }"
CONFIGS = {
    "unary": NUMBERS,
    "other": NUMBERS,
    "sequence": f"{NUMBERS} max_batch_size: 1 sequence_batching {{ max_sequence_idle_microseconds: 600000000 }}",
    "decoupled": f"{NUMBERS} {DECOUPLED}",
    "llm": f"""{DECOUPLED}
        input {{ name: "text_input" data_type: TYPE_STRING dims: 1 }}
        input {{ name: "stream" data_type: TYPE_BOOL dims: 1 }}
        input {{ name: "max_tokens" data_type: TYPE_INT32 dims: 1 }}
        output {{ name: "text_output" data_type: TYPE_STRING dims: -1 }}""",
}
MODEL = """
import pathlib, time
import numpy as np
import triton_python_backend_utils as pb

STATE = pathlib.Path({state!r})

def note(text):
    with open(STATE / "events", "a") as file:
        print(text, file=file)

class TritonPythonModel:
    def initialize(self, args):
        self.name = args["model_name"]

    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            free, first = (STATE / "plan").read_text().split()
            is_held = (STATE / "events").read_text().count("began") >= int(free)
            note(f"began {{self.name}} {{request.flags()}}")
            if is_held and first == "error":
                sender.send(pb.InferenceResponse(error=pb.TritonError("not yet")))
            if is_held and first == "huge":
                sender.send(self.response(2 << 20))
            while is_held and not (STATE / "go").exists() and not request.is_cancelled():
                time.sleep(0.005)
            note("cancelled" if request.is_cancelled() else "ended")
            sender.send(self.response(1))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def response(self, size):
        if self.name == "llm":
            return pb.InferenceResponse([pb.Tensor("text_output", np.array(["3, 4" + " " * size], dtype=object))])
        return pb.InferenceResponse([pb.Tensor("y", np.ones([1, size] if self.name == "sequence" else size, "i4"))])
"""


class Holding:
    def __init__(self, folder):
        self._folder = folder
        self._resources = ExitStack()
        self._starts = 0
        project = Project(folder, folder)
        for name, config in CONFIGS.items():
            project.write(
                f"models/{name}/config.pbtxt", f'backend: "python" instance_group {{ kind: KIND_CPU }} {config}'
            )
            project.write(f"models/{name}/1/model.py", MODEL.format(state=str(folder)))
        self.server = None

    def start(self):
        self.stop()
        self._starts += 1
        settings = Settings(triton="2.51", model_repository=self._folder / "models")
        target = self._resources.enter_context(closing(Testbed(settings))).prepare(named_in(settings)[0])
        request = ServerRequest(target, UsersRepository(target.inventory, settings))
        evidence = ServerEvidence(self._folder / f"evidence-{self._starts}", settings)
        self.server = start_server(request, settings, evidence, None, None)
        self._resources.callback(self.server.destroy)

    def stop(self):
        self._resources.close()
        self.server = None

    def hold(self, after=0, first="nothing"):
        """Holds each request but the first few. A held one may first get an "error" or a "huge" response."""
        (self._folder / "go").unlink(missing_ok=True)
        (self._folder / "events").write_text("")
        (self._folder / "plan").write_text(f"{after} {first}")

    def let_go(self):
        (self._folder / "go").touch()

    @property
    def events(self):
        return (self._folder / "events").read_text().splitlines()

    def has_begun(self, count):
        return poll(lambda: sum(event.startswith("began") for event in self.events) >= count, 60)

    def address(self, scheme):
        return f"{scheme}://127.0.0.1:{getattr(self.server.endpoint.ports, scheme)}"

    @property
    def lives(self):
        with suppress(AssertionError):
            return bool(self.server) and own_request(self.server.endpoint, "GET", "/v2/health/live").status == 200
        return False


def connections_to(address):
    """Counts those that neither side has closed."""
    port = int(address.rpartition(":")[2])
    connections = psutil.net_connections("tcp")
    return sum(each.status == psutil.CONN_ESTABLISHED and each.raddr.port == port for each in connections)


class Watched:
    """A run whose output can be waited for."""

    def __init__(self, project, *arguments):
        self.process = project.start(*arguments)
        self.folder = project.folder / "run"
        self._lines = []
        self._reader = threading.Thread(target=lambda: self._lines.extend(self.process.stdout), daemon=True)
        self._reader.start()

    def says(self, words):
        poll(lambda: words in "".join(self._lines) or not self._reader.is_alive(), 90)
        return words in "".join(self._lines)

    def finish(self):
        self.process.wait(90)
        self._reader.join(10)
        print(output := "".join(self._lines))
        return Ran(self.process.returncode, output, self.folder)
