"""Defines a caller, which is one way in to one model."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.gateway_failures import GatewayFailure
from tritoncheck.client.retries import Retries
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.traffic.event_loop import on_the_loop
from tritoncheck.traffic.exchange import Exchange, Prepared, R, S

_SECONDS_BETWEEN_MOVES = 0.05


class Caller(ABC, Generic[S, R]):
    """`prepare` and `close` are for its user. The other methods are for `drive`, and run on the event loop."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.endpoint, self.model = endpoint, model
        self.when = f"on a request to {model}"

    @abstractmethod
    def prepare(self, sample: S) -> Prepared[S, R]: ...

    def close(self) -> None:
        on_the_loop(self.disconnect()).result()

    @abstractmethod
    async def send(self, exchange: Exchange[S, R], flight: Flight) -> None:
        """Sends the request, and fills in what comes back."""

    @abstractmethod
    async def disconnect(self) -> None: ...

    def look_for_signs_of_life(self) -> None:
        """Is called when nothing has moved for a while, in case the caller has let data pile up unseen."""

    def conclude(self, exchange: Exchange[S, R]) -> None:
        """Is called once all requests have ended, for work that would have slowed them."""


async def keep_the_pace(retries: Retries, exchange: Exchange[S, R], flight: Flight) -> None:
    """Returns when a try may be sent. The wait is neither the server's silence nor part of any timing."""
    if seconds := retries.seconds_before_a_try():
        began = time.monotonic()
        while (left := began + seconds - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _SECONDS_BETWEEN_MOVES))
            flight.moved()
        exchange.lose(since=began)


async def wait_to_retry(
    retries: Retries, failure: GatewayFailure, flight: Flight, is_given_up: Callable[[], bool]
) -> None:
    """Returns when the request may be sent again, or raises. The wait is not the server's silence."""
    waiting = asyncio.wrap_future(on_a_thread(lambda: retries.wait_after(failure, is_given_up)))
    while not waiting.done():
        flight.moved()
        await asyncio.wait([waiting], timeout=_SECONDS_BETWEEN_MOVES)
    flight.moved()
    waiting.result()
