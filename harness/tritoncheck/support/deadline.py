"""Limits how long a block of the main thread may take."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BEFORE_TRYING_AGAIN = 5


class OutOfTime(BaseException):
    """A block ran past its deadline. This is no `Exception`, so that a loop of retries does not swallow it."""


@contextmanager
def deadline(seconds: float, message: str = "", on_expiry: Callable[[OutOfTime], None] | None = None) -> Iterator[None]:
    """Raises `OutOfTime` inside the block once the time is up, and again if the block goes on regardless."""

    def expire(*_: object) -> None:
        expired = OutOfTime(message)
        if on_expiry:
            on_expiry(expired)
        raise expired

    handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds, _SECONDS_BEFORE_TRYING_AGAIN)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


@contextmanager
def deadline_paused() -> Iterator[None]:
    """Stops the clock of the running deadline, for work that has a limit of its own."""
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
