"""Makes what happens on a check's other threads, and in processes that it forks, count for its verdict."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from types import FrameType
from typing import Any

import pytest

from tritoncheck.authoring.observations import Observations
from tritoncheck.authoring.plain_asserts import is_standard_library, is_users_code
from tritoncheck.support.errors import BadInput

GRACE_SECONDS = 2  # for a thread that the check has told to stop, and has not waited for


class CheckThreads:
    def __init__(self, seen: Observations) -> None:
        self._seen = seen
        self._started: list[threading.Thread | BaseProcess] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watches the block's threads, processes and futures.

        Python has no hook for them, so their calls are wrapped.
        """
        submit, earlier = ThreadPoolExecutor.submit, set(threading.enumerate())

        def watched(start: Callable[[Any], None]) -> Callable[[Any], None]:
            def watched_start(worker: threading.Thread | BaseProcess) -> None:
                start(worker)
                if is_users_code(sys._getframe(1).f_code.co_filename):
                    self._started.append(worker)

            return watched_start

        def watched_submit(pool: ThreadPoolExecutor, /, *arguments: Any, **options: Any) -> Future[Any]:
            future = submit(pool, *arguments, **options)
            if _is_for_the_user(sys._getframe(1)):
                self._seen.await_result(future)
            return future

        def on_exception(failed: threading.ExceptHookArgs) -> None:
            if failed.exc_value and failed.exc_type is not SystemExit and failed.thread not in earlier:
                self._seen.record(failed.exc_value)

        with pytest.MonkeyPatch.context() as patches:
            patches.setattr(threading.Thread, "start", watched(threading.Thread.start))
            patches.setattr(BaseProcess, "start", watched(BaseProcess.start))
            patches.setattr(ThreadPoolExecutor, "submit", watched_submit)
            patches.setattr(threading, "excepthook", on_exception)
            yield

    def settle(self) -> None:
        """Records the failures that nobody has read. Work that is still going on could yet fail, so it is no pass."""
        cut_short = bool(self._seen.raised)  # then the check had no chance to wait for its threads
        deadline = time.monotonic() + (0 if cut_short else GRACE_SECONDS)
        running = []
        for worker in self._started:
            with suppress(ValueError):  # the case has closed this process
                worker.join(max(deadline - time.monotonic(), 0))
                running += [worker.name] if worker.is_alive() else []
                if isinstance(worker, BaseProcess) and (worker.exitcode or 0) > 0:
                    self._seen.record(AssertionError(f"the check's {worker.name} exited with code {worker.exitcode}."))
        unread = [future for future in self._seen.unread if not future.cancelled()]
        for future in unread:
            if future.done() and (failure := future.exception()):
                self._seen.record(failure)
        if cut_short:
            return
        if any(not future.done() or future in self._seen.must_be_read for future in unread):
            self._seen.record(BadInput("The check never saw how work on another thread ended. Call its .result()."))
        if running:
            self._seen.record(BadInput(f"The check ended while its {running[0]} was running. Call .join()."))


def _is_for_the_user(frame: FrameType | None) -> bool:
    """Tells whether the user's code made this call, directly or through the standard library, as with `pool.map`."""
    while frame and is_standard_library(frame.f_code.co_filename):
        frame = frame.f_back
    return frame is not None and is_users_code(frame.f_code.co_filename)
