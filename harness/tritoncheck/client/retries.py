"""Decides whether and when a request that a gateway has failed is sent again. Every client goes by this."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn, TypeVar

from tritoncheck.client.gateway_failures import GatewayFailure, Trouble
from tritoncheck.client.pace import RequestPace
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.waiting import poll
from tritoncheck.support.wording import counted

T = TypeVar("T")

# How often a request is sent again after it may have arrived. It may be what has brought a replica down.
OF_A_READ, OF_AN_INFERENCE, OF_A_STEP = math.inf, 2, 0
_FIRST_PAUSE_SECONDS = 0.25  # each is twice the last
_RARE = 100  # so many requests for each one that is lost


@dataclass
class Tally:
    """A passing failure is one that is rare, so retries are counted."""

    inferences: int = 0
    resent: int = 0  # how often one of them was sent again, though it may have reached the model

    def require_failures_to_be_rare(self) -> None:
        if self.resent > max(1, self.inferences / _RARE):
            raise Infrastructure(
                f"Its gateway failed {counted(self.resent, 'time')} in {counted(self.inferences, 'request')} that may "
                "have reached the model. That is too often to be a passing failure, even if retries were answered. "
                "See the server's log, or test it without the gateway."
            )


@dataclass
class Watcher:
    """Whoever watches the server, so that a retry hides neither a gateway's failure nor the server's death."""

    note: Callable[[str], None] = lambda _: None
    finds_it_up: Callable[[], bool] = lambda: True
    turns_reads_away: Callable[[], bool] = lambda: False  # at today's pace, which no model can be the cause of
    pace: RequestPace = field(default_factory=RequestPace)
    tally: Tally = field(default_factory=Tally)  # of the running check


class Retries:
    """Those of one request. Its pauses take at most `seconds` in all."""

    def __init__(self, watcher: Watcher, seconds: float, repeats: float) -> None:
        self._watcher = watcher
        self._seconds_left = seconds
        self._repeats = repeats
        self._pause = _FIRST_PAUSE_SECONDS
        self._tries = self._arrivals = 0
        self._gap = 0.0  # of the pace at which the last try was sent
        watcher.tally.inferences += repeats != OF_A_READ

    def seconds_before_a_try(self) -> float:
        self._gap = self._watcher.pace.gap
        return self._watcher.pace.seconds_to_wait()

    def run(self, send: Callable[[], T]) -> T:
        while True:
            if seconds := self.seconds_before_a_try():
                time.sleep(seconds)
            try:
                return send()
            except GatewayFailure as failure:
                self.wait_after(failure)

    def wait_after(self, failure: GatewayFailure, is_given_up: Callable[[], bool] = lambda: False) -> None:
        """Returns when the request may be sent again, or raises."""
        self._tries += 1
        is_limited = failure.trouble is Trouble.RATE_LIMIT
        may_have_arrived = failure.may_have_arrived and not self._was_too_quick(failure)
        self._arrivals += may_have_arrived
        if not (is_limited or failure.retry_after):
            self._watcher.finds_it_up()  # at once, since a server that has crashed may soon be back
        if self._arrivals > self._repeats:
            self._give_up(
                failure, f"and {'it' if self._repeats else 'this step of a sequence'} may have reached the model"
            )
        while True:
            pause, self._pause = max(self._pause, failure.retry_after), 2 * self._pause
            if pause > self._seconds_left:
                self._give_up(failure, f"and a further wait of {pause:g} s would go past timeouts.request")
            self._seconds_left -= pause
            if poll(is_given_up, pause):
                raise failure
            if is_limited or self._watcher.finds_it_up():
                self._watcher.note(f"{failure} The request was sent again.")
                self._watcher.tally.resent += may_have_arrived and self._repeats != OF_A_READ
                return

    def _was_too_quick(self, failure: GatewayFailure) -> bool:
        """Tells a rate limit by its turning reads away too. Each such excuse slows the pace, so there are few."""
        pace = self._watcher.pace
        if failure.trouble is not Trouble.UNEXPLAINED:
            return False
        if pace.gap == self._gap and not pace.is_slowest and self._watcher.turns_reads_away():
            pace.slow_down(self._gap)
        return pace.gap > self._gap and self._repeats != OF_A_STEP

    def _give_up(self, failure: GatewayFailure, why: str) -> NoReturn:
        message = f"{failure} The request was sent {counted(self._tries, 'time')}, {why}."
        raise GatewayFailure(message, failure.trouble) from None
