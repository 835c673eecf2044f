"""Holds the growth of what a server holds under one model's load to production's."""

from collections.abc import Iterator, Mapping, Sequence

from tritoncheck.differences.difference import Curves, Difference, Figures, State, gravest
from tritoncheck.differences.measures import DEFAULT_LIMIT_PERCENT, LEAK
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import Pair
from tritoncheck.judges.leaks import Growth, calls_for_more, growth_of
from tritoncheck.record.holdings import Holdings
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SIDES, SideName
from tritoncheck.record.sourced import SourcedResult

_GRAVEST_FIRST = ("leak", "undecided", "stepped", "slow", "level")
_STATES: dict[str, State] = {"leak": "worse", "undecided": "unknown", "slow": "changed"}


def holdings_of(rounds: ModelRounds, side: SideName) -> list[Holdings]:
    return [turn.holdings for turn in rounds.of(side, "saturated") if turn.holdings and not turn.start]


def holdings_in(results: Sequence[SourcedResult]) -> list[Holdings]:
    facts = (seen.result.measurements.model for seen in results)
    return next((each.holdings for each in facts if each and each.holdings[1:]), [])


def beyond_production(there: Sequence[Holdings], here: Sequence[Holdings], limits: Mapping[str, float]) -> list[Growth]:
    """Returns what grows on the candidate, and by more than the limit faster than on production."""
    if not (there[1:] and here[1:]):
        return []
    rates = {growth.resource: growth.rate for growth in growth_of(there) if growth.state not in ("level", "stepped")}
    growing = (growth for growth in growth_of(here) if growth.state != "level")
    return [growth for growth in growing if growth.rate > rates.get(growth.resource, 0) * _limit(limits)]


def may_leak(rounds: ModelRounds, limits: Mapping[str, float]) -> bool:
    there, here = (holdings_of(rounds, side) for side in SIDES)
    return calls_for_more(beyond_production(there, here, limits))


def runs_away(rounds: ModelRounds) -> bool:
    readings = (holdings_of(rounds, side) for side in SIDES)
    return any(growth.runs_away for each in readings if each[1:] for growth in growth_of(each))


def leak_differences(pair: Pair, rounds: ModelRounds, limits: Mapping[str, float]) -> Iterator[Difference]:
    """Each side's own check counts too. It also sends requests one at a time, and it is what a soak keeps up."""
    in_turns = holdings_of(rounds, PRODUCTION), holdings_of(rounds, CANDIDATE)
    in_checks = holdings_in(pair.production.results), holdings_in(pair.candidate.results)
    sources = [in_turns, in_checks] if rounds.of(CANDIDATE, "saturated") else []
    if found := [_difference(pair, there, here, limits) for there, here in sources if there[1:] and here[1:]]:
        yield gravest(found)
    else:
        why = "its memory could not be read" if sources else "it was not put under load"
        yield pair.difference(LEAK.aspect, "not_compared", why)


def _difference(
    pair: Pair, there: Sequence[Holdings], here: Sequence[Holdings], limits: Mapping[str, float]
) -> Difference:
    worse = beyond_production(there, here, limits)
    growth = _nearest_to_a_leak(worse or growth_of(here))
    state = _STATES.get(growth.state, "same") if worse else "same"
    before = next((each.rate for each in growth_of(there) if each.resource == growth.resource), 0)
    found = pair.difference(LEAK.aspect, state, _described(growth, max(before, 0), here[-1].requests))
    found.remedy = "To see whether that stops, give it longer, as with --soak 20m." if state == "unknown" else None
    found.figures = _figures(there, here, limits)
    found.curves = curves_of(there, here)
    return found


def _nearest_to_a_leak(growths: Sequence[Growth]) -> Growth:
    return min(growths, key=lambda growth: _GRAVEST_FIRST.index(growth.state))


def _limit(limits: Mapping[str, float]) -> float:
    return LEAK.highest_ratio(limits, DEFAULT_LIMIT_PERCENT) or 1


def _described(growth: Growth, before: float, requests: int) -> str:
    amount = growth.resource.amount
    if growth.state == "level":
        return f"no leak of {amount(growth.resolution)} a request, in {requests:,} requests"
    if growth.state == "stepped":
        return f"{growth.resource.name} grew, but not steadily, in {requests:,} requests"
    return f"{growth}, and production's by {amount(before)}, over the last {growth.requests:,} of {requests:,} requests"


def _figures(there: Sequence[Holdings], here: Sequence[Holdings], limits: Mapping[str, float]) -> Figures:
    before, after = (LEAK.unit.shown(max(growth_of(side)[0].rate, 0)) for side in (there, here))
    ratio, method = max(after, 1) / max(before, 1), "host memory, over the later half of the load"
    unit, limit = LEAK.unit.name, _limit(limits)
    return Figures(
        before=before, after=after, unit=unit, ratio=ratio, least=ratio, most=ratio, limit=limit, method=method
    )


def curves_of(there: Sequence[Holdings], here: Sequence[Holdings]) -> Curves:
    """Draws whichever resource has come nearest to a leak on the candidate."""
    resource = _nearest_to_a_leak(growth_of(here)).resource
    unit, scale = ("MiB", 2**20) if resource.is_memory else ("in all", 1)
    before, after = (
        [(float(reading.requests), round((getattr(reading, resource.field) or 0) / scale, 2)) for reading in side]
        for side in (there, here)
    )
    title = f"The server: {resource.name}"
    return Curves(title=title, along="requests", unit=unit, before=before, after=after)
