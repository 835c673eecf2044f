"""Once a shutdown has begun, a probe on a connection that is already open is told that the server is not ready.

This bug was found with tritoncheck, and no upstream report of it is known.
"""

import signal

from tritoncheck import Echo, case, expect, http_request, symptom

pytestmark = case(
    reports=[],
    affects=">=2.45",
    history=["https://github.com/triton-inference-server/server/pull/6986"],
    impact="wrong_status",
    concerns=["http", "shutdown"],
)

PROBE = http_request("GET", "/v2/health/ready")


def test_probe_is_refused(triton):
    server = triton.serve(Echo(gated=True))
    running = server.send("echo", {"x": 1})  # which keeps the server from ending
    server.gate().wait_for_arrivals()
    probe = server.connect("the probe").send(PROBE[:-2])
    # Connections are accepted in order, so this also shows that the server has taken the probe's.
    expect("the status before SIGTERM", server.connect().send(PROBE).response().status, 200)
    server.signal(signal.SIGTERM)
    server.wait_for_log(r"Timeout \d+: Found")
    status = probe.send(PROBE[-2:]).response().status
    server.gate().open()
    expect("the echo", running.reply()["y"], [1])
    with symptom():
        assert status != 200, "wanted a server that is shutting down not to be ready, but got 200."
