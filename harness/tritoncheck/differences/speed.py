"""Holds a model's latency, throughput and first response to production's."""

import math
from collections.abc import Iterator, Mapping, Sequence

from tritoncheck.differences.difference import Curves, Difference
from tritoncheck.differences.estimates import NOTABLE, Estimate, judged, of_rounds, rate_of
from tritoncheck.differences.measures import (
    DEFAULT_LIMIT_PERCENT,
    IN_TURNS,
    LATENCY,
    MEASURES,
    ONE_SAMPLE,
    WHILE_COLD,
    Measure,
)
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import Pair
from tritoncheck.differences.stalls import stall_difference
from tritoncheck.record.rounds import SIDES, Round
from tritoncheck.support.grouping import grouped

TIMED_ASPECTS = list(dict.fromkeys(measure.aspect for measure in MEASURES if measure.load))
_LIMIT_OF_ONE_SAMPLE = 2
_SATURATED = 0.6  # of the requests that were under way, so many were inside the server on average
_MOST_POINTS = 50


def speed_differences(pair: Pair, rounds: ModelRounds, limits: Mapping[str, float]) -> Iterator[Difference]:
    found = [
        _judged(pair, measure, estimate, rounds, limits)
        for measure in IN_TURNS
        if (estimate := of_rounds(measure, rounds))
    ]
    found += _warm_up(pair, rounds, found)
    found += _slow_samples(pair, rounds, limits)
    found += filter(None, [stall_difference(pair, rounds, limits)])
    if rounds.ending and all(each.state in ("same", "changed") for each in found):
        found = []  # whatever the rest of the load would have shown is not known
    yield from found
    for aspect in (aspect for aspect in TIMED_ASPECTS if all(each.aspect != aspect for each in found)):
        yield _not_timed(pair, aspect, rounds)


def limit_of_one_sample(limits: Mapping[str, float]) -> float:
    return max(_LIMIT_OF_ONE_SAMPLE, LATENCY.highest_ratio(limits, None) or 0)


def noted_speed(pair: Pair) -> Iterator[Difference]:
    """Names what is not compared with a running server, and gives the time of a request for what it is worth."""
    why = "a running server has its own traffic and hardware"
    times = [answers.seconds for side in (pair.production, pair.candidate) for _, answers in side.answers[-1:]]
    noted = " to ".join(f"{seconds * 1000:,.2f}" for seconds in times if seconds)
    for aspect in dict.fromkeys(measure.aspect for measure in MEASURES):
        has_times = aspect == LATENCY.aspect and len(times) == 2 and all(times)
        yield pair.difference(aspect, "not_compared", f"{noted} ms, but {why}" if has_times else why)


def _judged(
    pair: Pair, measure: Measure, estimate: Estimate, rounds: ModelRounds, limits: Mapping[str, float]
) -> Difference:
    found = judged(pair.compared, measure, estimate, measure.highest_ratio(limits, DEFAULT_LIMIT_PERCENT))
    if found.state == "unknown":
        found.remedy = _why_undecided(estimate, rounds)
    if measure.unit.is_a_rate:
        there, here = (rounds.of(side, "saturated") for side in SIDES)
        found.text = f"at {there[0].at_once} at once, {found.text}"
        if not (_is_saturated(there) or _is_saturated(here)):
            found.text += ". The client could not keep the server full, so this is the load that it reached"
        found.evidence = list(_smaller_batches(there, here))
        before, after = _rates(there), _rates(here)
        found.curves = Curves(title="Throughput", along="turn", unit=measure.unit.name, before=before, after=after)
    return found


def _why_undecided(estimate: Estimate, rounds: ModelRounds) -> str:
    if ending := rounds.ending:
        return f"It could not be timed to the end, on {ending.side}: {ending.obstacle or ending.flaw}"
    if estimate.dilution > NOTABLE:
        waited = f"requests took {estimate.dilution:.1f} times as long as they need, which can hide a slowdown"
        return f"The machine was too busy to tell: {waited}. Compare again on an idle node."
    return "It is too near the limit, or varies too much, to tell. Compare again on an idle node, or set a limit."


def _not_timed(pair: Pair, aspect: str, rounds: ModelRounds) -> Difference:
    if any(each.summary for each in rounds.rounds):
        return pair.difference(aspect, "not_compared", "the comparison did not measure it")
    if pair.candidate.embeds_through_a_frontend:
        return pair.difference(aspect, "not_compared", "embeddings are timed only without the frontend")
    there = rounds.of(SIDES[0], "alone", "saturated")
    if aspect == "first_response" and not any(each.first_responses for each in there):
        return pair.difference(aspect, "not_compared", "it does not stream" if there else "it was not timed")
    troubles = [f"{each.side}: {said}" for each in rounds.rounds if (said := each.obstacle or each.flaw)]
    why = f"it could not be timed on {troubles[-1]}" if troubles else "it was not timed"
    return pair.difference(aspect, "unknown", why.removesuffix("."))


def _warm_up(pair: Pair, rounds: ModelRounds, found: Sequence[Difference]) -> list[Difference]:
    """A latency that was worse is listed if the load has cured it."""
    is_cured = any(each.aspect == LATENCY.aspect and each.state in ("same", "changed") for each in found)
    estimate = of_rounds(WHILE_COLD, rounds)
    return [judged(pair.compared, WHILE_COLD, estimate, None)] if is_cured and estimate else []


def _slow_samples(pair: Pair, rounds: ModelRounds, limits: Mapping[str, float]) -> Iterator[Difference]:
    """Only a sample that is surely past its limit counts, since among thousands some always look slow."""
    for origin, own in grouped((each for each in rounds.rounds if each.origin), lambda each: each.origin).items():
        if estimate := of_rounds(ONE_SAMPLE, ModelRounds(own)):
            found = judged(pair.compared, ONE_SAMPLE, estimate, limit_of_one_sample(limits))
            if found.state == "worse":
                yield found.model_copy(update={"part": "one sample", "text": f"for {origin}, {found.text}"})
                return


def _is_saturated(turns: Sequence[Round]) -> bool:
    """Triton has no such count for a stream or through the frontend, and those are given the benefit of the doubt."""
    counted = [turn.statistics.seconds_inside for turn in turns if turn.statistics]
    return not counted or sum(counted) >= _SATURATED * sum(turn.seconds * turn.at_once for turn in turns)


def _smaller_batches(there: Sequence[Round], here: Sequence[Round]) -> Iterator[str]:
    before, after = (
        {name: size for turn in side if turn.statistics for name, size in turn.statistics.batch_sizes.items()}
        for side in (there, here)
    )
    for name, size in after.items():
        if size <= before.get(name, 0) / 2:
            yield f"The mean batch of {name} has fallen from {before[name]:.1f} to {size:.1f}."


def _rates(turns: Sequence[Round]) -> list[tuple[float, float]]:
    step = math.ceil(len(turns) / _MOST_POINTS)
    return [(place + 1, round(rate_of(turns[place]), 2)) for place in range(0, len(turns), step)]
