"""Follows each check's verdicts from night to night."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path
from sys import intern
from typing import NamedTuple

from tritoncheck.record.labels import check_on_engine
from tritoncheck.record.outcome import MISBEHAVED
from tritoncheck.record.reading import WORST_FIRST, RecordedRun
from tritoncheck.record.schema import Verdict
from tritoncheck.reporting.merge import Stub
from tritoncheck.support.grouping import grouped


class Mark(NamedTuple):
    """A mark is the part of a result that the history keeps."""

    check: str
    target: str  # empty for an embedded release, which is part of `check` and always has its own history
    verdict: Verdict
    simulated: bool


def marks(recorded: RecordedRun) -> list[Mark]:
    repository = f" in {recorded.run.model_repository}" if recorded.run.model_repository else ""
    releases = {target.name for target in recorded.run.targets if target.kind == "embedded"}
    found = []
    for result in recorded.results:
        check, target = check_on_engine(result) + repository, result.target
        if target in releases:
            check, target = f"{check} on {target}", ""
        found.append(Mark(intern(check), intern(target), result.verdict, result.simulated))
    return found


@dataclass(frozen=True)
class Night:
    place: int
    started: datetime
    folder: Path
    tested: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.started:%Y-%m-%d} ({self.folder.name})"


class Point(NamedTuple):
    """One check on one night."""

    night: Night
    verdict: Verdict  # the worst
    simulated: bool
    mixed: bool  # it both passed and failed

    @property
    def failed(self) -> bool:
        return self.verdict in MISBEHAVED


@dataclass
class Trend:
    name: str
    points: list[Point]

    @cached_property
    def judged(self) -> list[Point]:
        """The nights that observed the behaviour. Simulated nights count only if the check has no real one."""
        observed = [point for point in self.points if point.verdict.observed]
        return [point for point in observed if not point.simulated] or observed

    @cached_property
    def streaks(self) -> list[list[Point]]:
        return [list(streak) for _, streak in groupby(self.judged, lambda point: point.failed)]

    @property
    def simulated(self) -> bool:
        return any(point.simulated for point in self.judged)

    @property
    def failures(self) -> int:
        return sum(point.failed for point in self.judged)

    @property
    def first_failure(self) -> Night | None:
        return next((point.night for point in self.judged if point.failed), None)

    @property
    def failing(self) -> bool:
        return bool(self.judged) and self.judged[-1].failed

    @cached_property
    def flaky(self) -> bool:
        """Tells whether the check is flaky, as opposed to broken and then fixed.

        It is if it passed and failed in one night, or changed and changed back after one night or on the same image.
        """
        turns = zip(self.streaks, self.streaks[1:], self.streaks[2:], strict=False)
        return any(point.mixed for point in self.judged) or any(
            len(streak) == 1 or before[-1].night.tested == after[0].night.tested for before, streak, after in turns
        )

    @property
    def status(self) -> str:
        if not self.judged:
            return "never tested"
        if self.flaky:
            return "flaky"
        since = self.streaks[-1][0].night
        if self.failing:
            return f"failing since {since}"
        return f"fixed on {since}" if self.failures else "passing"


@dataclass
class History:
    nights: list[Night]
    trends: list[Trend]  # the ones that need attention first


def history(groups: Sequence[Sequence[Stub]], marks_in: Mapping[Path, list[Mark]]) -> History:
    nights = [Night(place, group[0].started, group[0].folder, group[0].tested) for place, group in enumerate(groups)]
    nightly = [[mark for stub in group for mark in marks_in[stub.folder]] for group in groups]
    # A nightly image often has a new tag each night, so its name is ignored unless targets ran side by side.
    several_targets = _side_by_side(nightly)
    points = defaultdict(list)
    for night, found in zip(nights, nightly, strict=True):
        by_check = grouped(found, lambda mark: (mark.check, mark.target if several_targets else ""))
        for (check, target), repeats in by_check.items():
            points[f"{check} on {target}" if target else check].append(_point(night, repeats))
    trends = [Trend(name, found) for name, found in points.items()]
    trends.sort(key=lambda trend: (not trend.failing, not trend.flaky, not trend.failures, trend.name))
    return History(nights, trends)


def _side_by_side(nightly: list[list[Mark]]) -> bool:
    """Tells whether a night had several targets, or the nights left a target and came back to it."""
    names = [frozenset(mark.target for mark in found if mark.target) for found in nightly]
    stretches = [name for name, _ in groupby(filter(None, names))]
    return any(len(name) > 1 for name in stretches) or len(set(stretches)) < len(stretches)


def _point(night: Night, repeats: list[Mark]) -> Point:
    verdicts = {mark.verdict for mark in repeats}
    worst = min(repeats, key=lambda mark: (mark.verdict not in MISBEHAVED, WORST_FIRST.index(mark.verdict)))
    return Point(night, worst.verdict, worst.simulated, worst.verdict in MISBEHAVED and Verdict.PASSED in verdicts)
