"""Turns what a check has observed into the events that decide its verdict."""

import errno
import traceback
from collections.abc import Iterator
from pathlib import Path

import pytest

from tritoncheck.authoring.observations import Observations
from tritoncheck.client.retries import Tally
from tritoncheck.deployment.endings import require_a_good_end
from tritoncheck.judges.verdict import Event, Happened
from tritoncheck.record.schema import Resent
from tritoncheck.settings.file import Timeouts
from tritoncheck.support import redaction
from tritoncheck.support.deadline import OutOfTime
from tritoncheck.support.errors import Infrastructure, NotApplicable, NotRun, TritoncheckError
from tritoncheck.support.failures import CannotLoad, ServerDied
from tritoncheck.support.privacy import private

_EXHAUSTED = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM)

MOST_MESSAGE_CHARACTERS = 8000


def events_of(seen: Observations, case_file: Path) -> Iterator[Event]:
    symptoms = [symptom.failure for symptom in seen.symptoms]
    yield from (Event(Happened.SYMPTOM, _describe(failure, case_file)) for failure in symptoms)
    # Every call to a dead server fails, but the death is one event.
    told = [error.server for error in (*symptoms, *seen.excused) if isinstance(error, ServerDied)]
    for error in seen.raised:
        server = error.server if isinstance(error, ServerDied) else None
        if error not in symptoms and not (server and server in told):
            told.append(server)
            yield _event(error, seen, case_file)
    if not seen.servers.logs and not seen.raised:
        yield Event(Happened.ERROR, "The check started no server, so it observed nothing. Call triton.serve().")
    if seen.judged or seen.blocks_passed:
        yield Event(Happened.HELD)


def _event(error: BaseException, seen: Observations, case_file: Path) -> Event:
    said = _message_of(error)
    if isinstance(error, CannotLoad):
        return Event(Happened.UNMET, said)
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return Event(Happened.FAILURE, _describe(error, case_file))
    if type(error) is NotApplicable and seen.asked_the_server:
        why = "A check that has asked the server cannot be not_applicable. Go by `triton.version` or @needs(since=)."
        return Event(Happened.ERROR, f"{said}\n{why}")
    if isinstance(error, NotApplicable):
        return Event(Happened.INAPPLICABLE, said)
    if isinstance(error, NotRun | pytest.skip.Exception):
        return Event(Happened.UNMET, said)
    if isinstance(error, TritoncheckError | OutOfTime) or (isinstance(error, OSError) and error.errno in _EXHAUSTED):
        return Event(Happened.ERROR, said)
    trace = "".join(traceback.format_tb(error.__traceback__)[-4:])
    return Event(Happened.ERROR, f"a fault in the case or the harness, {type(error).__name__}: {said}\n{trace}")


def _describe(failure: BaseException, case_file: Path) -> str:
    frames = [f for f in traceback.extract_tb(failure.__traceback__) if Path(f.filename).name == case_file.name]
    place = f"\nAt {case_file.name}:{frames[-1].lineno}: {frames[-1].line}" if frames else ""
    return (_message_of(failure) or "an assertion failed") + place


def _message_of(error: BaseException) -> str:
    """Returns the message. Only the harness knows which part of its own may quote a sample, so any other is private."""
    message = redaction.shorten(str(error).strip(), MOST_MESSAGE_CHARACTERS // 2)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_the_harnesss = all(name.startswith("tritoncheck.") for name in (type(error).__module__, *modules[-1:]))
    return message if is_the_harnesss or not message else private(message)


def record_server_endings(seen: Observations, timeouts: Timeouts) -> None:
    """Takes a last look at each of the check's servers, and records what is wrong with any."""
    symptoms = [str(symptom.failure) for symptom in seen.symptoms]
    for deployment in seen.servers.deployments:
        for overflow in deployment.endpoint.overflows:
            seen.record(overflow)
        watcher = deployment.endpoint.watcher
        tally, watcher.tally = watcher.tally, Tally()  # the next check may get the same server
        if tally.resent:
            seen.measurements.resent = Resent(times=tally.resent, requests=tally.inferences)
        try:
            tally.require_failures_to_be_rare()
            if deployment.process:
                require_a_good_end(deployment.process, timeouts, symptoms)
        except (AssertionError, Infrastructure, OSError) as failure:
            seen.record(failure)
