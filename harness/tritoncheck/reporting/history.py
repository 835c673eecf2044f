"""Follows each check's verdicts from night to night."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from sys import intern
from typing import NamedTuple

from tritoncheck.differences.difference import Difference, gravest
from tritoncheck.record.labels import check_on_engine
from tritoncheck.record.outcome import MISBEHAVED
from tritoncheck.record.reading import WORST_FIRST, RecordedRun
from tritoncheck.record.schema import Verdict
from tritoncheck.record.triage import MOST_UNFOLDED, Part, Rank, rank_in_run
from tritoncheck.reporting.comparison_history import ComparedNight, MeasureTrend, compared_nights, measure_trends
from tritoncheck.reporting.merge import NIGHT, RunOutline
from tritoncheck.reporting.saved_answers import SavedAnswer
from tritoncheck.support.grouping import grouped


class KeptResult(NamedTuple):
    """The part of a result that the history keeps."""

    check: str
    target: str  # empty for an embedded release, which is part of `check` and always has its own history
    verdict: Verdict
    simulated: bool
    rank: Rank

    def name(self, *, with_target: bool) -> str:
        return f"{self.check} on {self.target}" if with_target and self.target else self.check


Job = Sequence[RunOutline]  # a whole run, or the shards of one


def marks(recorded: RecordedRun) -> list[KeptResult]:
    repository = f" in {recorded.run.model_repository}" if recorded.run.model_repository else ""
    releases = {target.name for target in recorded.run.targets if target.kind == "embedded"}
    found = []
    ranks: dict[Rank, Rank] = {}  # so that months of marks share a few
    for result in recorded.results:
        check, target = check_on_engine(result) + repository, result.target
        if target in releases:
            check, target = f"{check} on {target}", ""
        rank = rank_in_run(recorded.run, recorded.checks[result.id], result)
        found.append(
            KeptResult(intern(check), intern(target), result.verdict, result.simulated, ranks.setdefault(rank, rank))
        )
    return found


def marks_of_differences(saved: SavedAnswer) -> list[KeptResult]:
    """Returns a mark for each aspect of each model. Its parts come and go, so they could not be followed."""
    of_models = (each for each in saved.differences if each.of.is_a_model)
    by_aspect = grouped(of_models, lambda each: f"{each.aspect}[{each.of.label}]")
    return [_mark_of(intern(name), gravest(alike)) for name, alike in by_aspect.items()]


def _mark_of(name: str, difference: Difference) -> KeptResult:
    if difference.waived:
        return KeptResult(name, "", Verdict.KNOWN, False, Rank(Part.YOURS, is_error=False, mildness=-1))
    verdict = {"worse": Verdict.FAILED, "unknown": Verdict.ERROR}.get(difference.state, Verdict.PASSED)
    return KeptResult(name, "", verdict, False, Rank(Part.NEW, is_error=False, mildness=-1))


@dataclass(frozen=True)
class NightlyRun:
    """One run, or one set of shards, in its night. The runs of a night share `place` and `started`."""

    place: int
    started: datetime
    folder: Path
    tested: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.started:%Y-%m-%d} ({self.folder.name})"


class NightlyVerdict(NamedTuple):
    """One check on one night."""

    night: NightlyRun
    verdict: Verdict  # the worst
    simulated: bool
    mixed: bool  # it both passed and failed, on the same image
    rank: Rank

    @property
    def failed(self) -> bool:
        return self.verdict in MISBEHAVED


@dataclass
class Trend:
    name: str
    points: list[NightlyVerdict]
    newest: int  # the place of the history's last night

    @cached_property
    def judged(self) -> list[NightlyVerdict]:
        """The nights that observed the behaviour. Simulated nights count only if the check has no real one."""
        observed = [point for point in self.points if point.verdict.observed]
        return [point for point in observed if not point.simulated] or observed

    @cached_property
    def streaks(self) -> list[list[NightlyVerdict]]:
        return [list(streak) for _, streak in groupby(self.judged, lambda point: point.failed)]

    @property
    def simulated(self) -> bool:
        return any(point.simulated for point in self.judged)

    @property
    def failures(self) -> int:
        return sum(point.failed for point in self.judged)

    @property
    def first_failure(self) -> NightlyRun | None:
        return next((point.night for point in self.judged if point.failed), None)

    @property
    def failing(self) -> bool:
        return bool(self.judged) and self.judged[-1].failed

    @property
    def since(self) -> NightlyRun:
        """The night from which the check has been failing, or passing."""
        return self.streaks[-1][0].night

    @property
    def newly_failing(self) -> bool:
        return self.failing and self.since.place == self.newest and self.part is Part.NEW

    @property
    def part(self) -> Part:
        """Where a failing check is read. A known bug is new for the night on which it breaks a check that passed."""
        just_broke = len(self.streaks) > 1 and self.since.place == self.newest
        return Part.NEW if just_broke else self.judged[-1].rank.part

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
        if self.newly_failing:
            return "newly failing (flaky)" if self.flaky else "newly failing"
        if self.flaky:
            return "flaky"
        if self.failing:
            return f"failing since {self.since}"
        return f"fixed on {self.since}" if self.failures else "passing"


@dataclass
class History:
    nights: list[NightlyRun]
    trends: list[Trend]  # of the checks that some night tested, with those that need attention first
    compared: list[ComparedNight]
    measures: list[MeasureTrend]

    @property
    def newly_failing(self) -> list[Trend]:
        return [trend for trend in self.trends if trend.newly_failing]

    @cached_property
    def folded(self) -> list[Trend]:
        """The checks that fail on known bugs which do not concern the user's models, if there are many."""
        others = [trend for trend in self.trends if trend.failing and trend.part is Part.OTHER]
        return others if len(others) > MOST_UNFOLDED else []

    @property
    def unfolded(self) -> list[Trend]:
        names = {trend.name for trend in self.folded}
        return [trend for trend in self.trends if trend.name not in names]


def by_night(jobs: Sequence[Job]) -> list[list[Job]]:
    """Groups jobs into nights, counting back from the newest. The oldest comes first."""
    nights: list[list[Job]] = []
    for job in reversed(jobs):
        if nights and nights[-1][0][0].started - job[0].started < NIGHT:
            nights[-1].append(job)
        else:
            nights.append([job])
    return [night[::-1] for night in reversed(nights)]


def history(
    jobs: Sequence[Job], marks_in: Mapping[Path, list[KeptResult]], answers: Mapping[Path, SavedAnswer | None]
) -> History:
    def marks_of(job: Job) -> list[KeptResult]:
        return [mark for outline in job for mark in marks_in[outline.folder]]

    # A nightly image often has a new tag each night, so its name is ignored unless targets ran side by side.
    several_targets = _side_by_side(list(map(marks_of, jobs)))
    nights, points, nightly_answers = [], defaultdict(list), []
    for place, its_jobs in enumerate(by_night(jobs)):
        runs = [NightlyRun(place, its_jobs[0][0].started, job[0].folder, job[0].tested) for job in its_jobs]
        nights.append(runs[0])
        nightly_answers.append([answers[outline.folder] for outline in chain(*its_jobs)])
        tries = [(run, mark) for run, job in zip(runs, its_jobs, strict=True) for mark in marks_of(job)]
        for name, alike in grouped(tries, lambda pair: pair[1].name(with_target=several_targets)).items():
            points[name].append(_point(alike))
    trends = [Trend(name, found, len(nights) - 1) for name, found in points.items()]
    compared = compared_nights([night.started for night in nights], nightly_answers)
    judged = sorted((trend for trend in trends if trend.judged), key=_urgency)
    return History(nights, judged, list(compared), measure_trends(nightly_answers))


def _urgency(trend: Trend) -> tuple[tuple[int, ...], bool, bool, str]:
    """Puts failing checks first, with the latest to break atop each part. Then come the flaky, fixed and passing."""
    broke = (trend.part, -trend.since.place, trend.judged[-1].rank.mildness) if trend.failing else (len(Part),)
    return broke, trend.flaky == trend.failing, not trend.failures, trend.name


def _side_by_side(by_job: list[list[KeptResult]]) -> bool:
    """Tells whether a job had several targets, or the jobs left a target and came back to it."""
    names = [frozenset(mark.target for mark in found if mark.target) for found in by_job]
    stretches = [name for name, _ in groupby(filter(None, names))]
    return any(len(name) > 1 for name in stretches) or len(set(stretches)) < len(stretches)


def _point(tries: list[tuple[NightlyRun, KeptResult]]) -> NightlyVerdict:
    """Sums up a check's night. A try that observed the behaviour beats one that did not, and a real one a simulated."""
    observed = [(run, mark) for run, mark in tries if mark.verdict.observed]
    counted = [(run, mark) for run, mark in observed if not mark.simulated] or observed or tries
    night, worst = min(
        counted, key=lambda pair: (pair[1].verdict not in MISBEHAVED, WORST_FIRST.index(pair[1].verdict), pair[1].rank)
    )
    failed_on = {run.tested for run, mark in counted if mark.verdict in MISBEHAVED}
    mixed = any(mark.verdict is Verdict.PASSED and run.tested in failed_on for run, mark in counted)
    return NightlyVerdict(night, worst.verdict, worst.simulated, mixed, worst.rank)
