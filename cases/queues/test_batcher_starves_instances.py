"""After bursts of requests, a batcher whose queue has a timeout still gives work to every idle instance.

With the bug, each time that two waiting batches are merged the batcher loses count of one instance, until a reload.
"""

from tritoncheck import Python, attempts, case, expect, symptom

pytestmark = case(
    reports=["https://github.com/triton-inference-server/server/issues/8870"],
    affects=">=2.37,<2.72",
    history=[
        "https://github.com/triton-inference-server/core/pull/237",
        "https://github.com/triton-inference-server/core/pull/509",
    ],
    race=True,
    impact="hang",
    concerns=["dynamic_batching", "queue_policy"],
)

INSTANCES = 3
BURST = 8
BATCHING = {
    "preferred_batch_size": [1],  # so that batches leave the queue with room for another
    "max_queue_delay_microseconds": 1,
    "default_queue_policy": {"default_timeout_microseconds": 600_000_000},
}


def hold_zero(request):
    if not request["x"].item():
        print("an instance is held", flush=True)
        request.wait_at_gate()
    return {"y": request["x"]}


def test_every_instance_gets_work(triton):
    server = triton.serve(Python("model", hold_zero, instances=INSTANCES, max_batch_size=64, dynamic_batching=BATCHING))
    stream, held = server.grpc.stream(), []

    def hold_every_instance(seconds=None):
        server.gate().shut()
        for _ in range(INSTANCES):
            held.append(server.send("model", {"x": 0}))
            server.wait_for_log("an instance is held", count=len(held), seconds=seconds)
        server.gate().open()
        expect("the echoes", [request.reply()["y"] for request in held[-INSTANCES:]], [[0]] * INSTANCES)

    hold_every_instance()
    for _ in attempts(2000, at_a_time=50):
        for _ in range(50):
            for _ in range(BURST):
                stream.send("model", {"x": 1})
            stream.take(BURST)
        with symptom(match="an instance is held"):
            hold_every_instance(seconds=3)
