"""Unloading a model gives its GPU memory back and leaves no worker behind, however often it is done."""

from tritoncheck import Fault, Llm, assert_right, case, needs, require, symptom

pytestmark = case(
    reports=[
        "https://github.com/triton-inference-server/tensorrtllm_backend/issues/48",
        "https://github.com/triton-inference-server/server/issues/7020",
    ],
    proof=Fault("orphan_worker", "leak_on_unload"),
)


def cycle(server):
    """Returns the MiB that are still in use afterwards."""
    before, bystanders = server.gpu_bytes_used() >> 20, {process.pid for process in server.processes()}
    server.repository.load("llm")
    assert_right(server.ask())
    took = (server.gpu_bytes_used() >> 20) - before
    require(took > 128, f"the load took {took} MiB, which is too little to measure")
    workers = [process for process in server.processes() if process.pid not in bystanders]
    server.repository.unload("llm")
    server.wait_until(lambda: set(server.model_states().values()) == {"UNAVAILABLE"}, "the model to unload", 120)
    with symptom():
        freed = f"90% of the {took} MiB that the load took to come back"
        server.wait_until(lambda: (server.gpu_bytes_used() >> 20) - before <= took / 10, freed, seconds=5)
        server.wait_until(lambda: not any(map(server.is_running, workers)), "every worker to end", seconds=5)
    return server.gpu_bytes_used() >> 20


@needs(gpus=1, features=["unloading"])
def test_memory_comes_back(triton):
    server = triton.serve(Llm(), flags=["--model-control-mode=explicit"])
    used = [cycle(server) for _ in range(5)]
    with symptom():  # the first two may fill caches, and the driver's own use wavers a little
        assert max(used[2:]) - used[1] <= 16, f"wanted no growth after the second unload, but these MiB stayed: {used}."
