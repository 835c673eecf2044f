"""Sends a model one short turn of requests, judges each reply, and notes each time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tritoncheck.own_models.load import MOST_AT_ONCE, SHED, saturating_concurrency
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.solo_replies import SoloReplies
from tritoncheck.record.rounds import Round
from tritoncheck.samples.sample import Sample
from tritoncheck.traffic.exchange import Exchange
from tritoncheck.traffic.ways_in import CALLERS

_MOST_BYTES_AT_ONCE = 512 << 20
_STREAMS_AT_ONCE = 32


class Turns(ABC):
    """Making one warms the model up, and raises if it does not answer."""

    way_in: str
    first_seconds: float  # that its first request took
    usual_seconds: float
    saturating: int  # so many requests at once keep every batch full
    problem: AssertionError | None = None  # the first of the latest turn

    @abstractmethod
    def take(self, numbers: range, at_once: int) -> Round:
        """Sends the samples of these numbers, which go round."""

    def _round_of(
        self, exchanges: Sequence[Exchange[Any, Any]], samples: Sequence[int], problems: Sequence[AssertionError | None]
    ) -> Round:
        turn, self.problem = Round(way_in=self.way_in, requests=len(exchanges)), None
        turn.seconds = max(each.ended or 0 for each in exchanges) - min(each.sent or 0 for each in exchanges)
        for exchange, sample, problem in zip(exchanges, samples, problems, strict=True):
            if exchange.error and SHED.search(exchange.error):
                turn.turned_away += 1
                continue
            self.problem = self.problem or problem
            if exchange.error:
                turn.errors += 1
                continue
            turn.wrong_replies += bool(problem)
            turn.samples.append(sample)
            turn.microseconds.append(_microseconds(exchange.seconds))
            if exchange.first_response and exchange.sent:
                turn.first_responses.append(_microseconds(exchange.first_response - exchange.sent))
        return turn


class TensorTurns(Turns):
    def __init__(self, probe: Probe, way_in: str, only: Sample | None = None) -> None:
        caller = probe.keep(CALLERS[way_in](probe.deployment.endpoint, probe.config, probe.version))
        self.solo = solo = SoloReplies(probe, caller, only)
        self.way_in, self.usual_seconds = way_in, solo.seconds
        self.first_seconds = max(probe.first_try_seconds, solo.first_seconds)
        room = _MOST_BYTES_AT_ONCE * len(solo.requests) // max(solo.size, 1)
        self.saturating = min(saturating_concurrency(probe), max(room, 2), MOST_AT_ONCE)
        if caller.is_decoupled and only is None and self.saturating < room and self._overlaps_its_streams():
            self.saturating = min(max(self.saturating, _STREAMS_AT_ONCE), room)

    def _overlaps_its_streams(self) -> bool:
        """A decoupled model may answer on threads of its own, and then its config says nothing of its capacity."""
        at_once = 2 * self.saturating  # four times what its instances could take
        return self.take(range(at_once), at_once).seconds < 2.5 * self.usual_seconds

    def take(self, numbers: range, at_once: int) -> Round:
        order = self.solo.in_runs_of_one_shape(at_once)
        samples, when = [order[number % len(order)] for number in numbers], when_sent(at_once)
        exchanges = self.solo.send(samples, at_once)
        problems = [self.solo.problem_with(*pair, when) for pair in zip(samples, exchanges, strict=True)]
        return self._round_of(exchanges, samples, problems)


def when_sent(at_once: int) -> str:
    return f"at {at_once} at once" if at_once > 1 else "when it was sent again"


def _microseconds(seconds: float) -> int:
    return max(round(seconds * 1e6), 1)
