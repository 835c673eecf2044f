"""Sorts the required checks by their results, and says why those that are open are so."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

from tritoncheck.differences.client_view import ASPECT_OF_CASE
from tritoncheck.differences.difference import Difference
from tritoncheck.record.labels import advice_on_gpus
from tritoncheck.record.outcome import RED
from tritoncheck.record.schema import RUNNING_SERVER, Verdict
from tritoncheck.record.sourced import Key, SourcedResult
from tritoncheck.settings.policy import CANNOT_LOAD, Waiver, find_waiver
from tritoncheck.signoff.answer import Gap
from tritoncheck.signoff.inherited import is_broken_on_both, is_inherited
from tritoncheck.signoff.requirements import Requirements
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.signoff.waiver_advice import known_impact
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import first_line


@dataclass
class RequiredChecks:
    """Holds each required check under what became of it."""

    passed: list[Key] = field(default_factory=list)
    never_had: list[Key] = field(default_factory=list)
    waived: dict[Key, Waiver] = field(default_factory=dict)
    failed: list[SourcedResult] = field(default_factory=list)
    open: list[Key] = field(default_factory=list)
    unloadable: list[Key] = field(default_factory=list)  # their engine cannot load, and that is waived
    inherited: list[SourcedResult] = field(default_factory=list)
    broken_on_both: list[SourcedResult] = field(default_factory=list)
    told_by_a_difference: list[SourcedResult] = field(default_factory=list)

    @property
    def tested(self) -> set[Key]:
        return {
            *self.passed,
            *self.waived,
            *(seen.key for seen in (*self.failed, *self.inherited, *self.broken_on_both, *self.told_by_a_difference)),
        }


def sort_checks(
    candidate: TargetResults,
    baseline: TargetResults | None,
    required: Requirements,
    waivers: Sequence[Waiver],
    today: date,
) -> RequiredChecks:
    checks, needed = RequiredChecks(), set(required.keys)

    def waiver_for(seen: SourcedResult) -> Waiver | None:
        return find_waiver(waivers, seen.result, seen.target, today, known_impact(seen, baseline))

    for key in dict.fromkeys([*required.keys, *candidate.observations]):
        found = list(filter(required.cover, candidate.observations.get(key, [])))
        _sort_check(key, found, waiver_for, checks, is_needed=key in needed)
    engines = {key.engine for key in checks.waived if key.engine and key.case == CANNOT_LOAD}
    checks.unloadable = [key for key in checks.open if key.engine in engines]
    checks.open = [key for key in checks.open if key.engine not in engines]
    return checks


def _sort_check(
    key: Key,
    found: Sequence[SourcedResult],
    waiver_for: Callable[[SourcedResult], Waiver | None],
    checks: RequiredChecks,
    *,
    is_needed: bool,
) -> None:
    if unwaived := [seen for seen in found if seen.failed and not waiver_for(seen)]:
        checks.failed += unwaived
    elif used := [waiver for seen in found if seen.counts and (waiver := waiver_for(seen))]:
        checks.waived[key] = used[0]
    elif is_needed or (key.repository and any(seen.result.verdict in RED for seen in found)):
        _list_for(found, checks).append(key)


def _list_for(found: Sequence[SourcedResult], checks: RequiredChecks) -> list[Key]:
    if any(seen.passed for seen in found):
        return checks.passed
    return checks.never_had if any(seen.never_had for seen in found) else checks.open


def leave_to_the_differences(
    checks: RequiredChecks, baseline: TargetResults, differences: Sequence[Difference]
) -> None:
    """Takes out the failures that a difference has judged beside production's, so that one waiver covers both."""
    states = {
        (each.aspect, each.of.renamed_to or each.of.name if each.of.is_a_model else None, each.of.version): each.state
        for each in differences
        if not each.part
    }
    failed, checks.failed = checks.failed, []
    for seen in failed:
        subject = ASPECT_OF_CASE.get(seen.check.case, ""), seen.check.model, seen.check.model_version or ""
        state = states.get(subject) if seen.result.symptom else None
        fails_there = any(other.result.symptom for other in baseline.observations.get(seen.key, []))
        if state in ("worse", "unknown"):
            checks.told_by_a_difference.append(seen)
        else:
            (checks.inherited if state in ("same", "changed") and fails_there else checks.failed).append(seen)


def set_aside_inherited(checks: RequiredChecks, candidate: TargetResults, baseline: TargetResults) -> None:
    """Takes out of the failures those that production has too. A model of the user's that is broken stays a gap."""
    failed, checks.failed = checks.failed, []
    for seen in failed:
        if is_inherited(seen, baseline):
            checks.inherited.append(seen)
        else:
            (checks.broken_on_both if is_broken_on_both(seen, baseline) else checks.failed).append(seen)
    for key in list(checks.open):
        found = candidate.observations.get(key, [])
        if found and all(s.counts and s.result.verdict is Verdict.NOT_RUN and is_inherited(s, baseline) for s in found):
            checks.open.remove(key)
            checks.inherited += found


def gaps_in(checks: RequiredChecks, candidate: TargetResults, required: Requirements) -> Iterator[Gap]:
    yield from _open_gaps(checks.open, candidate)
    for message, alike in grouped(checks.broken_on_both, lambda seen: first_line(seen.result.message)).items():
        why = f"Fails on production too, so it cannot show whether the upgrade does harm. On the candidate: {message}"
        yield Gap(why=why, checks=list(grouped(alike, lambda seen: str(seen.key))), command=alike[0].check.rerun)
    yield from _untested_repositories(candidate, required, checks)
    if required.policy.frontends and not any(key.frontend for key in (*checks.tested, *checks.open)):
        why = "The policy requires the OpenAI frontend, and no required check has gone through it."
        yield Gap(why=why, remedy="Run with --frontend openai, and require a text case or a text model.")


def names_by(keys: Sequence[Key], group_of: Callable[[Key], str]) -> dict[str, list[str]]:
    return {group: list(map(str, alike)) for group, alike in grouped(keys, group_of).items()}


def why_never_had(candidate: TargetResults, key: Key) -> str:
    return next(first_line(seen.result.message) for seen in candidate.observations[key] if seen.never_had)


def _open_gaps(keys: list[Key], candidate: TargetResults) -> Iterator[Gap]:
    reasons = grouped(keys, lambda key: (_why_open(candidate.observations.get(key, [])), key.repository, key.frontend))
    for ((why, remedy), *_), alike in reasons.items():
        yield Gap(why=why, checks=list(map(str, alike)), remedy=remedy, command=candidate.command(alike))


def _why_open(found: list[SourcedResult]) -> tuple[str, str | None]:
    if not found:
        return "Not run.", None
    seen = max(found, key=lambda seen: (seen.counts, seen.run.started))
    message = first_line(seen.result.message)
    hardware = f"Run it on a machine with {seen.check.needs}." if seen.check.needs else None
    if seen.outdated:
        return "The case has been edited since it ran.", None
    if seen.result.verdict is Verdict.ERROR:
        return f"Ended in error: {message}", None
    if not seen.real:
        needy = [model for model, needs_one in seen.run.needs_a_gpu.items() if needs_one and seen.repository]
        return "Ran only on stand-ins (simulated).", advice_on_gpus(needy) or hardware
    if not seen.counts:
        return "Ran only beside an injected fault.", None
    if seen.result.race_missed:
        return "A race known in this release did not fire, which is not a pass.", "Waive it, or try again."
    if seen.result.missing_backend and seen.check.frontend:
        return f"Could not run: {message}", "If you do not use the frontend, take it out of `frontends`."
    if seen.result.missing_backend:
        return f"The target lacks the backend: {message}", "If you do not use it, add the case to `leave_out`."
    return f"Could not run: {message}", hardware


def _untested_repositories(candidate: TargetResults, required: Requirements, checks: RequiredChecks) -> Iterator[Gap]:
    """Yields a gap for each required repository that no check suited, or that has changed since its run."""
    tested = {key.repository for key in checks.tested}
    others = {key.repository for key in candidate.observations if key.repository} - set(required.repositories)
    for repository in (each for each in required.repositories if each not in tested):
        if repository == RUNNING_SERVER:
            yield Gap(why="No check has tested the running server.")
        else:
            remedy = f"These runs used: {', '.join(sorted(others))}." if others else None
            yield Gap(why=f"No check has tested the required repository {repository}.", remedy=remedy)


def no_longer_tested(baseline: TargetResults, required: Requirements, checks: RequiredChecks) -> Iterator[Gap]:
    accounted = checks.tested | {*checks.open, *checks.unloadable}  # the answer tells of those already
    dropped = [
        str(key)
        for key, found in baseline.observations.items()
        if key not in accounted and key.repository in (None, *required.repositories)
        if any(seen.passed and required.cover(seen) for seen in found)
    ]
    if dropped:
        remedy = "If it was dropped on purpose, say so with `leave_out` or `engines`."
        yield Gap(why="Passed in the baseline, and is no longer tested.", checks=dropped, remedy=remedy)
