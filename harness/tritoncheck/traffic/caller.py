"""Defines a caller, which is one way in to one model."""

from abc import ABC, abstractmethod
from typing import Generic

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.traffic.event_loop import on_the_loop
from tritoncheck.traffic.exchange import Exchange, Prepared, R, S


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
