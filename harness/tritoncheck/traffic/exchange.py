"""Defines a request that is ready to send, and an exchange, which is that request with all that came back."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

S = TypeVar("S")  # what is sent, such as a `Sample`
R = TypeVar("R")  # one response, once it has been decoded


@dataclass(frozen=True, slots=True, eq=False)
class Prepared(Generic[S, R]):
    """A sample as one caller sends it. It is encoded once, so sending it again costs little."""

    sample: S
    encoded: bytes | None  # None for a sequence, whose steps carry another id each time
    decode: Callable[[Sequence[Any]], list[R]]


@dataclass(slots=True, eq=False)
class Exchange(Generic[S, R]):
    """Times are those of `time.monotonic`. They are None until that has happened, and it may never."""

    request: Prepared[S, R]
    sent: float | None = None
    first_response: float | None = None  # of a stream
    ended: float | None = None
    status: int | str | None = None  # HTTP's number, or the name of gRPC's code
    media_type: str = ""  # of a reply in JSON or events
    error: str | None = None
    connection_broke: bool = False
    lost: Sequence[tuple[float, float]] = ()  # the start and end of each try that a gateway failed, with its wait
    received: list[Any] = field(default_factory=list)  # as it came, since decoding it would slow a load down

    @property
    def seconds(self) -> float:
        assert self.sent is not None and self.ended is not None
        return self.ended - self.sent

    def lose(self, since: float) -> None:
        """Takes a failed try, and the wait after it, out of this exchange's times."""
        self.lost = [*self.lost, (since, now := time.monotonic())]
        seconds = now - since
        self.sent = self.sent and self.sent + seconds
        self.first_response = self.first_response and self.first_response + seconds

    def responses(self) -> list[R]:
        return self.request.decode(self.received)

    def is_identical_to(self, other: "Exchange[S, R]") -> bool:
        """Tells whether the very same bytes came back. Otherwise the responses may still be the same."""
        return self.received == other.received


def seconds_lost_in(exchanges: Sequence[Exchange[S, R]]) -> float:
    """Returns for how long nothing was under way but tries that a gateway failed, and the waits after them."""
    if not (lost := [span for each in exchanges for span in each.lost]):
        return 0
    answered = [(each.sent, each.ended) for each in exchanges if each.sent and each.ended]
    return _covered_by([*lost, *answered]) - _covered_by(answered)


def _covered_by(spans: Sequence[tuple[float, float]]) -> float:
    seconds = reached = 0.0
    for start, end in sorted(spans):
        seconds += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return seconds
