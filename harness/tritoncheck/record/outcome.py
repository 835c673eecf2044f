"""Sums up a run's results."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tritoncheck.record.conditions import describe_setup
from tritoncheck.record.labels import check_name, check_on_engine
from tritoncheck.record.reading import WORST_FIRST, RecordedRun, severity
from tritoncheck.record.schema import ON_REPOSITORY, STARTED_IN_PART, Result, Verdict
from tritoncheck.record.triage import Part, Rank, rank_in_run, shows_known_bug
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted

RED = (Verdict.FAILED, Verdict.ERROR)
MISBEHAVED = (Verdict.FAILED, Verdict.KNOWN)


@dataclass(frozen=True)
class Outcome:
    headline: str
    green: bool
    counts: dict[Verdict, int]  # worst first, without the zeros
    simulated: int
    unwaived: int  # of the failed, those that show a known bug of the release

    @property
    def tally(self) -> str:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items()) or "no checks"
        simulated = f"{self.simulated:,} simulated" if self.simulated else ""
        return "; ".join(filter(None, [counts, self.new_and_known, simulated]))

    @property
    def new_and_known(self) -> str:
        """Splits the failed into new ones and known bugs. It is empty if all are new."""
        new = self.counts.get(Verdict.FAILED, 0) - self.unwaived
        return f"of the failed, {new:,} new and {self.unwaived:,} known but not waived" if self.unwaived else ""

    def __str__(self) -> str:
        return f"{self.headline}: {self.tally}"


def outcome(recorded: RecordedRun) -> Outcome:
    counts = Counter(result.verdict for result in recorded.results)
    headline, green = _by_its_answer(recorded) or _by_its_results(recorded, counts)
    return Outcome(
        headline,
        green,
        {verdict: counts[verdict] for verdict in WORST_FIRST if counts[verdict]},
        simulated=sum(result.simulated for result in recorded.results),
        unwaived=sum(
            result.verdict is Verdict.FAILED and shows_known_bug(recorded.run, recorded.checks[result.id], result)
            for result in recorded.results
        ),
    )


def _by_its_answer(recorded: RecordedRun) -> tuple[str, bool] | None:
    """A comparison knows more than its checks do: that an output differs, or that production has a bug too."""
    if not (compared := recorded.compared):
        return None
    if compared.answer != "GO":
        return compared.answer, False
    return ("GO", True) if compared.covers_every_run and not recorded.problems else None


def _by_its_results(recorded: RecordedRun, counts: Counter[Verdict]) -> tuple[str, bool]:
    observed = [result for result in recorded.results if result.verdict.observed]
    if counts[Verdict.FAILED]:
        return "Failed", False
    if counts[Verdict.ERROR] or recorded.problems:
        return "Incomplete", False
    if not observed:
        return "Nothing was tested", False
    headline = "No new failures" if counts[Verdict.KNOWN] else "Passed"
    if any(result.simulated for result in observed):
        headline += " on stand-ins" if all(result.simulated for result in observed) else ", partly on stand-ins"
    if all(result.engine == ON_REPOSITORY for result in observed):
        headline += ", for your models and not the corpus"
    if all(result.frontend for result in observed):
        headline += ", through the OpenAI frontend only"
    return headline, True


@dataclass(frozen=True)
class Repeats:
    """Every repetition of one check on one target and engine."""

    results: list[Result]

    @cached_property
    def worst(self) -> Result:
        return min(self.results, key=severity)

    @property
    def name(self) -> str:
        return f"{check_on_engine(self.worst)} on {self.worst.target}"

    @property
    def rate(self) -> str:
        """The failure rate in words, or empty if the check was not repeated. A missed race counts as not failing."""
        tries = sum(result.verdict.observed or result.race_missed for result in self.results)
        if len(self.results) < 2 or not tries:
            return ""
        failures = sum(result.verdict in MISBEHAVED for result in self.results)
        unjudged = len(self.results) - tries
        return f"{failures} of {tries} failed ({failures / tries:.0%})" + (
            f", {unjudged} not judged" if unjudged else ""
        )


def repeats(results: Iterable[Result]) -> list[Repeats]:
    groups = grouped(results, lambda result: (check_name(result), result.target, result.engine))
    return [Repeats(group) for group in groups.values()]


@dataclass(frozen=True)
class Triage:
    """Holds the checks that misbehaved or ended in error, in the order for reading."""

    YOURS_TITLE = "Known bugs that concern your models"

    new: list[Repeats]
    yours: list[Repeats]
    others: list[Repeats]

    @property
    def others_title(self) -> str:
        return "Other known and waived bugs" if self.yours else "Known and waived bugs"


def triage(recorded: RecordedRun) -> Triage:
    def rank_of(group: Repeats) -> Rank:
        return rank_in_run(recorded.run, recorded.checks[group.worst.id], group.worst)

    found = [group for group in repeats(recorded.results) if group.worst.verdict in (*RED, Verdict.KNOWN)]
    found.sort(key=lambda group: (rank_of(group), severity(group.worst)))
    parts = grouped(found, lambda group: rank_of(group).part)
    return Triage(*(parts.get(part, []) for part in Part))


def caveats(recorded: RecordedRun) -> list[str]:
    """Returns the reasons why these results say less about the target than they seem to."""
    run, notes = recorded.run, []
    if simulated := [result for result in recorded.results if result.simulated]:
        stand_ins = ", ".join(dict.fromkeys(name for result in simulated for name in result.stand_ins))
        notes.append(
            f"{len(simulated):,} of {counted(len(recorded.results), 'result')} came from stand-ins"
            + (f" ({stand_ins})" if stand_ins else "")
            + ". Those are marked simulated, and never count for sign-off."
        )
    if run.fault:
        notes.append(f"The fault {run.fault} was injected on purpose.")
    if run.backends:
        notes.append(f"A backend was laid over the target's own: {', '.join(run.backends)}.")
    if settings := describe_setup(run):
        notes.append(f"The servers ran with {settings}.")
    if retried := sum(bool(result.retries) for result in recorded.results):
        notes.append(f"A server's start was retried in {counted(retried, 'check')}.")
    notes += [*run.notes, *caveats_on_models(recorded.results)]
    if run.shard:
        notes.append(f"This is shard {run.shard.index}/{run.shard.count} alone.")
    if not run.finished:
        notes.append("The run did not finish: it was killed, or is still going.")
    return notes


def caveats_on_models(results: Sequence[Result]) -> list[str]:
    measured = [(result.model or "", facts) for result in results if (facts := result.measurements.model)]
    names = dict.fromkeys(name for name, facts in measured if facts.made_up)
    made_up = [f"These models had only made-up samples, which may hide a fault: {', '.join(names)}."] if names else []
    in_part = dict.fromkeys(note for result in results for note in result.notes if note.startswith(STARTED_IN_PART))
    read = dict.fromkeys(facts.samples_read for _, facts in measured if facts.samples_read)
    own = dict.fromkeys(caveat for _, facts in measured for caveat in facts.caveats)
    return [*in_part, *made_up, *read, *own, *retries_in(results)]


def retries_in(results: Sequence[Result]) -> list[str]:
    """Counts the requests that were sent again though they may have reached the model, even in checks that passed."""
    return [
        f"{result.model}, {result.case}: the gateway at {result.target} failed {counted(resent.times, 'time')} in "
        f"{counted(resent.requests, 'request')}, and the request was sent again."
        for result in results
        if (resent := result.measurements.resent)
    ]
