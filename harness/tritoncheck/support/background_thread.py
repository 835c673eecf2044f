"""Runs a function on a thread that cannot keep the process alive."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def on_a_thread(work: Callable[[], T], future: Future[T] | None = None) -> Future[T]:
    """Starts `work` on a daemon thread, which cannot keep the run from ending, and returns its future."""
    outcome: Future[T] = Future() if future is None else future
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=run, daemon=True).start()
    return outcome
