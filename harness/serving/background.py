"""Doing one thing while a case does another."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from tritoncheck import observations

T = TypeVar("T")


def background(work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
    """For a case, which has to call `result()`. That raises whatever `work` raised."""
    future = on_a_thread(partial(work, *arguments, **options))
    observations.current().await_result(future)
    observations.current().must_be_read.append(future)
    return future


def on_a_thread(work: Callable[[], T]) -> Future[T]:
    """The thread cannot keep the run from ending."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)

    threading.Thread(target=run, daemon=True).start()
    return outcome
