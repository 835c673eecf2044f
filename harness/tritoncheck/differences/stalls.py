"""Tells whether a model's worst requests are surely worse than production's.

One stall delays its whole batch and the queue behind it. So requests are not independent, but turns nearly are, and
each turn counts by its worst request. If the worst turns of all are the candidate's, that is no chance.
"""

import heapq
import math
from collections.abc import Mapping, Sequence
from statistics import mean, median
from typing import NamedTuple

from tritoncheck.differences.difference import Curves, Difference, Figures, State
from tritoncheck.differences.measures import DEFAULT_LIMIT_PERCENT, LATENCY, STALLS
from tritoncheck.differences.model_rounds import ModelRounds, Pairs
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.rounds import SIDES, Round

_SHORTEST_STALL = 0.01  # seconds; a scheduler or a garbage collector takes less
_STAKES = (0.5, 0.9)
# Odds against chance, which take 3, 10 and 16 of the worst turns. A repository may have hundreds of models.
_A_SIGN, _LIKELY, _SURE = 5, 200, 10_000
_FAR_PAST_THE_LIMIT = 1.6
_REQUESTS_FOR_EACH_STALL = 20  # so one stall in N requests shows in 20 N of them
_PERCENTILES = (0, 10, 25, 50, 75, 90, 95, 98, 99, 100)


class Stalls(NamedTuple):
    state: State
    has_a_sign: bool  # so more requests should decide


def weigh_stalls(rounds: ModelRounds, limits: Mapping[str, float]) -> Stalls | None:
    """Of servers that were up in turn, every pairing of starts has to agree."""
    if not (worst := list(rounds.pairings("saturated", _worst_seconds))):
        return None
    # A model that is slower throughout has no stalls for that.
    typical = [pair for pairs in rounds.pairings("saturated", LATENCY.in_a_round) for pair in pairs]
    limit = _limit(limits) * max(median(after / before for before, after in typical), 1)
    odds, odds_by_far = (min(_odds(pairs, each) for pairs in worst) for each in (limit, limit * _FAR_PAST_THE_LIMIT))
    if odds >= _SURE:
        return Stalls("worse", has_a_sign=False)
    if odds >= _LIKELY or odds_by_far >= _A_SIGN:
        return Stalls("unknown", has_a_sign=True)
    stands_out = odds_by_far > 1  # the very worst turn is the candidate's by far, as a rare freeze would be
    return Stalls("changed" if stands_out else "same", stands_out or odds >= _A_SIGN)


def stall_difference(pair: Pair, rounds: ModelRounds, limits: Mapping[str, float]) -> Difference | None:
    if not (stalls := weigh_stalls(rounds, limits)):
        return None
    there, here = (rounds.of(side, "saturated") for side in SIDES)
    before, after = _among_the_worst(there), _among_the_worst(here)
    requests = sum(len(turn.microseconds) for turn in here)
    if stalls.state != "same":
        worst_before, worst_after = (max(map(_worst_seconds, side)) * 1000 for side in (there, here))
        text = f"its worst requests take up to {worst_after:,.0f} ms, and production's {worst_before:,.0f} ms"
        text += f", in {requests:,} requests" + (
            ", but too seldom to tell from chance" if stalls.state == "changed" else ""
        )
    elif (one_in := requests // _REQUESTS_FOR_EACH_STALL) > 1:
        text = f"no stall of {math.floor(after) + 1:,} ms in 1 request of {one_in:,}"
    else:
        text = f"none showed, but {requests} requests are too few to rule any out"
    found = pair.difference(STALLS.aspect, stalls.state, text)
    if stalls.state == "unknown":
        found.remedy = "Its stalls were too few to be sure of. Compare again on an idle node."
    ratio, method = after / before, "the ninth worst request"
    found.figures = Figures(
        before=before, after=after, unit="ms", ratio=ratio, least=ratio, most=ratio, limit=_limit(limits), method=method
    )
    found.curves = Curves(
        title="Latency under load", along="percentile", unit="ms", before=_spread(there), after=_spread(here)
    )
    return found


def _limit(limits: Mapping[str, float]) -> float:
    return STALLS.highest_ratio(limits, DEFAULT_LIMIT_PERCENT) or 1


def _worst_seconds(turn: Round) -> float:
    return max(turn.microseconds, default=0) / 1e6


def _odds(pairs: Pairs, limit: float) -> float:
    """Bets on the candidate from the worst turn down, and returns the most that the bet was ever worth."""
    handicapped = [(before, min(after / limit, after - _SHORTEST_STALL)) for before, after in pairs]
    worth, most = [1.0 for _ in _STAKES], 1.0
    for before, after in sorted(handicapped, key=max, reverse=True):
        side = 1 if after > before else -1
        worth = [each * (1 + side * stake) for each, stake in zip(worth, _STAKES, strict=True)]
        if (most := max(most, mean(worth))) >= _SURE:
            break
    return most


def _among_the_worst(turns: Sequence[Round]) -> float:
    """Returns the milliseconds of the ninth worst request. A stall that was due twenty times would have reached it."""
    return heapq.nlargest(9, (time for turn in turns for time in turn.microseconds))[-1] / 1000


def _spread(turns: Sequence[Round]) -> list[tuple[float, float]]:
    times = sorted(time for turn in turns for time in turn.microseconds)
    return [(percent, times[(len(times) - 1) * percent // 100] / 1000) for percent in _PERCENTILES]
