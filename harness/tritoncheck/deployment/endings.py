"""Examines each server at the end of a check, however the check ended, so that no case can forget to."""

import signal
from collections.abc import Sequence
from contextlib import closing, suppress

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.http import Connection, own_request
from tritoncheck.client.http_requests import http_request
from tritoncheck.deployment.gates import EVERY_GATE
from tritoncheck.deployment.server_process import ServerProcess, describe_exit
from tritoncheck.settings.file import Timeouts
from tritoncheck.support.failures import ServerDied

GRACEFUL = {signal.SIGTERM, signal.SIGINT}


def require_a_good_end(server: ServerProcess, timeouts: Timeouts, symptoms: Sequence[str]) -> None:
    """Raises unless the server is still well, or has ended as the case asked. `symptoms` are those shown so far."""
    if not server.asked_to_end:
        require_well(server, timeouts.request)
    elif server.asked_to_end <= GRACEFUL:
        _require_a_clean_stop(server, timeouts.stop, symptoms)
    server.evidence.require_whole()


def require_well(server: ServerProcess, seconds: float) -> None:
    when = "during the check"
    server.require_alive(when)
    # A process that has just been killed still looks alive, but it cannot answer.
    if not (server.endpoint.has_been_silent or server.paused):
        _ask_if_live(server.endpoint, seconds)
    server.require_no_crash(when)


def _ask_if_live(endpoint: Endpoint, seconds: float) -> None:
    if endpoint.has_http:
        with closing(Connection(endpoint, "the last look at it", seconds)) as connection:
            connection.send(http_request("GET", "/v2/health/live")).response()
    else:
        own_request(endpoint, "GET", "/v2/health/live", seconds=seconds)


def _require_a_clean_stop(server: ServerProcess, seconds: float, symptoms: Sequence[str]) -> None:
    case_saw_the_exit = server.exit_was_seen
    if server.job.exit_code() is None:
        if server.endpoint.has_been_silent:  # the case has already waited in vain
            server.require_no_crash("while stopping")
            return
        # Open the gates and close the case's clients, which would hold up the shutdown.
        (server.folder / EVERY_GATE).touch()
        server.endpoint.open_clients.close()
    code = server.await_exit(seconds)
    crash = server.evidence.crash
    with suppress(ValueError):
        crash = crash or (None if code - 128 in server.asked_to_end else signal.Signals(code - 128))
    # A case that has read the exit code judges it, but a crash counts unless it is what the symptom is about.
    is_the_symptom = any(word in text for text in symptoms for word in (f" {code}", crash.name if crash else "\0"))
    if (crash and not is_the_symptom) or (code and not case_saw_the_exit):
        how = f"crashed with {crash.name}" if crash else describe_exit(code)
        raise server.own(ServerDied(f"the server {how} after it was told to stop."))
