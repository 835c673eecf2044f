"""Follows the comparisons from night to night: their answers, and whatever they measured."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from tritoncheck.differences.difference import Difference, gravest
from tritoncheck.record.reading import NightsAnswer
from tritoncheck.reporting.saved_answers import SavedAnswer, of_a_night
from tritoncheck.support.grouping import grouped


class ComparedNight(NamedTuple):
    place: int
    started: datetime
    answer: NightsAnswer

    @property
    def why(self) -> str:
        first, *more = self.answer.reasons or [""]
        return f"{first} And {len(more):,} more." if more else first


@dataclass(frozen=True)
class MeasureTrend:
    """One measure of one model or check, on the nights that have its figures."""

    name: str
    nights: Mapping[int, Difference]  # by the night's place

    @property
    def newest(self) -> Difference:
        return self.nights[max(self.nights)]

    @property
    def unit(self) -> str:
        return self.newest.figures.unit if self.newest.figures else ""

    @property
    def values(self) -> list[tuple[int, float, float]]:
        """Each night's place, with production's value and the candidate's."""
        figures = ((place, each.figures) for place, each in self.nights.items())
        return [(place, each.before, each.after) for place, each in figures if each and each.unit == self.unit]


RunsAnswers = Sequence[SavedAnswer | None]  # to each run of one night


def compared_nights(starts: Sequence[datetime], nights: Sequence[RunsAnswers]) -> Iterator[ComparedNight]:
    for place, (started, answers) in enumerate(zip(starts, nights, strict=True)):
        if answer := of_a_night(answers):
            yield ComparedNight(place, started, answer)


def measure_trends(nights: Sequence[RunsAnswers]) -> list[MeasureTrend]:
    """Returns those that the latest comparison measured, with the user's models first."""
    by_name: dict[str, dict[int, Difference]] = {}
    for place, answers in enumerate(nights):
        measured = (each for saved in answers if saved for each in saved.differences if each.figures)
        for name, alike in grouped(measured, lambda each: each.name).items():
            by_name.setdefault(name, {})[place] = gravest(alike)
    latest = max((place for nights in by_name.values() for place in nights), default=0)
    trends = [MeasureTrend(name, nights) for name, nights in by_name.items() if latest in nights]
    return sorted(trends, key=lambda trend: not trend.newest.of.is_a_model)
