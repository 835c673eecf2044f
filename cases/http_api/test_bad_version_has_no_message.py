"""An HTTP request for a version that is no whole number, such as 1.0.0, is told that its version is at fault.

No release has been seen to pass, so the proof is one-sided and a version that does not exist is the control.
"""

from tritoncheck import Echo, case, expect, symptom

pytestmark = case(
    reports=["https://github.com/triton-inference-server/server/issues/5493"],
    affects=">=2.36",
    impact="wrong_status",
    concerns=["http"],
)


def test_refusal_names_the_version(triton):
    server = triton.serve(Echo())
    expect("the echo", server.infer("echo", {"x": 1}, version="1")["y"], [1])
    absent, malformed = (server.infer("echo", {"x": 1}, version=version) for version in ("2", "1.0.0"))
    expect("whether each is served", [absent.ok, malformed.ok], [False, False])
    assert "version" in absent.error, f"wanted a word about version 2, but got {absent}"
    with symptom():
        assert "version" in malformed.error, f"wanted a word about version 1.0.0, but got {malformed}"
