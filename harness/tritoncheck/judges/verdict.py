"""Decides a check's verdict from all that happened in it. The order of the events never matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from tritoncheck.record.schema import Verdict

NOTHING_JUDGED = (
    "The check judged nothing, so it cannot pass. Use expect(), an assert, or a `with symptom():` block on what the "
    "server did."
)


class Happened(Enum):
    """The kinds of event, in the order that a result's message tells them."""

    FAILURE = "a failure that is not the case's symptom"
    SYMPTOM = "the case's own symptom"
    ERROR = "trouble with the machine, the case or the harness"
    UNMET = "a precondition that did not hold"
    INAPPLICABLE = "a feature that the release is known to lack"
    HELD = "a judgement that held"


@dataclass(frozen=True)
class Event:
    kind: Happened
    message: str = ""


@dataclass(frozen=True)
class Expectation:
    waived: bool = False  # the symptom is excused, by a waiver or by `affects` on an embedded release
    must_show: bool = False  # `affects` says that this embedded release has the bug
    known_race: bool = False  # this release has the race, which need not fire


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    reasons: Sequence[str] = ()
    only_the_symptom: bool = False  # nothing else was wrong, so a waiver can cover it
    race_missed: bool = False
    unexpected_pass: bool = False


def decide(events: Sequence[Event], expected: Expectation) -> Decision:
    kinds = {event.kind for event in events}
    messages = (event.message for kind in Happened for event in events if event.kind is kind and event.message)
    reasons = list(dict.fromkeys(messages))
    only_the_symptom = kinds - {Happened.HELD} == {Happened.SYMPTOM}
    if Happened.FAILURE in kinds or (Happened.SYMPTOM in kinds and not expected.waived):
        return Decision(Verdict.FAILED, reasons, only_the_symptom)
    if Happened.ERROR in kinds:
        return Decision(Verdict.ERROR, reasons)
    if only_the_symptom:
        return Decision(Verdict.KNOWN, reasons, only_the_symptom)
    if kinds & {Happened.UNMET, Happened.SYMPTOM}:
        return Decision(Verdict.NOT_RUN, reasons)
    if Happened.INAPPLICABLE in kinds:
        return Decision(Verdict.NOT_APPLICABLE, reasons)
    if Happened.HELD not in kinds:
        return Decision(Verdict.ERROR, [NOTHING_JUDGED])
    if expected.known_race:
        return Decision(Verdict.NOT_RUN, race_missed=True)
    if expected.must_show:
        return Decision(Verdict.FAILED, unexpected_pass=True)
    return Decision(Verdict.PASSED)
