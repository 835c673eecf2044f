"""`tritoncheck record` between NVIDIA's and OpenAI's own clients and a real Triton."""

import json
import queue
import re
import signal
import socket
import sys
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection

import numpy as np
import pytest
import tritonclient.grpc as grpc_client
from openai_frontend.install import make_install
from tensor_models import BATCHES, FLOATS, SEQUENCES, write_model
from tritonclient.utils import InferenceServerException

from tritoncheck.capture.upstream import destination_of
from tritoncheck.cases.openai_frontend.counting import PROMPT, text_model
from tritoncheck.client.http_requests import http_request
from tritoncheck.deployment.ports import reserved_port
from tritoncheck.models.config import parse_config
from tritoncheck.planning.request import RunRequest
from tritoncheck.samples.given import given_samples
from tritoncheck.samples.openai_bodies import openai_bodies
from tritoncheck.settings.policy import TIMING
from tritoncheck.support.waiting import poll

TOKEN = "t0ken-of-the-client"
COMPRESSION = ("request_compression_algorithm", "response_compression_algorithm")
TOTAL = "state[key] = x + state.pop(key := request.correlation_id(), 0) * (~request.flags() & 1)\nreturn state[key]"
STRINGS = 'input { name: "x" data_type: TYPE_STRING dims: 1 } output { name: "y" data_type: TYPE_STRING dims: 1 }'
PARAMETERS = "return np.array([request.parameters().encode()], dtype=object)"
# It answers once, and again when the file that it was sent exists. Then it notes whether it was cancelled.
GATED = """
import os, threading, time
import numpy as np
import triton_python_backend_utils as pb

def hold(request):
    sender, gate = request.get_response_sender(), request.inputs()[0].as_numpy()[0].decode()
    say = lambda text: pb.InferenceResponse([pb.Tensor("y", np.array([text], dtype=object))])
    sender.send(say(b"first"))
    while not os.path.exists(gate) and not sender.is_cancelled():
        time.sleep(0.01)
    os.symlink("cancelled" if sender.is_cancelled() else "finished", gate + ".end")
    sender.send(say(b"last"), flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            threading.Thread(target=hold, args=[request]).start()
"""
HELD = """
gate = x[0].decode()
open(gate + ".begun", "w").close()
while not os.path.exists(gate) and not request.is_cancelled():
    time.sleep(0.01)
os.symlink("cancelled" if request.is_cancelled() else "finished", gate + ".end")
return x
"""


def start_recording(project, *arguments):
    """Returns the process once it listens, and its ports for HTTP and gRPC."""
    program = (*project.PROGRAM[:-1], "record", "--into=samples", "--http-port=0", "--grpc-port=0")
    process = project.start(*arguments, program=program, report=None)
    said = next(line for line in process.stdout if "recording " in line)
    return process, [int(port) for port in re.findall(r":(\d+)", said)]


def tensors(client, *values, **options):
    array = np.array(values, dtype=object) if isinstance(values[0], bytes) else np.array([values], "f4")
    tensor = client.InferInput("x", array.shape, "BYTES" if array.dtype == object else "FP32")
    tensor.set_data_from_numpy(array, **options)
    return [tensor]


def outcome(call):
    try:
        result = call()
    except InferenceServerException as error:
        return error.status(), error.message()
    return result.as_numpy("y").tolist() if hasattr(result, "as_numpy") else result


def over_http(port):
    import tritonclient.http as http_client  # which is slow to import

    numbers, outputs = partial(tensors, http_client), [http_client.InferRequestedOutput("y")]
    with http_client.InferenceServerClient(f"127.0.0.1:{port}") as client:
        calls = [
            partial(client.get_model_config, "double"),
            partial(client.infer, "double", numbers(1, 2, 3, 4, binary_data=False), request_id="a"),
            partial(client.infer, "double", numbers(2, 2, 3, 4), outputs=outputs, parameters={"top": 2}),
            partial(client.infer, "double", numbers(3, 2, 3, 4), **dict.fromkeys(COMPRESSION, "gzip")),
            partial(client.infer, "double", numbers(9, 9)),
            partial(client.infer, "parameters", numbers(b"\xff\0"), headers={"x-token": TOKEN}),
            partial(client.infer, "total", numbers(1, 1, 1, 1), sequence_id=5, sequence_start=True),
            partial(client.infer, "total", numbers(2, 2, 2, 2), sequence_id=5, sequence_end=True),
        ]
        return list(map(outcome, calls))


def over_grpc(port):
    from tritonclient.utils import shared_memory

    numbers, streamed = partial(tensors, grpc_client), queue.Queue()
    with grpc_client.InferenceServerClient(f"127.0.0.1:{port}") as client, ExitStack() as held:
        region = shared_memory.create_shared_memory_region("r", f"/tritoncheck_test_{port}", 16)
        held.callback(shared_memory.destroy_shared_memory_region, region)
        client.register_system_shared_memory("r", f"/tritoncheck_test_{port}", 16)
        held.callback(client.unregister_system_shared_memory)
        shared = grpc_client.InferInput("x", [1, 4], "FP32").set_shared_memory("r", 16)
        calls = [
            partial(client.get_model_metadata, "double"),
            partial(client.get_model_metadata, "absent"),
            partial(client.infer, "double", numbers(4, 2, 3, 4), compression_algorithm="gzip", client_timeout=60),
            partial(client.infer, "double", numbers(9, 9)),
            partial(client.infer, "double", [shared]),
            partial(client.infer, "parameters", numbers(b"a"), headers={"x-token": TOKEN}),
        ]
        outcomes = list(map(outcome, calls))
        client.start_stream(lambda result, error: streamed.put(str(error) if error else outcome(lambda: result)))
        for value in (3, 4, 5):
            marks = {"sequence_id": 6, "sequence_start": value == 3, "sequence_end": value == 5}
            client.async_stream_infer("total", numbers(*[value] * 4), **marks)
        outcomes += [streamed.get(timeout=60) for _ in range(3)]
        client.async_stream_infer("double", numbers(9, 9))
        return [*outcomes, streamed.get(timeout=60)]


def byte_for_byte(port):
    """Sends several requests on one connection, and returns every byte that comes back."""
    body = b'{"x": "a", "seed": 1}'
    chunked = b"POST /v2/models/parameters/generate HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n"
    replies = []
    with socket.create_connection(("127.0.0.1", port), 60) as connection:
        for request, ending in (
            (http_request("GET", "/v2/health/live"), b"\r\n\r\n"),
            (http_request("POST", "/v2/models/double/infer", b"{"), b"}"),
            (chunked % (len(body), body), b"0\r\n\r\n"),
            (http_request("POST", "/v2/models/parameters/generate_stream", {"x": "b"}), b"0\r\n\r\n"),
        ):
            connection.sendall(request)
            replies.append(b"")
            while not replies[-1].endswith(ending):
                replies[-1] += connection.recv(1 << 16) or pytest.fail(f"closed after {replies}")
    return replies


def give_up_on_requests(http_port, grpc_port, folder):
    """Leaves three requests that wait for a file, and returns those files. Each stream's start has to come at once."""
    gates = [folder / f"{kind}-{grpc_port}" for kind in ("events", "stream", "unary")]
    with closing(HTTPConnection("127.0.0.1", http_port, timeout=60)) as connection:
        connection.request("POST", "/v2/models/gated/generate_stream", json.dumps({"x": str(gates[0])}))
        with connection.getresponse() as events:
            assert b"first" in events.readline()
    with grpc_client.InferenceServerClient(f"127.0.0.1:{grpc_port}") as client:
        client.start_stream(lambda result, error: streamed.put(result))
        streamed = queue.Queue()
        client.async_stream_infer("gated", tensors(grpc_client, bytes(gates[1])))
        assert streamed.get(timeout=60).as_numpy("y")[0] == b"first"
        client.stop_stream(cancel_requests=True)
        call = client.async_infer("held", tensors(grpc_client, bytes(gates[2])), lambda result, error: None)
        assert poll(gates[2].with_suffix(".begun").exists, 60)
        call.cancel()
    return gates


def end_of(gate):
    assert poll(gate.with_suffix(".end").is_symlink, 60)
    return str(gate.with_suffix(".end").readlink())


def read(project, model):
    config = parse_config(f'name: "{model}" ' + (project.folder / f"models/{model}/config.pbtxt").read_text())
    return [sample() for sample in given_samples(project.folder / "samples" / model, config)]


def test_a_client_of_a_running_server_notices_nothing_and_no_cancellation_goes_on(project, monkeypatch):
    write_model(project, "double", config=f"{FLOATS} {BATCHES}")
    write_model(project, "total", TOTAL, f"{FLOATS} {SEQUENCES}")
    write_model(project, "parameters", PARAMETERS, STRINGS)
    write_model(project, "held", HELD, STRINGS)
    write_model(project, "gated", config=f"{STRINGS} model_transaction_policy {{ decoupled: true }}").write_text(GATED)
    flags = [f"--{kind}-header-forward-pattern=x-.*" for kind in ("http", "grpc")]
    project.write("tritoncheck.toml", f'samples = "samples"\nserver.flags = {flags}')
    monkeypatch.chdir(project.folder)
    with destination_of(
        RunRequest.from_options({"model_repository": ["models"]}, needs_samples=False)
    ).reach() as server:
        ports = server.http.ports
        addresses = [f"--triton=http://127.0.0.1:{ports.http}", f"--triton=grpc://127.0.0.1:{ports.grpc}"]
        process, (http_port, grpc_port) = start_recording(project, *addresses)
        with ExitStack() as held:
            held.callback(process.kill)
            through = over_http(http_port), over_grpc(grpc_port), byte_for_byte(http_port)
            assert through == (over_http(ports.http), over_grpc(ports.grpc), byte_for_byte(ports.http))
            assert str(through).count(TOKEN) == 2

            gates = give_up_on_requests(http_port, grpc_port, project.folder)
            process.send_signal(signal.SIGINT)
            assert "timeouts.drain" in process.stdout.readline()
            for gate in gates:
                gate.touch()
            assert list(map(end_of, gates)) == ["finished"] * 3
            ran = project.finish(process)
        directly = give_up_on_requests(ports.http, ports.grpc, project.folder)
        assert list(map(end_of, directly[1:])) == ["cancelled"] * 2
        directly[0].touch()

    folder = project.folder / "samples"
    assert ran.code == 0 and folder.stat().st_mode & 0o777 == 0o700 and "*" in (folder / ".gitignore").read_text()
    assert not any(TOKEN in file.read_text() for file in folder.glob("*/*"))
    assert "double: not recorded: 1 request with inputs in shared memory." in ran.output
    assert "double: not recorded: 4 requests that the server refused" in ran.output
    assert [(s.steps[0][0].array[0, 0], s.way_in, s.parameters, s.outputs) for s in read(project, "double")] == [
        (1, "http_json", (), ()),
        (2, "http_binary", [{"top": 2}], ["y"]),
        (3, "http_binary", (), ()),
        (4, "grpc", (), ()),
    ]
    assert [[step[0].array[0, 0] for step in sample.steps] for sample in read(project, "total")] == [[1, 2], [3, 4, 5]]
    assert [(s.steps[0][0].array[0], s.way_in) for s in read(project, "parameters")] == [
        (b"\xff\0", "http_binary"),
        (b"a", "grpc"),
        (b"a", "generate"),
        (b"b", "generate"),
    ]
    again = project.command("record", *addresses, "--into=samples", "--http-port=0", "--grpc-port=0")
    assert again.code == 2 and "never overwrites" in again.output and len(read(project, "double")) == 4


CLIENT = """
import sys, numpy as np, tritonclient.grpc as triton
client, x = triton.InferenceServerClient(f"127.0.0.1:{sys.argv[1]}"), triton.InferInput("x", [4], "FP32")
for value in range(6):
    x.set_data_from_numpy(np.full(4, value, "f4"))
    client.infer("double", [x])
sys.exit(7)
"""


def test_a_recorded_request_finds_the_fault_that_made_up_ones_miss(project):
    write_model(project, "double", "return x * (3 if NEW and x.flat[0] == 4 else 2)")
    write_model(project, "idle")
    project.write("tritoncheck.toml", f'tolerances.double = 0.01\nsignoff.leave_out = ["{TIMING}"]')
    with reserved_port() as port:
        options = ["--triton=2.46", "--model-repository=models", "--http-port=0", f"--grpc-port={port}"]
        ran = project.command("record", *options, "--into=samples", "--", sys.executable, "-c", CLIENT, port)
    assert ran.code == 7 and "double: kept 6 samples of 6 requests." in ran.output and project.is_clean_within(10)
    assert "No request came for idle." in ran.output
    ran = project.command("compare", "2.46", "2.51", "--model-repository=models", "--samples=samples", "-k", "answers")
    said = " ".join(ran.output.split())
    assert ran.code == 1 and "samples/double/000005.json" in said and "as recorded requests" in said
    assert "1 of 2 models had only made-up samples" in said
    assert "[requests]" not in ran.output  # the sign-off does not miss them in tritoncheck.toml


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of the completions API
def test_openais_client_is_recorded_through_the_frontend(project):
    import openai

    home, env = make_install(project.folder / "frontend")
    model = text_model()
    model.write(project.folder / "models")
    variables = "".join(f'{name} = "{value}"\n' for name, value in (env | {"RELEASE": "26.08"}).items())
    project.write("tritoncheck.toml", f"[server.env]\n{variables}")
    process, [port] = start_recording(project, f"--triton={home}", "--model-repository=models", "--frontend=openai")
    with ExitStack() as held:
        held.callback(process.kill)
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=TOKEN, max_retries=0)
        chat = {"model": model.name, "messages": [{"role": "user", "content": PROMPT}], "stream": True}
        whole = client.completions.create(model=model.name, prompt=PROMPT).choices[0].text
        pieces = [chunk.choices[0].delta.content for chunk in client.chat.completions.create(**chat)]
        assert whole and "".join(pieces) == whole and len(pieces) > 3
        with pytest.raises(openai.UnprocessableEntityError):
            client.completions.create(model=model.name, prompt=PROMPT, extra_body={"unknown": 1})
        process.terminate()
        ran = project.finish(process)
    bodies = [each.body for each in openai_bodies(project.folder / "samples")]
    assert ran.code == 0 and bodies == [{"model": model.name, "prompt": PROMPT}, chat] and project.is_clean_within(10)
