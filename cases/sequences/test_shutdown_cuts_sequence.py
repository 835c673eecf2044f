"""A sequence that is open at SIGTERM can be finished over HTTP, since the server waits for it to end.

Upstream chose to refuse new connections during a shutdown. That this strands a sequence was found with tritoncheck,
and no upstream report of it is known.
"""

import signal

from tritoncheck import Echo, NoAnswer, case, expect, symptom

pytestmark = case(
    reports=[],
    affects=">=2.45",
    history=["https://github.com/triton-inference-server/server/pull/6986"],
    impact="wrong_status",
    concerns=["sequences", "http", "shutdown"],
)


def test_last_step_is_answered(triton):
    server = triton.serve(Echo(max_batch_size=1, sequence_batching={"max_sequence_idle_microseconds": 60e6}))
    expect("the first step", server.infer("echo", {"x": 1}, sequence_id=1, sequence_start=True)["y"], [1])
    server.signal(signal.SIGTERM)
    server.wait_for_log(r"Timeout \d+: Found 1 model versions that have in-flight")
    try:
        with symptom(NoAnswer):
            expect("the last step", server.infer("echo", {"x": 2}, sequence_id=1, sequence_end=True)["y"], [2])
    finally:
        server.signal(signal.SIGKILL)  # with the bug, it would wait out its exit timeout
