"""Lets a case do one thing while it does another."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from tritoncheck.authoring import observations
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.errors import BadInput

T = TypeVar("T")


class _Outcome(Future[T]):
    def __bool__(self) -> bool:
        raise BadInput("What background() returns is neither true nor false. Look at its `.result()`.")


def background(work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
    """Runs `work` on another thread. The case has to call the future's `result()`, which raises what `work` raised."""
    future = on_a_thread(partial(work, *arguments, **options), _Outcome[T]())
    observations.current().await_result(future)
    observations.current().must_be_read.append(future)
    return future
