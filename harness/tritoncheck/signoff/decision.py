"""Folds the checks' results and the differences into GO, NO-GO or INCOMPLETE."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from tritoncheck.differences.difference import Compared, Difference
from tritoncheck.differences.leaks import holdings_in
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.conditions import describe_setup
from tritoncheck.record.reading import severity
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION
from tritoncheck.record.sourced import Key
from tritoncheck.settings.policy import Policy, Waiver
from tritoncheck.signoff import running_servers
from tritoncheck.signoff.answer import Baseline, Gap, GoOrNot, ModelRow, SignOff
from tritoncheck.signoff.failures import failures, waived
from tritoncheck.signoff.notes import notes
from tritoncheck.signoff.offered_lines import keep_one_line_for_each_model
from tritoncheck.signoff.required_checks import (
    RequiredChecks,
    gaps_in,
    leave_to_the_differences,
    names_by,
    no_longer_tested,
    set_aside_inherited,
    sort_checks,
    why_never_had,
)
from tritoncheck.signoff.requirements import Requirements, left_out, requirements
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.signoff.trail import trail_of
from tritoncheck.signoff.upgrade import Upgrade, unapplied_limits
from tritoncheck.signoff.waiver_advice import review, to_paste
from tritoncheck.support.grouping import grouped


def decide(
    candidate: TargetResults,
    upgrade: Upgrade | None,
    policy: Policy,
    waivers: Sequence[Waiver],
    policy_file: Path | None,
    now: datetime,
    *,
    allow_inherited: bool = False,
) -> SignOff:
    today, baseline, required = now.date(), upgrade.baseline if upgrade else None, requirements(policy, candidate)
    checks = sort_checks(candidate, baseline, required, waivers, today)
    differences = upgrade.differences(required, waivers, candidate.target, today) if upgrade else []
    if baseline and allow_inherited:
        leave_to_the_differences(checks, baseline, differences)
        set_aside_inherited(checks, candidate, baseline)
    gaps = [*candidate.gaps, *required.gaps, *gaps_in(checks, candidate, required)]
    gaps += _gaps_beside(baseline, candidate, required, checks, differences)
    if not (gaps or checks.tested):
        gaps.append(Gap(why="Nothing was tested: every required check is for a feature that the target never had."))
    missed_races = [seen for key in checks.open for seen in candidate.observations.get(key, []) if seen.counts]
    answer = SignOff(
        answer=_decision(checks, differences, gaps),
        decided=now,
        target=candidate.target,
        settings=_settings_of(candidate),
        on_the_cpu=_left_to_the_cpu(candidate),
        open=len(checks.open) + sum(len(gap.checks) for gap in required.gaps),
        passed=list(map(str, checks.passed)),
        never_had=list(map(str, checks.never_had)),
        never_had_because=names_by(checks.never_had, partial(why_never_had, candidate)),
        waived=waived(checks.waived, candidate),
        untested_engines=names_by(checks.unloadable, lambda key: str(key.engine)),
        failures=failures(checks.failed, candidate, baseline),
        inherited=failures(checks.inherited, candidate, baseline, accepted=True),
        models=list(_model_rows(candidate, upgrade, required)),
        differences=[each for each in differences if each.state != "not_compared"],
        not_compared=[each for each in differences if each.state == "not_compared"],
        gaps=gaps,
        left_out=left_out(policy, candidate),
        notes=[*review(waivers, candidate, baseline, differences, today), *notes(candidate, baseline, required)],
        baseline=_baseline(upgrade, candidate) if upgrade else None,
        waivers_to_paste=to_paste(checks.failed + missed_races, differences, baseline, candidate.target, today),
        policy_file=str(policy_file) if policy_file else None,
        policy=policy,
        waivers=list(waivers),
        records=candidate.records,
    )
    keep_one_line_for_each_model(answer)
    return answer


def _decision(checks: RequiredChecks, differences: Sequence[Difference], gaps: Sequence[Gap]) -> GoOrNot:
    states = {each.state for each in differences if not each.waived}
    if checks.failed or "worse" in states:
        return "NO-GO"
    return "INCOMPLETE" if gaps or "unknown" in states else "GO"


def _gaps_beside(
    baseline: TargetResults | None,
    candidate: TargetResults,
    required: Requirements,
    checks: RequiredChecks,
    differences: Sequence[Difference],
) -> Iterator[Gap]:
    limits = required.policy.limits
    if not baseline:
        if limits:
            why = f"The policy's limits could not be applied: {', '.join(limits)}."
            yield Gap(why=why, remedy="Give a run of the release in production with --baseline.")
        return
    yield from (*baseline.gaps, *unapplied_limits(limits, differences))
    if not running_servers.is_spared_the_baselines_checks(baseline, candidate):
        yield from no_longer_tested(baseline, required, checks)
    yield from running_servers.gaps_with_an_address(baseline, candidate, differences)


def _settings_of(candidate: TargetResults) -> list[str]:
    backends = [f"the backend {name} from {path}" for run in candidate.runs for name, path in run.backends.items()]
    return list(dict.fromkeys([*filter(None, map(describe_setup, candidate.runs)), *backends]))


def _left_to_the_cpu(candidate: TargetResults) -> list[str]:
    runs = [run for run in candidate.runs if not (run.gpus or any(run.needs_a_gpu.values()))]
    return list(dict.fromkeys(model for run in runs for model in run.needs_a_gpu))


def _baseline(upgrade: Upgrade, candidate: TargetResults) -> Baseline:
    (passing, failing), (passed_there, failed_there) = map(_passing_and_failing, (candidate, upgrade.baseline))
    return Baseline(
        target=upgrade.baseline.target,
        records=upgrade.baseline.records,
        what_differs=upgrade.what_differs,
        newly_failing=sorted(map(str, failing & passed_there)),
        fixed=sorted(map(str, passing & failed_there)),
        command=upgrade.command,
    )


def _passing_and_failing(side: TargetResults) -> tuple[set[Key], set[Key]]:
    failing = {seen.key for seen in side.results if seen.failed}
    return {seen.key for seen in side.results if seen.passed} - failing, failing


def _model_rows(candidate: TargetResults, upgrade: Upgrade | None, required: Requirements) -> Iterator[ModelRow]:
    pairs = grouped(upgrade.sides.pairing.pairs if upgrade else [], lambda pair: id(pair.candidate))
    for model in candidate.models:
        results = sorted(filter(required.cover, model.results), key=lambda seen: severity(seen.result), reverse=True)
        if not (results and model.is_asked):
            continue
        row = ModelRow(
            of=Compared(name=model.name, version=model.version, frontend=model.frontend, repository=model.repository),
            made_up=any(facts.made_up for seen in results if (facts := seen.result.measurements.model)),
            checks={seen.check.case: seen.result.verdict for seen in results},
            holdings=holdings_in(results),
            trails=[trail_of(CANDIDATE, model)],
        )
        yield from [_beside_production(row, pair) for pair in pairs.get(id(model), [])] or [row]


def _beside_production(row: ModelRow, pair: Pair) -> ModelRow:
    before, trails = holdings_in(pair.production.results), [trail_of(PRODUCTION, pair.production), *row.trails]
    return row.model_copy(update={"of": pair.compared, "holdings_before": before, "trails": trails})
