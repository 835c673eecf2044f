"""Sorts the rounds of one model, and pairs production's with the candidate's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import median

from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, Load, Round, SideName
from tritoncheck.support.grouping import grouped

Pairs = Sequence[tuple[float, float]]  # production's value and the candidate's


@dataclass(frozen=True)
class ModelRounds:
    rounds: Sequence[Round]

    def of(self, side: SideName, *loads: Load) -> list[Round]:
        return [each for each in self.rounds if each.side == side and each.load in loads and each.requests]

    def _latest_starts(self, side: SideName, load: Load) -> list[list[Round]]:
        """Returns the rounds of the side's last two starts. Any before those were too short to decide."""
        return list(grouped(self.of(side, load), lambda each: each.start).values())[-2:]

    def pairings(self, load: Load, value: Callable[[Round], float | None]) -> Iterator[Pairs]:
        """Yields the pairs of turns, for each start of production with each start of the candidate."""
        there, here = (
            [
                {each.number: seen for each in start if (seen := value(each))}
                for start in self._latest_starts(side, load)
            ]
            for side in (PRODUCTION, CANDIDATE)
        )
        for before, after in product(there, here):
            if numbers := sorted(before.keys() & after.keys()):
                yield [(before[number], after[number]) for number in numbers]

    def were_apart(self, load: Load) -> bool:
        return any(each.start for each in self.rounds if each.load == load)

    def was_busy(self, load: Load) -> bool:
        """Tells whether other work kept every core of the machine in use."""
        crowding = [each.crowding for each in self.rounds if each.load == load and each.requests]
        return bool(crowding) and median(crowding) >= 1

    def dilution(self, load: Load) -> float:
        """Returns how many times longer production's requests took than they need to, if the machine was busy.

        Waiting for a core adds to both sides alike, and so makes a slowdown look that many times smaller.
        """
        alone = [
            pair for each in self.of(PRODUCTION, "alone") for pair in zip(each.samples, each.microseconds, strict=False)
        ]
        if not (alone and self.was_busy(load)):
            return 1
        by_sample = grouped(alone, lambda pair: pair[0])
        quickest = {sample: min(time for _, time in pairs) for sample, pairs in by_sample.items()}
        return median(time / quickest[sample] for sample, time in alone)

    @property
    def ending(self) -> Round | None:
        """The round that says why the timing ended early, if it did."""
        return next((each for each in reversed(self.rounds) if each.ends_the_timing), None)
