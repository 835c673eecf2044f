"""Sorts the lines of a log by the part that each can play in a failure."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from tritoncheck.diagnosis.formats import LogEntry, parse, speaker
from tritoncheck.diagnosis.knowledge import LINES, Advice, advice_for
from tritoncheck.diagnosis.reading import Line


class Kind(Enum):
    STARTING = auto()
    LOADING = auto()
    LOADED = auto()
    MODEL_TABLE = auto()
    EXPLICIT_MODE = auto()
    READY = auto()
    STOP_REQUESTED = auto()

    ERROR = auto()  # says what went wrong
    CRASH = auto()  # a process died: the cause unless an error led up to it
    SYMPTOM = auto()  # too vague to be the cause while the log has anything better
    PREFACE = auto()  # introduces a traceback, or the rest of its own message
    WRAPPER = auto()  # only says that something else failed

    DRIVER = auto()  # matters only if something then needs the GPU
    SUSPECT = auto()  # no failure by itself, but may explain a vague one
    AFTERMATH = auto()  # fallout after a failure, and otherwise noise
    NOISE = auto()


FAILING = (Kind.ERROR, Kind.CRASH, Kind.SYMPTOM, Kind.PREFACE, Kind.WRAPPER)


@dataclass(eq=False)
class LogEvent:
    kind: Kind
    number: int
    line: str
    message: str = ""  # the line without its header and lead-ins
    model: str | None = None
    fatal: bool = False  # a load, a process or the server certainly failed
    reraised_as: str = ""  # the later exceptions of its chain

    @property
    def advice(self) -> Advice | None:
        return advice_for(self.message) or advice_for(self.reraised_as)

    @property
    def is_native(self) -> bool:
        """Tells whether the line came from compiled code rather than Python."""
        return bool(NATIVE.search(self.line))


MILESTONES = {
    Kind.STARTING: re.compile(r"Pinned memory pool is created|== Triton Inference Server =="),
    Kind.LOADING: re.compile(r"(?:re-)?loading: (?P<model>\S+):\d+$"),
    Kind.LOADED: re.compile(r"(?:successfully loaded '|\| *(?=[^|]+\| *\d+ *\| *READY))(?P<model>[^'| ]+)"),
    Kind.MODEL_TABLE: re.compile(r"\| *Model *\| *Version *\| *Status"),
    Kind.EXPLICIT_MODE: re.compile(r"\| *model_control_mode *\| *MODE_EXPLICIT"),
    Kind.READY: re.compile(r"Started [\w ]{0,30}Service at "),
    Kind.STOP_REQUESTED: re.compile(r"(?:Interrupt s|S)ignal \((?:2|15)\) received"),
}
FAILED_MODEL = re.compile(r"(?:[^']{0,40} (?:load|model|directory) '|\| *)([^'| ]+)")
CONTINUED_CELL = re.compile(r"\| +\| +\| ?([^|]*[^| ] ?) *\|?$")
EXCEPTION = re.compile(r"(?:\w+\.)*[A-Z]\w*(?:Error|Exception|Interrupt|Exit)(?:\(\w+\)|_\w+)?(?::|$)|Exception: ")
# At the end of a traceback, an exception can have any name.
ANY_EXCEPTION = re.compile(r"(?:\w+\.)*_?[A-Z]\w+(?:\(\w+\))?(?:: |:?$)|(?:\w+\.)+\w+: ")
FRAME = re.compile(r'Traceback \(most recent call last\)|File "[^"]*", line \d+')
GROUP_GUTTER = re.compile(r"^ {2,}\| (?=[^|]*$)")  # beside the exceptions of a group
CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct cause")
# Code often catches these in order to raise something that explains.
CONTROL_FLOW = re.compile(r"[\w.]*(?:KeyError|StopIteration|Empty|CalledProcessError)\b")
STACK = re.compile(r"(?:\\n|\n)(?:(?:\\n|\n)?At:|\d+ +0x[0-9a-f]+ |Exception raised from )")
NATIVE = re.compile(r"\[TensorRT-LLM\]|\[TRT\]|UCX +ERROR|\.(?:cc|cpp|cu|h):\d+\]|what\(\)")
MPI_BOX = "-" * 74
SHOWN_CHARACTERS = 2000


class Tracebacks:
    """Follows the Python tracebacks of one process."""

    def __init__(self) -> None:
        self.level: str | None = None  # of the one being printed
        self.previous: LogEvent | None = None  # from the process's line before this one
        self._after_frame = False
        self._latest: LogEvent | None = None
        self._root: LogEvent | None = None  # of the chain that the next exception belongs to

    def is_body(self, entry: LogEntry) -> bool:
        message = entry.message.strip()
        after_frame, self._after_frame = self._after_frame, bool(FRAME.match(message))
        if self._after_frame:
            if self.level is None or message.startswith("Traceback"):
                self._open(entry)
            return True
        if CHAINED.match(message):
            self._root = self._latest
            return True
        if entry.source or self.is_exception(entry):
            return False
        return (after_frame and not LINES["crashes"].match(message)) or not message.strip("^~ ")

    def _open(self, entry: LogEntry) -> None:
        previous = self.previous
        ignored = previous is not None and previous.message.startswith("Exception ignored")
        self.level = "warning" if ignored else entry.level or "error"
        if previous and previous.kind is Kind.ERROR and not previous.fatal and _could_introduce(previous):
            previous.kind = Kind.PREFACE

    def is_exception(self, entry: LogEntry) -> bool:
        if entry.source:
            return False
        return bool(EXCEPTION.match(entry.message.lstrip()) or (self.level and ANY_EXCEPTION.match(entry.message)))

    def close(self, exception: LogEvent | None) -> None:
        root, self._root, self.level = self._root, None, None
        if exception and root and root.kind is Kind.ERROR:
            if CONTROL_FLOW.match(root.message):
                root.kind = Kind.PREFACE
            else:
                root.reraised_as = f"{root.reraised_as}\n{exception.message}"[-SHOWN_CHARACTERS:]
                exception = root
        self._latest = exception


def _could_introduce(event: LogEvent) -> bool:
    """Tells whether the event could be the line that Python code logs before a traceback.

    A native library's error is not, since it is the cause of the exception that follows.
    """
    return not (event.is_native or EXCEPTION.match(event.message) or event.advice)


class Classifier:
    def __init__(self) -> None:
        self.recognised = False  # whether any line was Triton's or an engine's
        self.triton_lines: set[str] = set()  # the first few
        self._of_speaker = lru_cache(maxsize=256)(lambda speaker: Tracebacks())
        self._tracebacks = Tracebacks()
        self._log_goes_on_at = 0  # bare text elsewhere may be the words of whoever pasted the log
        self._in_mpi_box = self._opens_mpi_box = self._in_usage = False

    def events(self, lines: Iterable[Line]) -> Iterator[LogEvent]:
        """Yields the log's events. A later line can still change one, as when a traceback shows it to be a preface."""
        for number, line in lines:
            entry = parse(line)
            self.recognised |= entry.recognised or "tritonserver" in line
            if entry.recognised and entry.source and len(self.triton_lines) < 2:
                self.triton_lines.add(line)
            if entry.level or (number <= self._log_goes_on_at and not line.startswith("```")):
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

        event = LogEvent(Kind.ERROR, number, line, _without_lead_ins(text), fatal=bool(LINES["failures"].match(text)))
        self.recognised |= event.fatal or text.startswith("Signal (")
        if event.fatal and (model := FAILED_MODEL.match(text)):
            event.model = model[1]
        is_exception = self._tracebacks.is_exception(entry)
        level = self._level(event, entry, is_exception, opens_mpi_box)
        judged = _judged(event, text, level, entry.source)
        if is_exception:
            self._tracebacks.close(judged)
        return judged

    def _level(self, event: LogEvent, entry: LogEntry, is_exception: bool, opens_mpi_box: bool) -> str | None:
        """Returns how serious a line is, which its header alone does not settle, or None if that is unknown."""
        text, previous = entry.message.strip(), self._tracebacks.previous
        in_log = event.number < self._log_goes_on_at
        if event.fatal or LINES["errors"].match(text):
            return "error"
        if self._in_usage:  # the complaint comes after pages of headings and indented options
            return "info" if text.endswith(":") or entry.message[:1].isspace() else "error"
        prefaced = previous and previous.kind is Kind.PREFACE and event.number <= previous.number + 2
        if previous and prefaced and not entry.source and entry.level in (None, "error"):
            event.fatal, event.model = previous.fatal, previous.model
            return "error"
        if is_exception:
            return entry.level or self._tracebacks.level or ("error" if in_log else "suspect")
        if entry.level is None and LINES["crashes"].match(text):
            return "error"
        if opens_mpi_box:
            return entry.level or "error"
        if self._in_mpi_box or (entry.message.startswith(" ") and not entry.source):
            return "info"
        return entry.level or (None if in_log or LINES["noise"].match(text) else "info")


def _absorbed(previous: LogEvent | None, text: str) -> bool:
    """Tells whether a line only continues the previous event. A table cell's text is added to that event."""
    if previous is None:
        return False
    if previous.kind is Kind.PREFACE:  # pydantic puts the field's name on a line of its own
        return "validation error" in previous.message and text.isidentifier()
    cell = CONTINUED_CELL.match(text)
    if not (cell and previous.line.startswith("|") and len(previous.line) < SHOWN_CHARACTERS):
        return False
    # A table's cells break at a fixed width, even in mid-word.
    previous.line = previous.line.removesuffix(" |") + cell[1] + " |"
    previous.message = _without_lead_ins(previous.line)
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
    elif LINES["crashes"].match(event.message):
        event.kind, event.fatal = Kind.CRASH, True
    elif not event.message or LINES["wrappers"].search(event.message):
        event.kind = Kind.WRAPPER
    elif LINES["prefaces"].search(event.message):
        event.kind = Kind.PREFACE
    elif LINES["symptoms"].search(event.message):
        event.kind = Kind.SYMPTOM
    return event


def _harmless(text: str, source: str) -> Kind | None:
    if LINES["driver"].search(text):
        return Kind.DRIVER
    if LINES["aftermath"].search(text):
        return Kind.AFTERMATH
    # Triton's complaints about metrics cost only metrics.
    return Kind.NOISE if source.startswith("metrics.cc") or LINES["noise"].search(text) else None


def _without_lead_ins(text: str) -> str:
    while lead_in := LINES["lead_ins"].match(text):
        text = text[lead_in.end() :].lstrip()
    return text.rstrip("| ")


def _statements(line: str, entry: LogEntry) -> Iterator[tuple[str, LogEntry]]:
    """Yields a line's statements. A quoted message is one, less its stack, unless it holds a Python traceback."""
    if "\n" not in entry.message:
        yield line, entry
    elif "Traceback (most recent call last)" in entry.message:
        first, *rest = entry.message.split("\n")
        yield line.partition("\\n")[0], entry._replace(message=first)
        if entry.level == "error" or LINES["failures"].match(first) or LINES["errors"].match(first):
            yield from ((text, parse(text)) for text in rest if text.strip())
    else:
        message = " ".join(STACK.split(entry.message, maxsplit=1)[0].split())
        yield STACK.split(line, maxsplit=1)[0], entry._replace(message=message)
