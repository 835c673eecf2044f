"""Tells the user about long work: a live line at a terminal, and plain lines anywhere else."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from tritoncheck.support.waiting import poll

_WARNING = "tritoncheck: warning: "
_stream: TextIO | None = None


def keep_stderr() -> None:
    """Holds on to the present standard error, so that progress still shows while pytest captures it."""
    global _stream
    _stream = _stream or os.fdopen(os.dup(2), "w", errors="replace")


def stream() -> TextIO:
    return _stream or sys.stderr


def say(text: str) -> None:
    with suppress(OSError):  # a terminal that has hung up must not stop the work
        print(f"tritoncheck: {text}", file=stream(), flush=True)


def warn(text: str) -> None:
    """Says what the user has to see even if this run's output goes to a file. See `pass_on_warnings`."""
    say(f"warning: {text}")


def pass_on_warnings(output: Path, has_ended: Callable[[], bool]) -> None:
    """Follows the output of an inner run until that has ended, and repeats its warnings."""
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
def working(text: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that reports how far the work has come."""
    from rich.console import Console
    from rich.text import Text

    say(text)
    if not stream().isatty():
        yield say
        return
    with Console(file=stream()).status("") as status:
        yield lambda detail: status.update(Text(detail))
