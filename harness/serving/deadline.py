"""The limit on a check's own steps."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from tritoncheck import observations

_SECONDS_BEFORE_TRYING_AGAIN = 5


class OutOfTime(BaseException):
    """It is no `Exception`, so that a case's own loop of retries does not swallow it."""


class Deadline:
    """Every request has a deadline of its own, so only a case that waits without one can run into this."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    @contextmanager
    def running(self) -> Iterator[None]:
        handler = signal.signal(signal.SIGALRM, self._expire)
        signal.setitimer(signal.ITIMER_REAL, self._seconds, _SECONDS_BEFORE_TRYING_AGAIN)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)

    def _expire(self, *_: object) -> None:
        expired = OutOfTime(f"The check did not end in {self._seconds:g} s (timeouts.check).")
        observations.current().record(expired)
        raise expired


@contextmanager
def deadline_paused() -> Iterator[None]:
    """Waiting for GPUs and starting a server have limits of their own."""
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
