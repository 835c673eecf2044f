"""A queue holds no more requests than its `max_queue_size`."""

from tritoncheck import Echo, case, expect, symptom

pytestmark = case(
    reports=[
        "https://github.com/triton-inference-server/server/issues/5783",
        "https://github.com/triton-inference-server/server/issues/6796",
    ],
    affects="<2.41",
    impact="wrong_status",
    concerns=["queue_policy"],
)


def test_one_runs_and_one_waits(triton):
    queue = {"default_queue_policy": {"max_queue_size": 1}}
    server = triton.serve(Echo(gated=True, max_batch_size=1, dynamic_batching=queue))
    gate = server.gate()
    gate.open()
    expect("the echo", server.infer("echo", {"x": 1})["y"], [1])
    gate.shut()
    requests = [server.send("echo", {"x": 1})]
    gate.wait_for_arrivals(2)

    def holds_too_many():
        requests.append(server.send("echo", {"x": 1}))
        # Once the latest is refused, those before it that have no answer are held, and not just slow to be refused.
        return requests[-1].answered(within=0.1) and sum(not request.answered() for request in requests) > 2

    # With the bug, the batcher takes a request out of the queue when it next wakes, which it does twice a second.
    server.settled(holds_too_many, True, seconds=2)
    gate.open()
    with symptom(match=r"but got ([3-9]|\d\d)"):
        expect("requests served", sum(request.reply().ok for request in requests), 2)
