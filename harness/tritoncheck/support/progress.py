"""Tells the user about long work: a live line at a terminal, and plain lines anywhere else."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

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
