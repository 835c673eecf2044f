"""A Python model whose process has died either serves again or stops being ready."""

import signal

from tritoncheck import Echo, ServerDied, case, expect, symptom

pytestmark = case(
    reports=[
        "https://github.com/triton-inference-server/server/issues/7230",
        "https://github.com/triton-inference-server/server/issues/8604",
    ],
    affects=">=2.41",
)


def test_model_recovers_or_says_so(triton):
    server = triton.serve(Echo())
    # So large that the stub's shared memory grows. Otherwise 2.45 and 2.46 survive by luck.
    expect("numbers echoed", len(server.infer("echo", {"x": [1] * 1_000_000}, binary=True)["y"]), 1_000_000)
    (stub,) = server.stubs("echo")
    server.signal(signal.SIGKILL, stub)
    server.wait_until(lambda: not server.stubs("echo"), "the stub to die")
    # To 2.46 the server crashes. Later releases stay ready while every request fails or hangs.
    with symptom(ServerDied, match="SIGSEGV"), symptom(match="still ready"):
        for _ in range(3):
            request = server.send("echo", {"x": 1})
            if (request.answered(within=3) and request.reply().ok) or not server.is_ready("echo"):
                return
        raise AssertionError("wanted it to serve or stop being ready, but it is still ready after three failures.")
