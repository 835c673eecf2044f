"""A shutdown that runs out of time still removes the Python backend's shared memory."""

import pathlib

from tritoncheck import Python, case, expect, symptom

pytestmark = case(
    reports=["https://github.com/triton-inference-server/python_backend/pull/450"],
    affects=">=2.68,<2.73",
    history=[
        "https://github.com/triton-inference-server/python_backend/pull/433",
        "https://github.com/triton-inference-server/server/releases/tag/v2.73.0",
    ],
    impact="leak",
    concerns=["python_models", "shutdown"],
)


def name_its_region(request):
    if request["x"].item():
        request.wait_at_gate()
    return {"y": pathlib.Path("/proc/self/cmdline").read_text().split("\0")[2]}


def test_region_is_removed(triton):
    model = Python("model", name_its_region, outputs={"y": "STRING"})
    server = triton.serve(model, flags=["--exit-timeout-secs=0"])
    [name] = server.infer("model", {"x": 0})["y"]

    def exists():
        return server.read_file(f"/dev/shm/{name}") is not None

    expect("the region while the server runs", exists(), True)
    server.send("model", {"x": 1})
    server.gate().wait_for_arrivals()
    server.stop()
    expect("stubs left", server.settled(lambda: server.stubs("model"), [], seconds=30), [])
    with symptom():
        expect("the region afterwards", exists(), False)
