"""Decides what becomes of an inference request that nobody waits for any more.

On a server that the run has started, it is cancelled. A running server may crash on that, so there each request is
carried by a thread of its own, which no deadline or signal reaches, and which reads the reply to its end.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from typing import Any, TypeVar

from tritoncheck.support import progress
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.waiting import poll
from tritoncheck.support.wording import counted

T = TypeVar("T")

_SECONDS_BEFORE_SAYING = 0.5  # a wait that is shorter is not worth a line


class Flight:
    """One request, sequence or load. This kind runs under its caller's deadlines, and is cancelled with its caller."""

    is_left_to_end = False

    def __init__(self, model: str = "", requests: int = 1) -> None:
        self.model = model
        self.requests = requests  # that it has open at once
        self.hang_up: Callable[[], object] = lambda: None  # its sender sets this, for a run that cannot wait
        self.was_hung_up = False
        self.given_up_at: float | None = None
        self._moved_at = time.monotonic()

    @property
    def is_given_up(self) -> bool:
        return self.given_up_at is not None

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self._moved_at

    def give_up(self) -> None:
        """Notes that nobody waits for it any more. Its sender then begins nothing new."""
        self.given_up_at = self.given_up_at or time.monotonic()

    def moved(self) -> None:
        """Starts the caller's deadline afresh."""
        self._moved_at = time.monotonic()

    def run(self, exchange: Callable[[], T], seconds: float = math.inf) -> T:
        """Returns what `exchange` gives, or raises TimeoutError once it has not moved for `seconds`."""
        return exchange()

    def answer(self, result: object) -> None:
        """Lets the caller have its result before the exchange has ended."""

    def fail(self, failure: BaseException) -> None:
        """Raises `failure` in the caller. If this returns, the exchange has to read on to its end."""
        raise failure


class LastingFlight(Flight):
    """A flight to a running server. Only its caller has a deadline, and the exchange goes on without the caller."""

    is_left_to_end = True

    def __init__(self, ledger: "InFlight", model: str, requests: int = 1) -> None:
        super().__init__(model, requests)
        self._ledger = ledger
        self._outcome: Future[Any] = Future()

    def start(self, exchange: Callable[[], object]) -> None:
        """Waits until the server has room for it, and leaves `exchange` running."""
        admitted: Future[None] = Future()

        def carry() -> None:
            try:
                self._ledger.admit(self)
            except CouldNotAsk as refusal:
                admitted.set_exception(refusal)
                return
            self.moved()
            admitted.set_result(None)
            try:
                try:
                    result = exchange()
                finally:
                    self._ledger.remove(self)
                self.answer(result)
            except Exception as failure:
                self.fail(failure)

        try:
            on_a_thread(carry)
            admitted.result()
        except BaseException:
            self.give_up()
            raise

    def run(self, exchange: Callable[[], T], seconds: float = math.inf) -> T:
        try:
            self.start(exchange)
            while not self._outcome.done():
                if (left := seconds - self.quiet_seconds) <= 0:
                    raise TimeoutError
                wait([self._outcome], min(left, threading.TIMEOUT_MAX))
            if failure := self._outcome.exception():
                raise failure  # from here, since only a failure that the harness has raised is shown in public
            result: T = self._outcome.result()
            return result
        finally:
            self.give_up()

    def answer(self, result: object) -> None:
        with suppress(InvalidStateError):  # the caller has had its outcome
            self._outcome.set_result(result)

    def fail(self, failure: BaseException) -> None:
        self.give_up()
        with suppress(InvalidStateError):
            self._outcome.set_exception(failure)


class InFlight:
    """The ledger of all that one running server has been sent and has not finished."""

    def __init__(self, address: str, most_at_once: int, seconds: float) -> None:
        self.is_closed = False  # nothing more is sent
        self.last_model: str | None = None
        self._address = address
        self._most_at_once = most_at_once
        self._seconds = seconds  # that a flight is waited for, from when it was given up
        self._flights: tuple[Flight, ...] = ()
        self._lock = threading.Lock()

    def admit(self, flight: Flight) -> None:
        """Enters a flight once there is room. A model that still has a request that was given up gets no other."""
        in_the_way: list[Flight] = []

        def obstacles() -> list[Flight]:
            with self._lock:
                if self.is_closed or flight.is_given_up:
                    raise CouldNotAsk(f"{flight.model} was not asked, since the run is ending.")
                others = self._flights
                is_full = flight.requests + sum(other.requests for other in others) > self._most_at_once
                in_the_way[:] = [o for o in others if is_full or (o.is_given_up and o.model == flight.model)]
                if not in_the_way:
                    self._flights, self.last_model = (*others, flight), flight.model
                return in_the_way

        self._wait_for(obstacles)
        if in_the_way:
            raise CouldNotAsk(
                f"{flight.model} was not asked, since {self._address} has still not ended {_named(in_the_way)} "
                f"after {self._seconds:g} s more (timeouts.drain)."
            )

    def remove(self, flight: Flight) -> None:
        with self._lock:
            self._flights = tuple(other for other in self._flights if other is not flight)

    def drain(self, must_leave: Callable[[], bool] = lambda: False) -> None:
        """Gives up on every flight, and waits for each to end until its time is up."""
        with self._lock:
            for flight in self._flights:
                flight.give_up()
        self._wait_for(lambda: [] if must_leave() else list(self._flights))

    def hang_up(self) -> str | None:
        """Cancels what has still not ended, and names it."""
        named = _named(list(flights)) if (flights := self._flights) else None
        for flight in flights:
            flight.was_hung_up = True
            with suppress(OSError, RuntimeError):  # it has just ended
                flight.hang_up()
        return named

    def _wait_for(self, obstacles: Callable[[], list[Flight]]) -> None:
        started = time.monotonic()
        awaited: list[Flight] = []

        def seconds_left() -> float:
            ends = [(flight.given_up_at or started) + self._seconds for flight in awaited]
            return max(ends, default=0) - time.monotonic()

        def is_over() -> bool:
            awaited[:] = obstacles()
            return not awaited or seconds_left() <= 0

        if not poll(is_over, _SECONDS_BEFORE_SAYING):
            progress.warn(
                f"waiting up to {math.ceil(seconds_left())} s (timeouts.drain) for {self._address} to end "
                f"{_named(awaited)}, since a cancelled request can crash a server. A second signal ends the wait."
            )
            poll(is_over, math.inf)


def _named(flights: list[Flight]) -> str:
    models = ", ".join(sorted({flight.model for flight in flights}))
    return f"{counted(sum(flight.requests for flight in flights), 'request')} to {models}"
