"""The stub of a plain Python model exits cleanly when the model is unloaded."""

from tritoncheck import Echo, case, expect, symptom

pytestmark = case(
    reports=["https://github.com/triton-inference-server/python_backend/pull/433"],
    affects=">=2.68,<2.73",
    history=[
        "https://github.com/triton-inference-server/python_backend/pull/433",
        "https://github.com/triton-inference-server/python_backend/pull/429",  # frees Python's objects in time
        "https://github.com/triton-inference-server/server/releases/tag/v2.73.0",
    ],
    impact="crash",
    concerns=["python_models"],
)


def test_stub_exits_with_zero(triton):
    server = triton.serve(Echo(), flags=["--model-control-mode=explicit", "--load-model=*"])
    expect("the echo", server.infer("echo", {"x": 1})["y"], [1])
    exit_code = server.watch_exit(*server.stubs("echo"))
    server.repository.unload("echo")
    with symptom(match="but got (134|139)"):  # SIGABRT or SIGSEGV
        expect("the stub's exit code", exit_code(), 0)
