"""Names the root cause in a Triton server's log.

Each step streams into the next: `reading`, `unwrapping`, `events` (with `formats`), `story`. Particular lines and
the advice are data, in `knowledge.toml`.
"""

import re
import signal
from collections.abc import Iterable
from typing import BinaryIO

from tritoncheck.diagnosis.knowledge import ADVICE, LINES, Advice, advice_for
from tritoncheck.diagnosis.line_kinds import FAILING, Classifier, Kind, LogEvent
from tritoncheck.diagnosis.reading import read_blocks
from tritoncheck.diagnosis.story import Story
from tritoncheck.diagnosis.unwrapping import unwrap
from tritoncheck.record.schema import Diagnosis
from tritoncheck.support.errors import BadInput

LISTED_LINES = 20
DESCRIBED_LINES = 3


def diagnose(log: BinaryIO, *, exit_code: int | None = None, out_of_memory: bool = False) -> Diagnosis:
    """Returns why the server failed. The result's `cause` is None if the log shows no failure.

    `exit_code` is for a server that ended without being asked to, and is 128+N for signal N.
    """
    classifier = Classifier()
    story = Story(classifier.events(unwrap(read_blocks(log))))
    culprit = story.culprit()
    # An engine's error is worth naming by itself, but it takes Triton's own lines to show that Triton is well.
    usable = classifier.recognised if culprit else story.seen or len(classifier.triton_lines) > 1
    if not usable and exit_code is None and not out_of_memory:
        raise BadInput("This is empty or no Triton log. Give the server's whole output, both stdout and stderr.")

    if out_of_memory:
        killing = culprit if culprit and LINES["kills"].search(culprit.message) else None
        diagnosis = _finding(ADVICE["host_memory"], killing)
    elif culprit and culprit.kind is not Kind.WRAPPER:
        diagnosis = _explain(culprit)
    elif exit_code is not None and (exit_code > 128 or not culprit):
        diagnosis = _explain_exit(exit_code, story)
    elif culprit:
        diagnosis = _finding(ADVICE["cause_missing"])
        diagnosis.advice = f"The first sign of failure is on line {culprit.number}. {diagnosis.advice}"
    else:
        diagnosis = _silent_failure(story)
    _sort_the_rest(diagnosis, story, culprit)
    return diagnosis


def describe(diagnosis: Diagnosis) -> str:
    lines = [f"Cause: {diagnosis.cause}" if diagnosis.cause else "The log shows no failure."]
    if diagnosis.line:
        lines.append(f"  line {diagnosis.line_number}: {diagnosis.line}")
    if diagnosis.advice:
        lines.append(f"Advice: {diagnosis.advice}")
    for title, listed in (("Fallout, not the cause", diagnosis.fallout), ("Noise, set aside", diagnosis.noise)):
        if listed:
            lines.append(f"{title}:")
            lines += [f"  {_shortened(line, 160)}" for line in listed[:DESCRIBED_LINES]]
        if len(listed) > DESCRIBED_LINES:
            lines.append(f"  and {len(listed) - DESCRIBED_LINES} more")
    return "\n".join(lines)


def _finding(entry: Advice, event: LogEvent | None = None) -> Diagnosis:
    return Diagnosis(
        line=event.line.strip() if event else None,
        line_number=event.number if event else None,
        cause=entry.cause,
        kind=entry.name,
        infrastructure=entry.infrastructure,
        advice=f"{entry.advice} See {entry.link}",
    )


def _explain(culprit: LogEvent) -> Diagnosis:
    if entry := culprit.advice:
        return _finding(entry, culprit)
    return _finding(ADVICE["unknown"], culprit).model_copy(update={"cause": _shortened(culprit.message, 200)})


def _explain_exit(exit_code: int, story: Story) -> Diagnosis:
    names = {128 + number: number.name for number in signal.Signals}
    if exit_code in names:
        entry = advice_for(f"Signal ({exit_code - 128}) received") or ADVICE["silent_exit"]
        diagnosis = _finding(entry)
        diagnosis.cause = f"The server was ended by {names[exit_code]} (exit code {exit_code})"
    else:
        diagnosis = _finding(ADVICE["silent_exit"])
        diagnosis.cause = f"The server exited with code {exit_code} and logged no reason"
    if story.loading:
        diagnosis.cause += f" while loading {', '.join(map(str, story.loading))}"
    return diagnosis


def _silent_failure(story: Story) -> Diagnosis:
    seen = story.seen.keys()
    if story.loading:
        return _finding(ADVICE["endless_load"], next(iter(story.loading.values())))
    # In explicit mode a server starts empty by design.
    if {Kind.MODEL_TABLE, Kind.READY} <= seen and not seen & {Kind.LOADED, Kind.EXPLICIT_MODE}:
        return _finding(ADVICE["no_models"], story.seen[Kind.MODEL_TABLE])
    if seen & {Kind.STARTING, Kind.MODEL_TABLE} and not seen & {Kind.LOADED, Kind.READY}:
        return _finding(ADVICE["never_ready"])
    return Diagnosis()


def _sort_the_rest(diagnosis: Diagnosis, story: Story, culprit: LogEvent | None) -> None:
    noise = list(story.set_aside)
    fallout: list[LogEvent] = []
    began = min((event.number for event in (culprit, story.failure) if event), default=None)
    for event in story.trouble + story.later:
        follows = began is not None and event.number >= began
        secondary = event.kind in (*FAILING, Kind.AFTERMATH) and event.kind is not Kind.ERROR
        (fallout if diagnosis.cause and (follows or secondary) else noise).append(event)
    if culprit and diagnosis.line:  # Triton repeats the cause at each layer
        fallout = [event for event in fallout if _shape(culprit.message)[:80] not in _shape(event.message)]

    failed = [event for event in story.trouble + story.later if event.model]
    others = [event for event in fallout if event.kind is Kind.ERROR and event.model and event.model != failed[0].model]
    if others:
        diagnosis.advice = f"{diagnosis.advice}\nModel '{others[0].model}' failed too, on line {others[0].number}."
        reasons = {event.message for event in others}
        fallout = [event for event in fallout if event.message not in reasons]
    diagnosis.fallout = _distinct(fallout)
    diagnosis.noise = _distinct(event for event in noise if event is not culprit)


def _distinct(events: Iterable[LogEvent]) -> list[str]:
    lines: dict[str, str] = {}
    for event in sorted(events, key=lambda event: event.number):
        lines.setdefault(_shape(event.message or event.line), _shortened(event.line.strip(), 400))
    return list(lines.values())[:LISTED_LINES]


def _shape(text: str) -> str:
    return re.sub(r"0x[0-9a-f]+|\d+|\s+", "", text)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
