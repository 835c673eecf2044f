"""Decides whether and when a request that a gateway has failed is sent again. Every client goes by this."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from tritoncheck.client.gateway_failures import GatewayFailure, Trouble
from tritoncheck.support.waiting import poll
from tritoncheck.support.wording import counted

T = TypeVar("T")

# How often a request is sent again after it may have arrived. It may be what has brought a replica down.
OF_A_READ, OF_AN_INFERENCE, OF_A_STEP = math.inf, 2, 0
_FIRST_PAUSE_SECONDS = 0.25  # each is twice the last


@dataclass
class Watcher:
    """Whoever watches the server, so that a retry hides neither a gateway's failure nor the server's death."""

    note: Callable[[str], None] = lambda _: None
    finds_it_up: Callable[[], bool] = lambda: True


class Retries:
    """Those of one request. Its pauses take at most `seconds` in all."""

    def __init__(self, watcher: Watcher, seconds: float, repeats: float) -> None:
        self._watcher = watcher
        self._seconds_left = seconds
        self._repeats = repeats
        self._pause = _FIRST_PAUSE_SECONDS
        self._tries = self._arrivals = 0

    def run(self, send: Callable[[], T]) -> T:
        while True:
            try:
                return send()
            except GatewayFailure as failure:
                self.wait_after(failure)

    def wait_after(self, failure: GatewayFailure, is_given_up: Callable[[], bool] = lambda: False) -> None:
        """Returns when the request may be sent again, or raises."""
        self._tries += 1
        self._arrivals += failure.may_have_arrived
        is_limited = failure.trouble is Trouble.RATE_LIMIT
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
                return

    def _give_up(self, failure: GatewayFailure, why: str) -> NoReturn:
        message = f"{failure} The request was sent {counted(self._tries, 'time')}, {why}."
        raise GatewayFailure(message, failure.trouble) from None
