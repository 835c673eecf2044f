"""The last look at each server of a check, which no case can forget, and which is taken however the check ended."""

import signal
from collections.abc import Sequence
from contextlib import suppress

from tritoncheck.serving.instance import Instance, describe_exit
from tritoncheck.settings import Timeouts
from tritoncheck.verdicts import ServerDied

GRACEFUL = {signal.SIGTERM, signal.SIGINT}


def require_a_good_end(instance: Instance, timeouts: Timeouts, symptoms: Sequence[str]) -> None:
    """Raises unless the server is still well, or has ended as the case asked. `symptoms` are those shown so far."""
    if instance.destroyed:
        return
    if not instance.asked_to_end:
        _require_well(instance, timeouts.request)
    elif instance.asked_to_end <= GRACEFUL:
        _require_a_clean_stop(instance, timeouts.stop, symptoms)
    instance.evidence.require_whole()


def _require_well(instance: Instance, seconds: float) -> None:
    when = "during the check"
    instance.require_alive(when)
    # A process that has just been killed still looks alive, but it cannot answer.
    if not (instance.has_been_silent or instance.paused):
        instance.request("GET", "/v2/health/live", seconds=seconds, when=when)
    instance.require_no_crash(when)


def _require_a_clean_stop(instance: Instance, seconds: float, symptoms: Sequence[str]) -> None:
    case_saw_the_exit = instance.exit_was_seen
    if instance.job.exit_code() is None:
        if instance.has_been_silent:  # the case has already waited in vain
            instance.require_no_crash("while stopping")
            return
        instance.let_go()
    code = instance.await_exit(seconds)
    crash = instance.evidence.crash
    with suppress(ValueError):
        crash = crash or (None if code - 128 in instance.asked_to_end else signal.Signals(code - 128))
    # A case that has read the exit code judges it, but a crash counts unless it is what the symptom is about.
    is_the_symptom = any(word in text for text in symptoms for word in (f" {code}", crash.name if crash else "\0"))
    if (crash and not is_the_symptom) or (code and not case_saw_the_exit):
        how = f"crashed with {crash.name}" if crash else describe_exit(code)
        raise instance.death(ServerDied(f"the server {how} after it was told to stop."))
