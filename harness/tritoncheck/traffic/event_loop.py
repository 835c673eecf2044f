"""Runs all traffic on one event loop, which has a thread of its own so that a signal never lands inside it."""

import asyncio
import sys
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import uvloop

from tritoncheck.support.background_thread import on_a_thread

T = TypeVar("T")


def on_the_loop(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = uvloop.new_event_loop()

    def run() -> None:
        sys.settrace(None)  # the harness's own tracing would slow a load down
        loop.run_forever()

    on_a_thread(run)
    return loop
