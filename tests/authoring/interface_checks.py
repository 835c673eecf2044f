"""The authoring interface does what its reference says. `test_interface.py` runs this file as a private case."""

import asyncio
import json
import signal
import struct
from math import prod

import psutil
import pytest

from tritoncheck import (
    Echo,
    Llm,
    Model,
    NoAnswer,
    NotReady,
    Python,
    Refused,
    ServerDied,
    background,
    case,
    expect,
    failed_start,
    needs,
    np,
    pb,
)
from tritoncheck.authoring import observations
from tritoncheck.support.errors import BadInput

pytestmark = case(reports=[])

OFFSET = 100
AS_TEXT = """
    import triton_python_backend_utils as pb

    class TritonPythonModel:
        def execute(self, requests):
            return [pb.InferenceResponse([pb.Tensor("y", r.inputs()[0].as_numpy() * 2)]) for r in requests]
"""
TENSORS = """
backend: "python"
input { name: "x" data_type: TYPE_INT32 dims: -1 }
output { name: "y" data_type: TYPE_INT32 dims: -1 }
"""


def shifted(numbers):
    return prod(numbers) + OFFSET


def product(request):
    return {"y": shifted(request["x"])}


def running_total(request):
    request.state["total"] = request.state.get("total", 0) + request["x"]
    return {"y": request.state["total"]}


def count(request):
    for number in range(request["x"][0]):
        yield {"y": number}
    yield pb.TritonError("that is all")


class Counted:
    def initialize(self, args):
        self.family = pb.MetricFamily(name="calls", description="calls", kind=pb.MetricFamily.COUNTER)
        self.calls = self.family.Metric(labels={"kind": "any"})

    def execute(self, requests):
        self.calls.increment(len(requests))
        return [pb.InferenceResponse([pb.Tensor("y", np.ones(1, np.int32))]) for _ in requests]


def test_requests(triton):
    server = triton.serve(
        Echo("words", tensor="STRING[2,-1]"), Python("count", count, decoupled=True), Python("counted", Counted)
    )
    words = [["a", "é"], ["", "字"]]
    for reply in (
        server.infer("words", {"x": words}, request_id="r"),
        server.infer("words", {"x": words}, request_id="r", binary=True),
        server.grpc.infer("words", {"x": words}, request_id="r"),
    ):
        expect("reply", (reply["y"], reply.shapes, reply.id), (["a", "é", "", "字"], {"y": [2, 2]}, "r"))
    mixed = [[b"\xff\x00"], ["a"]]
    for reply in (server.infer("words", {"x": mixed}, binary=True), server.grpc.infer("words", {"x": mixed})):
        expect("bytes", reply["y"], [b"\xff\x00", "a"])
    with pytest.raises(BadInput, match="binary=True"):
        server.infer("words", {"x": mixed})
    with pytest.raises(BadInput, match="always true"):
        server.wait_until(lambda: server.is_ready, "readiness")
    expect("binary numbers", server.infer("counted", {"x": 1}, binary=True, outputs=["y"])["y"], [1])
    expect("an array's own type", server.infer("counted", {"x": np.ones(1, np.float32)}).status, 400)
    expect("no such model", server.grpc.infer("absent", {"x": 1}).ok, False)
    with pytest.raises(Refused, match="unknown model"):
        server.infer("absent", {"x": 1})["y"]
    for replies in (server.grpc.replies("count", {"x": 2}), server.generate_stream("count", {"x": 2}).events()):
        expect("errors", [reply.error for reply in replies], [None, None, "that is all"])
    expect("a custom counter", server.metrics().value("calls", kind="any"), 1)
    with pytest.raises(AssertionError, match="no such series"):
        server.metrics().value("calls", kind="other")


async def negated(request):
    await asyncio.sleep(0)
    return {"y": -request["x"]}


async def twice(request):
    for _ in range(2):
        yield {"y": request["x"]}


def test_same_options_over_both_protocols(triton):
    bf16 = {"inputs": {"x": "BF16"}, "outputs": {"y": "BF16"}}
    models = Echo(), Echo("steps", sequence_batching={}), Python("negated", negated, **bf16)
    server = triton.serve(*models, Python("twice", twice, decoupled=True))
    for infer in (server.infer, server.grpc.infer):
        expect("BF16", infer("negated", {"x": [1.5, -3e38]})["y"], [-1.5, pytest.approx(3e38, rel=0.01)])
        expect("classes", infer("echo", {"x": [3, 9]}, outputs={"y": {"classification": 1}})["y"], ["9:1"])
        expect("compressed", infer("echo", {"x": [7] * 99}, compress="gzip")["y"], [7] * 99)
        expect("a sequence", infer("steps", {"x": 1}, sequence_id=4, sequence_start=True, sequence_end=True).ok, True)
        expect("one that has ended", infer("steps", {"x": 1}, sequence_id=4).ok, False)
    reply = server.infer("echo", {"x": 7}, compress="deflate", binary=True)
    expect("deflated", (reply["y"], reply.raw.headers["Content-Encoding"]), ([7], "deflate"))
    expect("an async generator", [reply["y"] for reply in server.grpc.replies("twice", {"x": 5})], [[5], [5]])
    with pytest.raises(BadInput, match="no option sequence="):
        server.infer("steps", {"x": 1}, sequence=4)


def test_without_http_and_after_the_stop(triton):
    tracing = [f"--trace-config={setting}" for setting in ("level=TIMESTAMPS", "rate=1", "triton,file=trace.json")]
    server = triton.serve(Echo(tensor="FP64"), flags=["--allow-http=false", *tracing])
    expect("the echo", server.grpc.infer("echo", {"x": 0.1})["y"], [0.1])
    expect("readiness", [server.is_ready(name) for name in (None, "echo", "absent")], [True, True, False])
    expect("state and config", (server.state("echo"), server.config("echo").backend), ("READY", "python"))
    expect("the count", server.settled(lambda: server.metrics().value("nv_inference_count"), 1), 1)
    sockets = psutil.Process(server.processes()[0].pid).net_connections()
    listening = [each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN]
    expect("gRPC and metrics", listening, ["127.0.0.1"] * 2)
    expect("exit code", server.stop().exit_code, 0)
    assert "COMPUTE_START" in server.read_file("trace.json")


def test_gates_memory_and_signals(triton):
    tracing = ["level=TIMESTAMPS", "rate=1", "triton,file=trace.json", "triton,log-frequency=1"]
    server = triton.serve(Echo(gated=True), flags=[f"--trace-config={setting}" for setting in tracing])
    assert server.processes()[0].command[0].endswith("tritonserver")
    expect("the trace at first", server.read_file("trace.json.0"), None)
    held, call = server.send("echo", {"x": 1}), server.grpc.send("echo", {"x": 2})
    later = background(server.infer, "echo", {"x": 3})
    server.gate().wait_for_arrivals()
    expect("answered", [held.answered(), call.answered(), later.done()], [False] * 3)
    with pytest.raises(NoAnswer):
        server.infer("echo", {"x": 4}, seconds=0.05)
    server.gate().open()
    expect("replies", [held.reply()["y"], call.reply()["y"], later.result()["y"]], [[1], [2], [3]])
    server.wait_until(lambda: "COMPUTE_START" in (server.read_file("trace.json.0") or ""), "a trace")

    region = server.shared_memory("both", 16)
    expect("status", region.register().status, 200)
    for offset, infer in ((0, server.infer), (8, server.grpc.infer)):
        reply = infer(
            "echo", {"x": region.holding(42 + offset, offset)}, outputs={"y": region.parameters(4, offset + 4)}
        )
        expect("the reply", reply.outputs, {"y": None})
    expect("the region", struct.unpack("4i", region.read()), (42, 42, 50, 50))
    expect("a part", struct.unpack("i", region.part("last", 12, 4).read()), (50,))
    expect("status", region.unregister().status, 200)
    expect("after that", server.infer("echo", {"x": region.holding(1)}).ok, False)

    (stub,) = server.stubs("echo")
    expect("crashes at first", server.stub_crashes(), [])
    stubs_exit_code = server.watch_exit(stub)
    server.signal(signal.SIGBUS, stub)
    expect("the stub's exit code", stubs_exit_code(), 128 + signal.SIGBUS)
    server.wait_until(lambda: not server.is_running(stub), "the stub to end")
    expect("crashes", server.settled(server.stub_crashes, ["SIGBUS"], 30), ["SIGBUS"])
    server.signal(signal.SIGKILL)
    expect("exit code", server.wait_for_exit(), 137)


def test_loading(triton):
    versions = Python("two", {1: product, 2: running_total}, version_policy={"all": {}}, repository=1)
    server = triton.serve(versions, flags=["--model-control-mode=explicit"])
    expect("state", server.state("two"), "NOT_LOADED")
    server.repository.load("two")
    expect("version 1", server.infer("two", {"x": [2, 3]}, version=1)["y"], [106])
    expect("version 2", [server.infer("two", {"x": 2})["y"] for _ in range(2)], [[2], [4]])
    config = {**server.about("two", "/config"), "version_policy": {"specific": {"versions": [1]}}}
    expect("status", server.repository.try_load("two", config=config).status, 200)
    expect("version 2", server.settled(lambda: server.state("two", 2), "UNAVAILABLE", 30), "UNAVAILABLE")
    expect("a bad override", server.repository.try_load("two", config="{").status == 200, False)
    with pytest.raises(NotReady, match="absent did not load"):
        server.repository.load("absent")


def test_polling(triton):
    server = triton.serve(flags=["--model-control-mode=poll", "--repository-poll-secs=1"])
    server.repository.put(Python("late", AS_TEXT, input=None, output=None, backend=None, pbtxt=TENSORS))
    server.wait_until(lambda: server.is_ready("late"), "the new model")
    expect("doubled", server.infer("late", {"x": 4})["y"], [8])
    server.repository.remove("late")
    server.wait_until(lambda: not server.is_ready("late"), "the model to go")


def test_failed_start(triton):
    with pytest.raises(BadInput, match="as lists"):
        triton.serve(flags="--log-verbose=1")
    with pytest.raises(ServerDied), failed_start("no_such_field"):
        triton.serve(flags=["--another-reason"])
    with failed_start("no_such_field") as failure:
        triton.serve(Model("broken", files={"config.pbtxt": "no_such_field: 1"}))
    expect("exit code", failure.exit_code, 1)
    assert "no_such_field" in failure.log


def test_warm_up_and_logging(triton):
    warm_up = [{"name": "once", "batch_size": 1, "inputs": {"x": {"data_type": "TYPE_INT32", "dims": [1]}}}]
    warm_up[0]["inputs"]["x"]["zero_data"] = True
    server = triton.serve(Python("counted", Counted, model_warmup=warm_up))
    expect("calls while warming up", server.metrics().value("calls"), 1)
    settings = server.http("POST", "/v2/logging", {"log_verbose_level": 1})
    expect("the level", json.loads(settings.text)["log_verbose_level"], 1)
    server.infer("counted", {"x": 1})
    server.wait_for_log("HTTP request: .*/infer")


@needs(engine=True)
def test_gauges_return_to_zero(triton):
    server = triton.serve(Llm())
    llm = server.llm()
    gauges = lambda: [llm.gauge("in_flight_metric"), llm.gauge("kv_cache_metric")]  # noqa: E731
    expect("the text", llm.start(10).finish().text, " 448, 449,")
    expect("fit for the next check", observations.current().servers.left_it_unharmed, True)
    generation = llm.start(llm.longest_reply)
    expect("fit while it generates", observations.current().servers.left_it_unharmed, False)
    server.wait_until(lambda: all(gauges()), "both gauges to rise")
    generation.cancel()
    server.wait_until(lambda: not any(gauges()), "both gauges to return to 0")
