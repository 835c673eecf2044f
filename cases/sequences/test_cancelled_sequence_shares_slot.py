"""After a sequence is cancelled, later sequences still have a slot, and so its state, to themselves."""

from tritoncheck import Python, case, expect, needs, symptom

pytestmark = case(
    reports=[
        "https://github.com/triton-inference-server/server/issues/7117",
        "https://github.com/triton-inference-server/core/issues/341",
    ],
    affects=">=2.39,<2.46",
    impact="wrong_result",
    concerns=["sequences", "cancellation"],
)

START = {"name": "start", "control": [{"kind": "CONTROL_SEQUENCE_START", "int32_false_true": [0, 1]}]}
ONE_SLOT = {"oldest": {"max_candidate_sequences": 1}, "control_input": [START], "max_sequence_idle_microseconds": 1.5e6}


def add(request):
    if not request["x"].item():
        request.wait_at_gate()
    request.state["total"] = request["x"] + (0 if request["start"].item() else request.state["total"])
    return {"y": request.state["total"]}


def overlapping_totals(server, first, second):
    stream = server.grpc.stream()
    stream.send("add", {"x": 1}, sequence_id=first, sequence_start=True)
    stream.send("add", {"x": 100}, sequence_id=second, sequence_start=True)
    backlogged = f"CORRID {second} into new backlog"
    server.wait_until(lambda: len(stream.received) == 2 or backlogged in server.log, "the second to start or wait")
    stream.send("add", {"x": 1}, sequence_id=first, sequence_end=True)
    stream.send("add", {"x": 100}, sequence_id=second, sequence_end=True)
    return sorted(reply["y"][0] for reply in stream.take(4))


@needs(since="2.39")
def test_totals_stay_apart(triton):
    server = triton.serve(Python("add", add, max_batch_size=1, sequence_batching=ONE_SLOT), flags=["--log-verbose=1"])
    expect("totals at first", overlapping_totals(server, 1, 2), [1, 2, 100, 200])
    cancelled = server.grpc.stream()
    for number in range(3):
        cancelled.send("add", {"x": 0}, sequence_id=3, sequence_start=number == 0)
    server.gate().wait_for_arrivals()
    server.wait_until(lambda: server.metrics().value("nv_inference_pending_request_count") >= 2, "two more queued")
    cancelled.cancel()
    server.wait_for_log("Issuing cancellation", count=3)
    server.gate().open()
    # The bug frees the slot again at the cancelled sequence's idle limit, which comes before that of a later sequence.
    expect("a sequence left open", server.infer("add", {"x": 1}, sequence_id=6, sequence_start=True)["y"], [1])
    server.wait_for_log(r"force-ending CORRID 6[\s\S]*Freeing slot")
    with symptom(match=r"but got \[1, 100, 101, 201\]"):
        expect("totals", overlapping_totals(server, 4, 5), [1, 2, 100, 200])
