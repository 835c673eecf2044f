"""Names the root cause in a Triton server's log.

Each step streams into the next: `reading`, `unwrapping`, `line_kinds` (with `formats` and `tracebacks`), `story`.
`excerpts` is for pastes too short to tell a story. Particular lines and the advice are data: see `knowledge`.
"""

import re
import signal
from collections.abc import Collection, Iterable
from typing import BinaryIO

from tritoncheck.diagnosis.events import FAILING, Kind, LogEvent, without_lead_ins
from tritoncheck.diagnosis.excerpts import EXCERPT_LINES, quoted_error
from tritoncheck.diagnosis.formats import parse
from tritoncheck.diagnosis.knowledge import ADVICE, LINES, Advice, advice_for, advice_given_clues
from tritoncheck.diagnosis.line_kinds import Classifier
from tritoncheck.diagnosis.reading import read_blocks
from tritoncheck.diagnosis.story import Story
from tritoncheck.diagnosis.unwrapping import unwrap
from tritoncheck.record.schema import Diagnosis
from tritoncheck.support.errors import BadInput
from tritoncheck.support.privacy import WITHHELD, private

LISTED_LINES = 20
DESCRIBED_LINES = 3
# ONNX Runtime puts a source file and a C++ signature before what it has to say.
CPP_ORIGIN = re.compile(r"/[\w/.-]+\.(?:cc|h):\d+ [^()]{0,200}::\w+\((?:[^()]|\([^()]*\))*\)(?: const)?")


def diagnose(log: BinaryIO, *, exit_code: int | None = None, out_of_memory: bool = False) -> Diagnosis:
    """Returns why the server failed. The result's `cause` is None if the log shows no failure.

    `exit_code` is for a server that ended without being asked to, and is 128+N for signal N.
    """
    classifier = Classifier()
    story = Story(classifier.events(unwrap(read_blocks(log))))
    signalled = exit_code is not None and exit_code > 128
    culprit = _culprit(classifier, story, signalled)
    if exit_code is None and not out_of_memory and not _is_usable(classifier, story, culprit):
        raise BadInput("This is empty or no Triton log. Give the server's whole output, both stdout and stderr.")

    if out_of_memory:
        killing = culprit if culprit and LINES["kills"].search(culprit.message) else None
        diagnosis = _finding(ADVICE["host_memory"], killing)
    elif exit_code is not None and (not culprit or (signalled and not _states_a_cause(culprit))):
        diagnosis = _explain_exit(exit_code, story)
    else:
        diagnosis = _explain_if_possible(culprit, story, classifier.clues) if culprit else _silent_failure(story)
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


def summarise(diagnosis: Diagnosis) -> str | None:
    """Returns the cause for a failure's message. It quotes the error once, and whole unless that is very long."""
    if not diagnosis.line:
        return diagnosis.cause
    error = private(_shortened(_plain(without_lead_ins(parse(diagnosis.line).message)), 1000))
    return f"{diagnosis.cause}: {error}" if ADVICE[diagnosis.kind or "unknown"].cause else error


def without_quotes(diagnosis: Diagnosis) -> Diagnosis:
    """Returns what can be said of a private log: the known cause and its general advice, but none of its lines."""
    if not diagnosis.line:
        return diagnosis.model_copy(update={"noise": [], "fallout": []})
    general = _finding(ADVICE[diagnosis.kind or "unknown"])
    general.line, general.line_number, general.cause = WITHHELD, diagnosis.line_number, general.cause or WITHHELD
    return general


def _culprit(classifier: Classifier, story: Story, signalled: bool) -> LogEvent | None:
    culprit = story.culprit()
    if signalled and culprit and culprit.kind is Kind.DRIVER and story.loading:
        return None  # the server got past the banner, and the signal is what ended it
    if signalled or _states_a_cause(culprit):
        return culprit
    quoted = quoted_error(_unexplained_lines(classifier, story, culprit), classifier.recognised and not story.seen)
    return quoted if _states_a_cause(quoted) else culprit or quoted


def _is_usable(classifier: Classifier, story: Story, culprit: LogEvent | None) -> bool:
    """An engine's error or a known one is worth naming by itself, but only Triton's lines show that it is well."""
    if culprit:
        return bool(classifier.recognised or culprit.fatal or story.failure or _is_known(culprit, story))
    return bool(story.seen or len(classifier.triton_lines) > 1)


def _explain_if_possible(culprit: LogEvent, story: Story, clues: Collection[str]) -> Diagnosis:
    if _states_a_cause(culprit) or advice_for(culprit.message, vague=True):
        return _explain(culprit, story, clues)
    diagnosis = _finding(ADVICE["cause_missing"])
    diagnosis.advice = f"The first sign of failure is on line {culprit.number}. {diagnosis.advice}"
    return diagnosis


def _states_a_cause(event: LogEvent | None) -> bool:
    return event is not None and event.kind is not Kind.WRAPPER and bool(event.message)


def _unexplained_lines(classifier: Classifier, story: Story, wrapper: LogEvent | None) -> list[LogEvent]:
    """Returns the lines that may hold a cause which no header marks. A log that shows good health has none."""
    if not story.seen:
        return list(classifier.unmarked) if wrapper or classifier.last_number <= EXCERPT_LINES else []
    latest = [line for line in classifier.unmarked if line.number > story.progressed_at]
    if wrapper or _silent_failure(story).kind in ("endless_load", "never_ready"):
        return latest
    if Kind.READY not in story.seen and classifier.last_number <= EXCERPT_LINES:
        # People paste a row of the model table, and then what their client got.
        return [line for line in latest if LINES["quoted_failures"].search(line.message)]
    return []


def _finding(entry: Advice, event: LogEvent | None = None) -> Diagnosis:
    return Diagnosis(
        line=event.line.strip() if event else None,
        line_number=event.number if event else None,
        cause=entry.cause,
        kind=entry.name,
        infrastructure=entry.infrastructure,
        advice=entry.worded_for(event.message if event else ""),
    )


def _explain(culprit: LogEvent, story: Story, clues: Collection[str]) -> Diagnosis:
    entry = advice_given_clues(culprit.message, clues) or _advice(culprit, story) or ADVICE["unknown"]
    diagnosis = _finding(entry, culprit)
    diagnosis.cause = entry.cause or _shortened(_plain(culprit.message), 200)
    return diagnosis


def _advice(culprit: LogEvent, story: Story) -> Advice | None:
    """Returns the advice for the error itself, or else for the family that it or its outer layers belong to."""
    layers = [event for event in story.trouble if event.kind in (Kind.PREFACE, Kind.SYMPTOM)]
    family = "\n".join([culprit.message, culprit.line, *(event.message for event in layers[:DESCRIBED_LINES])])
    return culprit.advice or advice_for(family, vague=True)


def _is_known(culprit: LogEvent, story: Story) -> bool:
    entry = _advice(culprit, story)
    return entry is not None and entry.cause is not None


def _plain(message: str) -> str:
    return " ".join(CPP_ORIGIN.sub("", message).split())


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
    noise, fallout = list(story.set_aside), list[LogEvent]()
    began = min((event.number for event in (culprit, story.failure) if event), default=None)
    for event in story.trouble + story.later:
        (fallout if diagnosis.cause and _is_fallout(event, began) else noise).append(event)
    if culprit and diagnosis.line:
        fallout = [event for event in fallout if not _repeats(event, culprit)]
        noise = [event for event in noise if not _repeats(event, culprit)]
    if others := _of_other_models(fallout, story):
        diagnosis.advice = f"{diagnosis.advice}\nModel '{others[0].model}' failed too, on line {others[0].number}."
    told = {event.message for event in others}
    diagnosis.fallout = _distinct(event for event in fallout if event.message not in told)
    diagnosis.noise = _distinct(noise)


def _repeats(event: LogEvent, culprit: LogEvent) -> bool:
    """Tells whether this is the cause's own line, or one of the layers at which Triton says the same again."""
    return event.line == culprit.line or _shape(culprit.message)[:80] in _shape(event.message)


def _is_fallout(event: LogEvent, failure_began: int | None) -> bool:
    is_secondary = event.kind in (*FAILING, Kind.AFTERMATH) and event.kind is not Kind.ERROR
    return is_secondary or (failure_began is not None and event.number >= failure_began)


def _of_other_models(events: Iterable[LogEvent], story: Story) -> list[LogEvent]:
    """Returns the errors of models other than the first that failed."""
    first = next((event.model for event in story.trouble + story.later if event.model), None)
    return [event for event in events if event.kind is Kind.ERROR and event.model and event.model != first]


def _distinct(events: Iterable[LogEvent]) -> list[str]:
    lines: dict[str, str] = {}
    for event in sorted(events, key=lambda event: event.number):
        lines.setdefault(_shape(event.message or event.line), _shortened(event.line.strip(), 400))
    return list(lines.values())[:LISTED_LINES]


def _shape(text: str) -> str:
    return re.sub(r"0x[0-9a-f]+|\d+|\s+", "", text)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
