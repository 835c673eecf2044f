"""Works out what the policy asks of this target, and what it leaves out."""

from collections.abc import Iterator
from dataclasses import dataclass

from tritoncheck.record.case_traits import IMPACTS
from tritoncheck.record.labels import check_name
from tritoncheck.record.schema import Check
from tritoncheck.record.sourced import Key, SourcedResult
from tritoncheck.settings.policy import TIMING, TRAITS, Policy, names_of, traits_of
from tritoncheck.signoff.answer import Gap
from tritoncheck.signoff.target_results import TargetResults, Traits
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import nearest


@dataclass(frozen=True)
class Requirements:
    policy: Policy
    repositories: list[str]  # as runs record them
    keys: list[Key]
    gaps: list[Gap]  # what no run of this target could show
    traits: Traits

    def cover(self, observation: SourcedResult) -> bool:
        """Tells whether a result is of a required check. That holds on any repository, named by the policy or not."""
        if observation.key.repository and observation.check.any_model:
            return self.policy.requires_of_repositories(observation.check)
        check, result = observation.check, observation.result
        # A case's impact is that of its own bug. Any other failure may have any impact.
        is_another_failure = observation.failed and not (result.symptom or result.unexpected_pass)
        as_if = [check.model_copy(update={"impact": each}) for each in IMPACTS] if is_another_failure else []
        is_required = _is_required(check, self.policy, self.traits) or any(
            self.policy.requires(each, traits_of(each)) for each in as_if
        )
        return is_required and self.policy.uses(observation.key.engine)


def requirements(policy: Policy, candidate: TargetResults) -> Requirements:
    required = grouped(
        (check for check in candidate.corpus if _is_required(check, policy, candidate.traits)), check_name
    )
    gaps = _unknown_names(policy, candidate)
    if not (required or gaps or policy.repositories):
        raise BadInput("The policy requires no check at all. Name some in `require`, or fewer in `leave_out`.")

    engines = [engine for engine in candidate.engines if policy.uses(engine)]
    need_engine = [name for name, checks in required.items() if any(check.uses_engine for check in checks)]
    gaps += _missing_engines(policy, candidate, need_engine)
    keys = [Key.of(checks[0]) for name, checks in required.items() if name not in need_engine]
    keys += [Key.of(required[name][0], engine) for name in need_engine for engine in engines]
    repositories = list(candidate.repositories.digests)
    for repository in repositories:
        suitable = [*candidate.for_repositories, *candidate.for_models.get(repository, [])]
        keys += dict.fromkeys(
            Key.of(check, None, repository) for check in filter(policy.requires_of_repositories, suitable)
        )
    return Requirements(policy, repositories, keys, gaps, candidate.traits)


def _missing_engines(policy: Policy, candidate: TargetResults, need_one: list[str]) -> Iterator[Gap]:
    for engine in (engine for engine in policy.engines if engine not in candidate.engines):
        why = f"The policy names the engine {engine}, and the target has no such real engine."
        yield Gap(why=why, remedy=f"Its real engines: {', '.join(candidate.engines) or 'none'}.")
    if need_one and not any(map(policy.uses, candidate.engines)):
        yield Gap(
            why="The target has no real engine for the required LLM cases; simulated results do not count.",
            checks=need_one,
            remedy="Test a vLLM or TensorRT-LLM image, or leave their cases out with `require` or `leave_out`. "
            "Your repositories are still held to a case that is left out.",
        )


def left_out(policy: Policy, candidate: TargetResults) -> list[str]:
    names = ["the corpus"] if policy.require == [] else []
    corpus = [] if names else filter(policy.reaches, candidate.corpus)
    for case, checks in grouped(corpus, lambda check: check.case).items():
        dropped = [check for check in checks if not _is_required(check, policy, candidate.traits)]
        names += [case] if len(dropped) == len(checks) else grouped(dropped, check_name)
    if policy.repositories:
        reached = filter(policy.reaches, candidate.for_any_repository)
        excused = [check for check in reached if not policy.requires_of_repositories(check)]
        names += [f"{name} on repositories" for name in grouped(excused, check_name)]
    if any(not policy.reaches(seen.check) for seen in candidate.results):
        names.append("the OpenAI frontend")
    return sorted(names) + [f"the engine {engine}" for engine in candidate.engines if not policy.uses(engine)]


def idle_leave_outs(policy: Policy, candidate: TargetResults) -> list[str]:
    known = candidate.names
    return [
        f"leave_out names {name}, which is no check of these runs. {_hint(name, known)}"
        for name in policy.leave_out
        if name not in known and name not in TRAITS and not name.startswith(TIMING)
    ]


def _is_required(check: Check, policy: Policy, traits: Traits) -> bool:
    """Goes by all that is declared of the case, since a failure may be in a record from before it had its traits."""
    return any(policy.requires(check, each) for each in traits.get(check.case, [traits_of(check)]))


def _hint(name: str, known: list[str]) -> str:
    if name in TRAITS:
        return "No case of these runs declares it."
    return next((f"Did you mean '{trait}'?" for trait in TRAITS if trait.endswith(f":{name}")), nearest(name, known))


def _unknown_names(policy: Policy, candidate: TargetResults) -> list[Gap]:
    checks = candidate.corpus + (candidate.for_any_repository if policy.repositories else [])
    known = sorted({name for check in checks for name in names_of(check)})
    traits = {trait for check in candidate.corpus for each in candidate.traits.get(check.case, []) for trait in each}
    return [
        Gap(why=f"The policy requires {name}, and no run has such a check.", remedy=_hint(name, known))
        for name in policy.require or []
        if name not in known and name not in traits
    ]
