"""Signs off what was recorded, by today's `tritoncheck.toml`."""

from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

from tritoncheck.record import format_1
from tritoncheck.record.comparisons import Evidence, Terms
from tritoncheck.record.conditions import Wanted
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SideName
from tritoncheck.record.schema import Check
from tritoncheck.settings.file import Settings, find_settings_file, project_folder
from tritoncheck.settings.policy import Policy
from tritoncheck.settings.recorded import sides_in_the_file, wanted_by
from tritoncheck.signoff import running_servers
from tritoncheck.signoff.answer import Gap, SignOff
from tritoncheck.signoff.decision import decide
from tritoncheck.signoff.fit import earlier_failures
from tritoncheck.signoff.target_results import gather
from tritoncheck.signoff.upgrade import Upgrade
from tritoncheck.support import progress
from tritoncheck.support.errors import BadInput


@progress.step("judging")
def sign_off(
    evidence: Evidence,
    settings: Settings,
    expected: Sequence[Check],
    *,
    target: str | None = None,
    allow_inherited: bool = False,
) -> SignOff:
    format_1.turn_timed_checks_into_rounds(evidence)
    terms = evidence.terms
    policy = running_servers.policy_within_reach(_as_commanded(settings.signoff, terms or Terms()), evidence)
    repositories = running_servers.required_repositories(policy, project_folder(Path.cwd()))
    today, is_a_side = _today(settings, CANDIDATE, evidence.candidate, terms), terms is not None
    expected = running_servers.checks_within_reach(expected, evidence.candidate)
    candidate = gather(evidence.candidate, target, repositories, today, expected=expected, is_a_side=is_a_side)
    upgrade = None
    if evidence.production:
        # A baseline from another night may well have had other settings.
        then = _today(settings, PRODUCTION, evidence.production, terms) if terms else None
        baseline = gather(evidence.production, None, repositories, then, in_baseline=True, is_a_side=is_a_side)
        if shared := {run.id for run in baseline.runs} & {run.id for run in candidate.runs}:
            raise BadInput(f"The run {min(shared)} is also the baseline, so it would be compared with itself.")
        upgrade = Upgrade.between(baseline, candidate, evidence, settings)
    policy_file, now = find_settings_file(Path.cwd()), datetime.now(timezone.utc)
    may_inherit = allow_inherited or is_a_side
    if terms and (changed := _changed_sides(terms, settings)):
        why = f"Since this comparison, tritoncheck.toml has changed what is compared: {', '.join(changed)}."
        candidate.gaps.append(Gap(why=why, remedy="Compare again.", command=evidence.command))
    answer = decide(candidate, upgrade, policy, settings.waivers, policy_file, now, allow_inherited=may_inherit)
    answer.notes += earlier_failures(evidence.candidate, candidate.target)
    return answer


def _changed_sides(terms: Terms, settings: Settings) -> list[str]:
    """A file that has only a policy says nothing of the sides. Neither does a comparison of format 1."""
    today = sides_in_the_file(settings, project_folder(Path.cwd())) if terms.in_the_file is not None else {}
    return sorted(key for key, value in today.items() if value != (terms.in_the_file or {}).get(key))


def _as_commanded(policy: Policy, terms: Terms) -> Policy:
    """Returns the policy as the comparison's command narrowed it."""
    changes: dict[str, object] = {}
    if terms.repositories:
        changes |= {"require": [], "engines": [], "repositories": terms.repositories}
    if terms.frontends is not None:
        changes["frontends"] = terms.frontends
    return policy.model_copy(update=changes)


def _today(settings: Settings, side: SideName, runs: Sequence[RecordedRun], terms: Terms | None) -> Wanted:
    if terms and terms.samples:
        settings = settings.with_samples(Path(terms.samples))
    if terms or any(recorded.run.side for recorded in runs):
        settings = settings.for_side(runs[0].run.side or side)
    if terms and terms.model:
        settings = settings.model_copy(update={"model": terms.model})
    return wanted_by(running_servers.settings_that_apply(settings, runs))
