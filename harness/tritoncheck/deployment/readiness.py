"""Waits for a server and its models to load, for as long as they make progress."""

import time
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote

from tritoncheck.client.http import own_request
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.failures import NoAnswer, NotReady
from tritoncheck.support.waiting import poll

MOST_PATIENCES = 20  # a load that keeps logging still fails after this many times its patience
REFUSING_SECONDS = 2  # in which the cause reaches the log, and a server that is about to exit does


def await_live(server: ServerProcess, patience: float) -> None:
    probe, path = server.endpoint.unwatched(), server.program.live_path

    refused_since = None

    def is_live() -> bool:
        nonlocal refused_since
        try:
            response = own_request(probe, "GET", path, seconds=1)
        except NoAnswer:
            return False
        # A server opens its port only when its start is over, so a refusal is final, as under --exit-on-error=false.
        refused_since = refused_since or time.monotonic()
        if response.status != 200 and time.monotonic() - refused_since > REFUSING_SECONDS:
            server.blame(NotReady, "the server stays up, but failed to start", f"{path} gave {response}")
        return response.status == 200

    _await_progress(server, is_live, patience, "while starting")
    server.has_started = True


def load_model(server: ServerProcess, model: str, patience: float) -> str | None:
    """Returns the server's refusal, or None if the model has loaded."""
    path, when = f"/v2/repository/models/{quote(model)}/load", f"while loading {model}"
    longest = patience * (MOST_PATIENCES + 1)
    loading = on_a_thread(lambda: own_request(server.endpoint.unwatched(), "POST", path, seconds=longest))
    _await_progress(server, loading.done, patience, when)
    if isinstance(loading.exception(), NoAnswer):
        server.endpoint.explain_loss(when, True)
    response = loading.result()
    return None if response.status == 200 else response.text


def require_ready(server: ServerProcess, states: Mapping[str, str], names: Sequence[str]) -> None:
    """Fails unless each named model is READY.

    Each is checked by name, since a server with no model at all calls itself ready.
    """
    for name in names:
        if not states:
            raise NotReady(f"{name}: wanted READY, but the server is live with an empty model table.")
        if states.get(name) != "READY":
            server.blame(NotReady, f"{name}: wanted READY, but it is {states.get(name, 'not in the table')}")


def _await_progress(server: ServerProcess, done: Callable[[], bool], patience: float, when: str) -> None:
    """Waits until `done`. The deadline moves on for as long as the log or the server's memory keeps changing."""
    started = moved = looked = time.monotonic()
    state = None

    def finished() -> bool:
        nonlocal moved, looked, state
        server.require_alive(when)
        if done():
            return True
        now = time.monotonic()
        if now - looked > min(1, patience / 4):
            looked, previous = now, state
            state = (server.evidence.log_bytes, sum(p.resident_bytes for p in server.job.processes()) >> 24)
            moved = now if state != previous else moved
        if now - moved > patience or now - started > patience * MOST_PATIENCES:
            server.endpoint.has_been_silent = True
            server.blame(NoAnswer, f"the server hung {when}, with no progress for {patience:g} s")
        return False

    poll(finished, float("inf"))
