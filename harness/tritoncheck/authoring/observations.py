"""Holds all that has happened so far in the running check. The verdict is made from this alone."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tritoncheck.deployment.pool import ServerUse
from tritoncheck.record.schema import Measurements
from tritoncheck.support import privacy


@dataclass(frozen=True)
class Symptom:
    failure: BaseException
    block: str  # the file and line of its `with symptom(...)`
    after_a_control: bool  # some judgement had held before it


@dataclass
class Observations:
    judged: bool = False  # an assert, an `expect` or the like has held
    raised: list[BaseException] = field(default_factory=list)  # in any phase, thread or subtest
    symptoms: list[Symptom] = field(default_factory=list)
    failed_only_afterwards: bool = False  # the check itself found nothing, but its engine was then unwell
    excused: list[BaseException] = field(default_factory=list)  # by `other_bug`
    blocks_passed: list[str] = field(default_factory=list)  # the `symptom` blocks that ran to their end
    asked_the_server: bool = False  # so what the case concludes may rest on the target's behaviour
    unread: list[Future[Any]] = field(default_factory=list)  # work on other threads whose end the case has not seen
    must_be_read: list[Future[Any]] = field(default_factory=list)  # from `background`, even if it ended well
    notes: list[str] = field(default_factory=list)
    measurements: Measurements = field(default_factory=Measurements)
    servers: ServerUse = field(default_factory=lambda: ServerUse(Path()))
    stand_ins: list[str] = field(default_factory=list)
    attempts: int | None = None

    def record(self, error: BaseException) -> None:
        """Takes note of an exception, and of each failure that it replaced on its way up."""
        self.record_earlier(error)
        self.raised += [part for part in parts_of(error) if part not in self.raised]

    def record_earlier(self, error: BaseException) -> None:
        """Records the failure that `error` replaced, so that a `finally` or an `except` cannot hide it."""
        earlier = None if error.__suppress_context__ or isinstance(error, AssertionError) else error.__context__
        if isinstance(earlier, AssertionError):
            self.record(earlier)
        elif earlier:
            self.record_earlier(earlier)

    def await_result(self, future: Future[Any]) -> None:
        """Keeps the future among the unread until the case has called its `result`, which raises what went wrong."""
        result = future.result

        def seen_result(timeout: float | None = None) -> Any:
            future.exception(timeout)  # one that times out stays unread
            self.unread = [other for other in self.unread if other is not future]
            return result()

        self.unread.append(future)
        vars(future)["result"] = seen_result


def parts_of(error: BaseException) -> Iterator[BaseException]:
    """Yields the exception itself, or each member if it is a group."""
    if members := getattr(error, "exceptions", None):
        for member in members:
            yield from parts_of(member.with_traceback(member.__traceback__ or error.__traceback__))
    else:
        yield error


_current = Observations()


def begin() -> Observations:
    global _current
    _current = Observations()
    privacy.reset()
    return _current


def current() -> Observations:
    return _current


def judgement_held() -> None:
    _current.judged = True


def note(text: str) -> None:
    """Adds a remark to the result, whatever its verdict."""
    if text not in _current.notes:
        _current.notes.append(text)


def failed_judgement(failure: AssertionError) -> AssertionError:
    """Records a failure at once if it is on another thread, whose pool might keep it to itself."""
    if threading.current_thread() is not threading.main_thread():
        _current.record(failure)
    return failure
