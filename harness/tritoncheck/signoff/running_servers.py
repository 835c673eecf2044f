"""Holds all that a sign-off does otherwise when a side is a running server, which is spared most checks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.record.comparisons import Evidence
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.schema import RUNNING_SERVER, Check
from tritoncheck.settings.file import Settings
from tritoncheck.settings.policy import Policy
from tritoncheck.signoff.answer import Gap
from tritoncheck.signoff.repositories import RequiredRepositories
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest


class _ServedModels(RequiredRepositories):
    """Stands for what a running server has, which is no folder and has no digest."""

    @property
    def elsewhere(self) -> list[str]:
        return []

    def _names(self, path: str, digest: str | None, in_baseline: bool) -> list[str]:
        return [path]


def required_repositories(policy: Policy, policy_folder: Path) -> RequiredRepositories:
    if policy.repositories == [RUNNING_SERVER]:
        return _ServedModels({RUNNING_SERVER: None})
    return RequiredRepositories.of(policy, policy_folder)


def policy_within_reach(policy: Policy, evidence: Evidence) -> Policy:
    """Returns the policy as far as the sides can meet it."""
    if not _are_attached(evidence.candidate):
        return policy.model_copy(update={"limits": {}}) if _are_attached(evidence.production) else policy
    if not evidence.production:
        raise BadInput("A run of a running server signs off no image. It can only be compared with a --baseline.")
    frontends = {check.frontend for each in evidence.candidate for check in each.run.checks if check.frontend}
    return Policy(require=[], leave_out=policy.leave_out, repositories=[RUNNING_SERVER], frontends=list(frontends))


def checks_within_reach(expected: Sequence[Check], runs: Sequence[RecordedRun]) -> Sequence[Check]:
    return [] if _are_attached(runs) else expected


def settings_that_apply(settings: Settings, runs: Sequence[RecordedRun]) -> Settings:
    return settings.for_running_servers() if _are_attached(runs) else settings


def is_spared_the_baselines_checks(baseline: TargetResults, candidate: TargetResults) -> bool:
    return candidate.is_running and not baseline.is_running


def gaps_with_an_address(
    baseline: TargetResults, candidate: TargetResults, differences: Sequence[Difference]
) -> Iterator[Gap]:
    """An output that the user has set to "ignore" is no gap. The headline names a model that has no other."""
    has_answers = any(each.state != "not_compared" or each.part for each in differences if each.aspect == ANSWERS)
    if (baseline.is_running or candidate.is_running) and not has_answers:
        why = "No model's answers were compared, and running servers are held to nothing else."
        if candidate.target.problem:  # another gap tells of it
            yield Gap(why=why)
        else:
            advice = "Give samples under [requests], and keep model_answers out of `leave_out`."
            yield Gap(why=why, remedy=baseline.target.problem or advice)


def require_a_model_for_all_samples(baseline: TargetResults, candidate: TargetResults) -> None:
    """Samples may be for a model that only one side has. Before its run, a running server's models are not known."""
    sides = (baseline, candidate)
    absent = [{name for run in side.runs for name in run.absent_models} for side in sides if side.is_running]
    models = {model.name for side in sides for model in side.models}
    if unknown := set.intersection(*absent or [set()]) - models:
        problem = f"[requests]: neither side shows a model '{min(unknown)}', so its samples were not sent."
        raise BadInput(f"{problem} {nearest(min(unknown), sorted(models))}")


def _are_attached(runs: Sequence[RecordedRun]) -> bool:
    attached = {recorded.run.is_attached for recorded in runs}
    if len(attached) > 1:
        raise BadInput("A run of a running server signs off no image, so it cannot be combined with runs of one.")
    return True in attached
