"""Estimates how many times worse a measure has become, and holds that to its limit. Every measure is judged here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import mean, median

from tritoncheck.differences.difference import Compared, Difference, Figures, State
from tritoncheck.differences.measures import MILLISECONDS, Measure
from tritoncheck.differences.model_rounds import ModelRounds, Pairs
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, Round, TimingSummary

NOTABLE = 1.05  # a ratio that is surely past this is listed, though it is within its limit
_NOTABLE_WITHOUT_AN_INTERVAL = 1.1
_ODDS = 200  # against chance, at each end of the interval: 99% in all
_STAKES = (0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Estimate:
    before: float
    after: float
    ratio: float
    least: float
    most: float
    method: str
    noise: float = 0  # a rise of this much is none
    dilution: float = 1  # a busy machine may have made a slowdown look this many times smaller

    @classmethod
    def of(cls, before: float, after: float, method: str, noise: float) -> "Estimate":
        return cls(before, after, after / before, after / before, after / before, method, noise)

    def allowed(self, ratio: float) -> float:
        return max(ratio, 1 + self.noise / self.before)

    def state(self, highest: float | None) -> State:
        if highest is None:
            return "changed" if self.ratio > self.allowed(_NOTABLE_WITHOUT_AN_INTERVAL) else "same"
        limit = self.allowed(highest) * (1 + 1e-9)  # or rounding would decide a value that is just at the limit
        if self.least > limit:
            return "worse"
        if 1 + (self.most - 1) * self.dilution > limit:
            return "unknown"
        return "changed" if self.least > self.allowed(NOTABLE) else "same"


def of_pairs(pairs: Pairs) -> Estimate:
    """Returns the median ratio, with the interval that no bet on the ratios' side of a value has ruled out.

    Unlike a sign test's, that interval keeps its confidence however often it is looked at while pairs come in.
    """
    ratios, needed = sorted(after / before for before, after in pairs), wins_needed(len(pairs))
    befores, afters = zip(*pairs, strict=True)
    return Estimate(
        median(befores),
        median(afters),
        median(ratios),
        least=ratios[-needed] if needed else 0,
        most=ratios[needed - 1] if needed else math.inf,
        method=f"the median of {len(pairs)} pairs of turns, with its 99% interval",
    )


@cache
def wins_needed(pairs: int) -> int | None:
    """Returns how many of the ratios have to be on one side of a value to rule it out, or None if all are too few."""

    def winnings(wins: int) -> float:
        logs = (wins * math.log1p(stake) + (pairs - wins) * math.log1p(-stake) for stake in _STAKES)
        return mean(math.exp(min(log, 100)) for log in logs)

    return next((wins for wins in range(pairs // 2, pairs + 1) if winnings(wins) >= _ODDS), None)


def of_rounds(measure: Measure, rounds: ModelRounds) -> Estimate | None:
    """Returns None if no pair of rounds has a value. Of servers that were up in turn, every pairing has to agree."""
    assert measure.load
    if summaries := [each.summary for each in rounds.rounds if each.summary and each.load == measure.load]:
        return _of_format_1(summaries) if not measure.part else None
    if not (pairings := list(rounds.pairings(measure.load, measure.in_a_round))):
        return None
    estimate = _of_starts(pairings) if rounds.were_apart(measure.load) else of_pairs(pairings[0])
    estimate = replace(estimate, noise=measure.unit.noise, dilution=rounds.dilution(measure.load))
    return _as_rates(estimate, rounds) if measure.unit.is_a_rate else estimate


def _of_starts(pairings: Sequence[Pairs]) -> Estimate:
    """The interval is of the first starts' turns and the second starts' together, so each turn counts once.

    It is widened to hold the ratio of every pairing of starts, since one start may be slower than the next throughout.
    """
    if len(pairings) < 4:  # with one start of a side, a machine that drifts could have decided
        return replace(of_pairs(pairings[0]), least=0, most=math.inf)
    estimate, ratios = of_pairs([*pairings[0], *pairings[-1]]), [of_pairs(pairs).ratio for pairs in pairings]
    return replace(
        estimate,
        least=min(estimate.least, *ratios),
        most=max(estimate.most, *ratios),
        method="two starts of each side, one after the other: a 99% interval, and every pairing of starts",
    )


def _as_rates(estimate: Estimate, rounds: ModelRounds) -> Estimate:
    """Gives it the time between one request's or token's end and the next, from the turns' own lengths."""
    there, here = (rounds.of(side, "saturated") for side in (PRODUCTION, CANDIDATE))
    before, after = (median(1 / rate_of(turn) for turn in side) for side in (there, here))
    return replace(
        estimate,
        before=before,
        after=after,
        noise=0 if there[0].tokens else MILLISECONDS.noise * before / estimate.before,
    )


def rate_of(turn: Round) -> float:
    """Returns its tokens a second, or else its requests."""
    return (turn.tokens or len(turn.microseconds) or 1) / turn.seconds


def _of_format_1(summaries: Sequence[TimingSummary]) -> Estimate:
    old = max(summaries, key=lambda summary: summary.least_ratio)
    most = max(old.most_ratio or math.inf, old.quickest_ratio or 0)
    figures = old.seconds_before, old.seconds_after, old.ratio, old.least_ratio, most
    return Estimate(*figures, f"{old.pairs} pairs of timings", MILLISECONDS.noise)


def judged(of: Compared, measure: Measure, estimate: Estimate, highest: float | None) -> Difference:
    figures = Figures(
        before=measure.unit.shown(estimate.before),
        after=measure.unit.shown(estimate.after),
        unit=measure.unit.name,
        ratio=estimate.ratio,
        least=estimate.least,
        most=estimate.most if math.isfinite(estimate.most) else None,
        limit=highest and estimate.allowed(highest),
        method=estimate.method,
    )
    text, state = _described(figures, measure.unit.is_a_time), estimate.state(highest)
    return Difference(of=of, aspect=measure.aspect, part=measure.part, state=state, text=text, figures=figures)


def _described(figures: Figures, is_a_time: bool) -> str:
    if not is_a_time:
        limit = f"the limit is {figures.before * figures.limit:,.0f}" if figures.limit else "no limit is set"
        return f"{figures.before:,.0f} to {figures.after:,.0f} {figures.unit} ({limit})"
    remarks = []
    if figures.least != figures.most:
        most = "any" if figures.most is None else f"{figures.most:.2f}"
        remarks.append(f"between {figures.least:.2f} and {most}")
    remarks.append(f"the limit is {figures.limit:.2f}" if figures.limit else "no limit is set")
    digits = 0 if min(figures.before, figures.after) >= 100 else 2
    values = f"{figures.before:,.{digits}f} to {figures.after:,.{digits}f} {figures.unit}"
    return f"{values}, {figures.ratio:.2f} times as long ({'; '.join(remarks)})"
