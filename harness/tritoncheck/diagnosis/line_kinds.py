"""Sorts the lines of a log by the part that each can play in a failure."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache

from tritoncheck.diagnosis.events import SHOWN_CHARACTERS, Kind, LogEvent, without_lead_ins
from tritoncheck.diagnosis.excerpts import EXCERPT_LINES
from tritoncheck.diagnosis.formats import LogEntry, parse, speaker
from tritoncheck.diagnosis.knowledge import CLUES, LINES, advice_for
from tritoncheck.diagnosis.reading import Line
from tritoncheck.diagnosis.tracebacks import GROUP_GUTTER, TRACEBACK, Tracebacks

MILESTONES = {
    Kind.STARTING: re.compile(r"Pinned memory pool is created|== Triton Inference Server =="),
    Kind.LOADING: re.compile(r"(?:re-)?loading: (?P<model>\S+):\d+$"),
    Kind.LOADED: re.compile(r"(?:successfully loaded '|\| *(?=[^|]+\| *\d+ *\| *READY))(?P<model>[^'| ]+)"),
    Kind.MODEL_TABLE: re.compile(r"\| *Model *\| *Version *\| *Status"),
    Kind.EXPLICIT_MODE: re.compile(r"\| *model_control_mode *\| *MODE_EXPLICIT"),
    Kind.READY: re.compile(r"Started [\w ]{0,30}Service at "),
    Kind.STOP_REQUESTED: re.compile(r"(?:Interrupt s|S)ignal \((?:2|15)\) received"),
    Kind.ENGINE_STOPPING: re.compile(r"\[vllm\] Issuing finalize"),
    Kind.UNLOADED: re.compile(r"successfully unloaded '"),
}
FAILED_MODEL = re.compile(r"(?:[^']{0,40} (?:load|model|directory) '|\| *)([^'| ]+)")
CONTINUED_CELL = re.compile(r"\| +\| +\| ?([^|]*?) ?\|?$")
PADDING = re.compile(r"(?<! ) {2,}(?=\|?$)")
STACK_IN_CELL = re.compile(r"At:|Exception raised from |frame #\d|Stacktrace|\d+ +0x[0-9a-f]+ ")
STACK = re.compile(r"(?:\\n|\n)(?:(?:\\n|\n)?At:|\d+ +0x[0-9a-f]+ |Exception raised from |Stacktrace \()")
MPI_BOX = "-" * 74


class Classifier:
    def __init__(self) -> None:
        self.recognised = False  # whether any line was Triton's or an engine's
        self.triton_lines: set[str] = set()  # the first few
        self.clues: set[str] = set()  # text that tells apart two causes of the same error
        self.last_number = 0
        self.unmarked: deque[LogEvent] = deque(maxlen=EXCERPT_LINES)  # the latest lines that may quote an error
        self._of_speaker = lru_cache(maxsize=256)(lambda speaker: Tracebacks())
        self._tracebacks = Tracebacks()
        self._log_goes_on_at = 0  # bare text elsewhere may be the words of whoever pasted the log
        self._in_mpi_box = self._opens_mpi_box = self._in_usage = False

    def events(self, lines: Iterable[Line]) -> Iterator[LogEvent]:
        """Yields the log's events. A later line can still change one, as when a traceback shows it to be a preface."""
        for number, line in lines:
            if "  |" in line:
                line = PADDING.sub("  ", line[: 10 * SHOWN_CHARACTERS])
            entry = parse(line)
            self.last_number = number
            self.clues.update(clue[0] for clue in CLUES.finditer(line))
            self.recognised = self.recognised or entry.recognised or bool(LINES["mentions"].search(line))
            if entry.recognised and entry.source and len(self.triton_lines) < 2:
                self.triton_lines.add(line)
            if entry.level or entry.source or (number <= self._log_goes_on_at and not line.startswith("```")):
                self._log_goes_on_at = number + 1
            self._tracebacks = self._of_speaker(speaker(line))
            for text, part in _statements(line, entry):
                part = part._replace(message=GROUP_GUTTER.sub("", part.message[:SHOWN_CHARACTERS]))
                if not _absorbed(self._tracebacks.previous, part.message):
                    self._tracebacks.previous = event = self._classify(number, text[:SHOWN_CHARACTERS], part)
                    if event:
                        yield event

    def _classify(self, number: int, line: str, entry: LogEntry) -> LogEvent | None:
        text = entry.message.strip()
        opens_mpi_box, self._opens_mpi_box = self._opens_mpi_box, False
        if text == MPI_BOX:
            self._in_mpi_box = self._opens_mpi_box = not self._in_mpi_box
            self.recognised = True
            return None
        self._in_mpi_box &= not entry.recognised
        self._in_usage = text.startswith("Usage: tritonserver") or (self._in_usage and not entry.recognised)
        for kind, pattern in MILESTONES.items():
            if found := pattern.match(text):
                self.recognised = True
                return LogEvent(kind, number, line, model=found.groupdict().get("model"))
        if self._tracebacks.is_body(entry):
            return None

        event = LogEvent(Kind.ERROR, number, line, without_lead_ins(text), fatal=bool(LINES["failures"].match(text)))
        self.recognised |= event.fatal or text.startswith("Signal (")
        if event.fatal and (model := FAILED_MODEL.match(text)):
            event.model = model[1]
        is_exception = self._tracebacks.is_exception(entry)
        level = self._level(event, entry, is_exception, opens_mpi_box)
        judged = _judged(event, text, level, entry.source)
        if is_exception:
            self._tracebacks.close(judged)
        if _may_quote_an_error(entry, judged):
            self.unmarked.append(LogEvent(Kind.SUSPECT, number, line, text))
        return judged

    def _level(self, event: LogEvent, entry: LogEntry, is_exception: bool, opens_mpi_box: bool) -> str | None:
        """Returns how serious a line is, which its header alone does not settle, or None if that is unknown."""
        text, previous = entry.message.strip(), self._tracebacks.previous
        in_log = event.number < self._log_goes_on_at
        if event.fatal or LINES["errors"].match(text):
            return "error"
        if self._in_usage:  # the complaint comes after pages of headings and indented options
            return "info" if text.endswith(":") or entry.message[:1].isspace() else "error"
        if previous and _completes(previous, event.number, entry):
            event.fatal, event.model = previous.fatal, previous.model
            return "error"
        if is_exception:
            return entry.level or self._tracebacks.level or ("error" if in_log else "suspect")
        return self._level_by_itself(entry, in_log, opens_mpi_box)

    def _level_by_itself(self, entry: LogEntry, in_log: bool, opens_mpi_box: bool) -> str | None:
        """Returns the level of a line that is part of no exception, and completes no earlier error."""
        text = entry.message.strip()
        if opens_mpi_box or (entry.level is None and LINES["crashes"].match(text)):
            return entry.level or "error"
        if self._in_mpi_box or (entry.message.startswith(" ") and not entry.source):
            return "info"
        return entry.level or (None if in_log or LINES["noise"].match(text) else "info")


def _completes(previous: LogEvent, number: int, entry: LogEntry) -> bool:
    """Tells whether a line is the rest of the message that the previous event introduced."""
    is_prefaced = previous.kind is Kind.PREFACE and number <= previous.number + 2
    return is_prefaced and not entry.source and entry.level in (None, "error") and any(map(str.isalpha, entry.message))


def _may_quote_an_error(entry: LogEntry, judged: LogEvent | None) -> bool:
    text = entry.message.strip()
    if entry.level == "info":
        return bool(LINES["failed_requests"].match(text))
    if judged and judged.kind is not Kind.SUSPECT:
        return text.startswith("tritonclient.")
    return entry.level != "warning" and _harmless(text, entry.source) in (None, Kind.DRIVER)


def _absorbed(previous: LogEvent | None, text: str) -> bool:
    """Tells whether a line only continues the previous event. A table cell's text is added to that event."""
    if previous is None:
        return False
    cell = CONTINUED_CELL.match(text)
    if not (cell and previous.fatal and "|" in previous.line):
        # pydantic puts the field's name on a line of its own.
        return previous.kind is Kind.PREFACE and "validation error" in previous.message and text.isidentifier()
    previous.is_whole |= bool(STACK_IN_CELL.match(cell[1])) or len(previous.line) >= SHOWN_CHARACTERS
    if not previous.is_whole:
        # A table's cells break at a fixed width, even in mid-word.
        previous.line = previous.line.removesuffix(" |") + cell[1] + " |"
        previous.message = without_lead_ins(parse(previous.line).message)
        previous.kind = _kind_of_error(previous.message, previous.line)
    return True


def _judged(event: LogEvent, text: str, level: str | None, source: str) -> LogEvent | None:
    if level == "info":
        return None
    if not event.fatal and (harmless := _harmless(text, source)):
        event.kind = harmless
    elif level == "suspect" or (level != "error" and LINES["suspects"].search(text)):
        event.kind = Kind.SUSPECT
    elif level is None:
        return None
    elif level == "warning":
        event.kind = Kind.NOISE
    else:
        event.kind = _kind_of_error(event.message, text)
        event.fatal |= event.kind is Kind.CRASH
    return event


def _kind_of_error(message: str, text: str) -> Kind:
    """Sorts an error by its message, which is its text without the lead-ins."""
    if LINES["crashes"].match(message):
        return Kind.CRASH
    if not message:
        return Kind.PREFACE if text.endswith(":") else Kind.WRAPPER
    for name, kind in (("wrappers", Kind.WRAPPER), ("prefaces", Kind.PREFACE), ("symptoms", Kind.SYMPTOM)):
        # A line can end in a colon and still say all that matters.
        if LINES[name].search(message) and not (kind is Kind.PREFACE and advice_for(message)):
            return kind
    return Kind.ERROR


def _harmless(text: str, source: str) -> Kind | None:
    if LINES["driver"].search(text):
        return Kind.DRIVER
    if LINES["aftermath"].search(text):
        return Kind.AFTERMATH
    # Triton's complaints about metrics cost only metrics.
    return Kind.NOISE if source.startswith("metrics.cc") or LINES["noise"].search(text) else None


def _statements(line: str, entry: LogEntry) -> Iterator[tuple[str, LogEntry]]:
    """Yields a line's statements. A quoted message is one, less its stack, unless it holds a Python traceback."""
    if "\n" not in entry.message:
        yield line, entry
    elif TRACEBACK.search(entry.message):
        first, *rest = entry.message.split("\n")
        yield line.partition("\\n")[0], entry._replace(message=first)
        if entry.level == "error" or LINES["failures"].match(first) or LINES["errors"].match(first):
            yield from ((text, parse(text)) for text in rest if text.strip())
    else:
        message = " ".join(STACK.split(entry.message, maxsplit=1)[0].split())
        yield STACK.split(line, maxsplit=1)[0], entry._replace(message=message)
