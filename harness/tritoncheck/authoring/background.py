"""Doing one thing while a case does another."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from tritoncheck.authoring import observations
from tritoncheck.support.background_thread import on_a_thread

T = TypeVar("T")


def background(work: Callable[..., T], /, *arguments: Any, **options: Any) -> Future[T]:
    """For a case, which has to call `result()`. That raises whatever `work` raised."""
    future = on_a_thread(partial(work, *arguments, **options))
    observations.current().await_result(future)
    observations.current().must_be_read.append(future)
    return future
