"""Tells the user about long work: one live line at a terminal, and a plain line now and then anywhere else.

A step's words are public, so they never hold a sample.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.waiting import poll

SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_DRAWINGS = 20.0, 0.5
_VARIABLE = "TRITONCHECK_PROGRESS"  # see `lent`
_WARNING = "tritoncheck: warning: "
_ERASE = "\x1b[J"  # from the cursor on
# The first two codes scroll if need be, so that the place which the third one saves stays right.
_ONE_LINE_DOWN, _BACK_UP = "\x1bD\x1bM\x1b7\x1bD\r", "\x1b8"


@dataclass(eq=False)
class Activity:
    text: str


@dataclass
class _Display:
    started: float = field(default_factory=time.monotonic)
    shown: float = field(default_factory=time.monotonic)  # when the user last saw something
    steps: list[Activity] = field(default_factory=list)  # the outermost first
    own: TextIO | None = None
    borrowed: TextIO | None = None
    shows_steps: bool = True
    is_beside_pytest: bool = False  # whose lines stay unfinished while a check runs
    is_ticking: bool = False


_display = _Display()
_writing, _turn = threading.RLock(), threading.RLock()


def keep_stderr(*, is_shown: bool) -> None:
    """Holds on to the present standard error, so that progress still shows while pytest captures it."""
    _display.own = _display.own or os.fdopen(os.dup(2), "w", errors="replace")
    if not _display.borrowed:
        _display.shows_steps, _display.is_beside_pytest = is_shown, True


@contextmanager
def lent() -> Iterator[tuple[int, dict[str, str]]]:
    """Yields the descriptor and the variables with which an inner run reaches the user.

    It shows its own steps unless this command is showing one, since only it knows when it is timing a server.
    """
    descriptor = os.dup(2)
    try:
        yield descriptor, {_VARIABLE: f"{descriptor} {_display.started} {len(_display.steps)}"}
    finally:
        os.close(descriptor)


def borrow() -> None:
    """Takes up what `lent` has given to this process, if anything."""
    if given := os.environ.pop(_VARIABLE, None):
        descriptor, started, outer_steps = given.split()
        os.set_inheritable(int(descriptor), False)
        _display.borrowed = os.fdopen(int(descriptor), "w", errors="replace")
        _display.started, _display.shows_steps = float(started), outer_steps == "0"


def say(text: str) -> None:
    for stream in filter(None, (_own(), _display.borrowed)):
        _say_on(stream, text)


def warn(text: str) -> None:
    """Says what the user has to see even if this run's output goes to a file. See `pass_on_warnings`."""
    _say_on(_own(), f"warning: {text}")


def pass_on_warnings(output: Path, has_ended: Callable[[], bool]) -> None:
    """Follows the output of an inner run, and of its workers, until that has ended, and repeats its warnings."""
    with output.open("rb") as file:
        unfinished = b""

        def read_on() -> bool:
            nonlocal unfinished
            was_last = has_ended()
            *lines, unfinished = (unfinished + file.read()).split(b"\n")
            for line in lines:
                if text := line.decode(errors="replace").partition(_WARNING)[2]:
                    warn(text)
            return was_last

        poll(read_on, math.inf)


@contextmanager
def step(text: str) -> Iterator[Activity]:
    """Names the work of the block, after the steps that it is part of. The block may change the step's text."""
    own = Activity(text)
    with _writing:
        _display.steps.append(own)
        if _display.shows_steps and not _display.is_ticking:
            _display.is_ticking = True
            on_a_thread(_tick)
    try:
        yield own
    finally:
        with _writing:
            _display.steps.remove(own)
            if not _display.steps:
                _erase()


@contextmanager
def working(text: str) -> Iterator[Activity]:
    """Is a step that also leaves a line behind, for work that is done only once."""
    say(f"{text} (once)")
    with step(text) as own:
        yield own


@contextmanager
def aside() -> Iterator[None]:
    """Takes the live line away while the block prints."""
    with _writing:
        _erase()
        yield


@contextmanager
def holding_still() -> Iterator[None]:
    """Shows nothing while the block times a server. What fell due meanwhile is shown afterwards."""
    with _turn:
        yield
        _show_if_due()


def _tick() -> None:
    while True:
        time.sleep(_SECONDS_BETWEEN_DRAWINGS / 2)
        with _turn:
            _show_if_due()


def _show_if_due() -> None:
    with _writing:
        stream, now = _users(), time.monotonic()
        pause = _SECONDS_BETWEEN_DRAWINGS if _is_live(stream) else SECONDS_BETWEEN_LINES
        if not (_display.shows_steps and _display.steps) or now - _display.shown < pause:
            return
        minutes, seconds = divmod(int(now - _display.started), 60)
        words = ": ".join(each.text for each in _display.steps)
        line = "".join(filter(str.isprintable, f"[{minutes}:{seconds:02}] {words}"))
        if not _is_live(stream):
            _write(stream, ("\n" if _display.is_beside_pytest else "") + f"tritoncheck: {line}\n")
        elif _display.is_beside_pytest:
            _write(stream, f"{_ONE_LINE_DOWN}{_ERASE}{_fitted(line, stream)}{_BACK_UP}")
        else:
            _write(stream, f"{_ERASE}{_fitted(line, stream)}\r")
        _display.shown = now


def _fitted(line: str, terminal: TextIO) -> str:
    """Cuts out the middle of a line that would wrap, and so could not be drawn over."""
    room = 79
    with suppress(OSError):
        room = (os.get_terminal_size(terminal.fileno()).columns or 80) - 1
    kept = max(room - 3, 2)
    return line if len(line) <= room else f"{line[: kept // 2]}...{line[-(kept // 2) :]}"


def _erase() -> None:
    if _display.shows_steps and _is_live(stream := _users()):
        _write(stream, _ERASE)


def _say_on(stream: TextIO, text: str) -> None:
    with _writing:
        _write(stream, f"{_ERASE if _is_live(stream) else ''}tritoncheck: {text}\n")
        _display.shown = time.monotonic()


def _is_live(stream: TextIO) -> bool:
    """Some CI servers give a job a terminal, and then keep every drawing in its log."""
    return stream.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")


def _own() -> TextIO:
    return _display.own or sys.stderr


def _users() -> TextIO:
    return _display.borrowed or _own()


def _write(stream: TextIO, text: str) -> None:
    with suppress(OSError):  # a terminal that has hung up must not stop the work
        stream.write(text)
        stream.flush()
