"""An idle keep-alive HTTP connection, such as a proxy holds, does not make a shutdown wait.

With the bug the wait uses up the exit timeout, so no time is left to unload the models, and the server exits with 1.
It was found with tritoncheck, and no upstream report of it is known.
"""

import signal

from tritoncheck import Echo, case, expect, http_request, symptom

pytestmark = case(
    reports=[],
    affects=">=2.45",
    history=["https://github.com/triton-inference-server/server/pull/6986"],
    impact="hang",
    concerns=["http", "shutdown"],
)

UNLOADING = "All models are stopped"
WAITING = "HTTP service connections"  # logged once a second


def test_server_stops_without_it(triton):
    server = triton.serve(Echo())
    idle = server.connect("the idle connection").send(http_request("GET", "/v2/health/ready"))
    expect("the status", idle.status, 200)  # there is no body, and `response` would close the connection
    server.signal(signal.SIGTERM)
    server.wait_until(lambda: UNLOADING in server.log or server.log.count(WAITING) > 2, "a step of the shutdown")
    with symptom():
        assert UNLOADING in server.log, "wanted the models unloaded, but the server waits for an idle connection."
    expect("the exit code", server.wait_for_exit(), 0)
