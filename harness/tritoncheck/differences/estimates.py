"""Estimates how many times worse a measure has become, and holds that to its limit. Every measure is judged here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from statistics import mean, median

from tritoncheck.differences.difference import Compared, Difference, Figures, State
from tritoncheck.differences.measures import Measure
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, Round, SideName
from tritoncheck.support.grouping import grouped

NOTABLE = 1.05  # a ratio that is surely past this is listed, though it is within its limit
_NOTABLE_WITHOUT_AN_INTERVAL = 1.1
_ODDS = 200  # against chance, at each end of the interval: 99% in all
_STAKES = (0.25, 0.5, 0.75, 0.95)

Pairs = Sequence[tuple[float, float]]  # production's value and the candidate's


@dataclass(frozen=True)
class Estimate:
    before: float
    after: float
    ratio: float
    least: float
    most: float
    method: str
    noise: float = 0  # a rise of this much is none
    quickest: float = 0  # the ratio of the values that a busy machine has disturbed least
    is_disturbed: bool = False  # most values were far from the quickest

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
        # Waiting for a core lengthens both sides alike, and so hides a slowdown from all but the quickest values.
        if max(self.most, self.quickest) > limit:
            return "unknown"
        return "changed" if self.least > self.allowed(NOTABLE) else "same"


def of_pairs(pairs: Pairs) -> Estimate:
    """Returns the median ratio, with the interval that no bet on the ratios' side of a value has ruled out.

    Unlike a sign test's, that interval keeps its confidence however often it is looked at while pairs come in.
    """
    ratios, needed = sorted(after / before for before, after in pairs), _wins_needed(len(pairs))
    befores, afters = (sorted(values) for values in zip(*pairs, strict=True))
    quick = len(pairs) // 20
    return Estimate(
        median(befores),
        median(afters),
        median(ratios),
        least=ratios[-needed] if needed else 0,
        most=ratios[needed - 1] if needed else math.inf,
        method=f"the median of {len(pairs)} pairs of turns, with its 99% interval",
        quickest=afters[quick] / befores[quick],
        is_disturbed=any(median(values) > 1.3 * values[quick] for values in (befores, afters)),
    )


@cache
def _wins_needed(pairs: int) -> int | None:
    """Returns how many of the ratios have to be on one side of a value to rule it out, or None if all are too few."""

    def winnings(wins: int) -> float:
        logs = (wins * math.log1p(stake) + (pairs - wins) * math.log1p(-stake) for stake in _STAKES)
        return mean(math.exp(min(log, 100)) for log in logs)

    return next((wins for wins in range(pairs // 2, pairs + 1) if winnings(wins) >= _ODDS), None)


def of_rounds(measure: Measure, rounds: Sequence[Round]) -> Estimate | None:
    """Returns None if no pair of rounds has a value. Of servers that were up in turn, every pairing has to agree."""
    own = [each for each in rounds if each.load == measure.load]
    if summaries := [each.summary for each in own if each.summary]:
        old = max(summaries, key=lambda summary: summary.least_ratio)
        figures = old.seconds_before, old.seconds_after, old.ratio, old.least_ratio, old.most_ratio or math.inf
        return Estimate(*figures, f"{old.pairs} pairs of timings", measure.unit.noise, old.quickest_ratio or 0)
    pairings = product(_by_start(measure, own, PRODUCTION), _by_start(measure, own, CANDIDATE))
    all_pairs = [[(there[n], here[n]) for n in there.keys() & here.keys()] for there, here in pairings]
    if not (estimates := [of_pairs(pairs) for pairs in all_pairs if pairs]):
        return None
    if not any(each.start for each in own):
        return replace(estimates[0], noise=measure.unit.noise)
    is_whole = len(estimates) == 4  # with one start of a side, a machine that drifts could have decided
    return replace(
        of_pairs([pair for pairs in all_pairs for pair in pairs]),
        least=min(each.least for each in estimates) if is_whole else 0,
        most=max(each.most for each in estimates) if is_whole else math.inf,
        method="two starts of each side, one after the other, with the 99% intervals of every pairing",
        noise=measure.unit.noise,
    )


def _by_start(measure: Measure, rounds: Sequence[Round], side: SideName) -> list[dict[int, float]]:
    starts = grouped((each for each in rounds if each.side == side), lambda each: each.start).values()
    return [{each.number: value for each in start if (value := measure.in_a_round(each))} for start in starts]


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
    text, state = _described(figures, estimate, measure.unit.is_a_time), estimate.state(highest)
    return Difference(of=of, aspect=measure.aspect, part=measure.part, state=state, text=text, figures=figures)


def _described(figures: Figures, estimate: Estimate, is_a_time: bool) -> str:
    if not is_a_time:
        limit = f"the limit is {figures.before * figures.limit:,.0f}" if figures.limit else "no limit is set"
        return f"{figures.before:,.0f} to {figures.after:,.0f} {figures.unit} ({limit})"
    remarks = []
    if figures.least != figures.most:
        most = "any" if figures.most is None else f"{figures.most:.2f}"
        remarks.append(f"between {figures.least:.2f} and {most}")
    if figures.limit and estimate.quickest > figures.limit >= figures.ratio:
        remarks.append(f"but {estimate.quickest:.2f} for the quickest requests")
    remarks.append(f"the limit is {figures.limit:.2f}" if figures.limit else "no limit is set")
    values = f"{figures.before:,.2f} to {figures.after:,.2f} {figures.unit}"
    return f"{values}, {figures.ratio:.2f} times as long ({'; '.join(remarks)})"
