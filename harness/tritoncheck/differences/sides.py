"""The one step that compares: it takes what was recorded of both sides, and returns every difference."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from tritoncheck.differences import client_view
from tritoncheck.differences.answers import answer_differences
from tritoncheck.differences.difference import ANSWERS, INTERFACE, METRICS, SERVER, STOP, Compared, Difference, State
from tritoncheck.differences.known_bugs import known_bugs_brought
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import Model, ModelVersion, Pair, Pairing, version_changes
from tritoncheck.differences.replay import unsent_requests
from tritoncheck.differences.resources import resource_differences
from tritoncheck.differences.sample_inputs import add_inputs
from tritoncheck.differences.separate_runs import SeparateRuns
from tritoncheck.differences.speed import noted_speed
from tritoncheck.judges.outputs import GivenTolerances
from tritoncheck.record.labels import server_name, through
from tritoncheck.record.rounds import Round
from tritoncheck.record.schema import Run
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.support.grouping import grouped


@dataclass(frozen=True)
class RecordedSide:
    runs: Sequence[Run]
    results: Sequence[SourcedResult]  # production's are in the candidate's terms
    repositories: set[str]  # those whose models it is known to serve
    is_running: bool = False  # someone else's server, at an address

    @property
    def frontends(self) -> set[str | None]:
        """Those that it was tested through. None is Triton's own protocols."""
        return {check.frontend for run in self.runs for check in run.checks if check.planned}

    @property
    def may_have_other_models(self) -> bool:
        return self.is_running and any(not run.setup or run.setup.models != [] for run in self.runs)


@dataclass(frozen=True)
class Sides:
    production: RecordedSide
    candidate: RecordedSide
    pairing: Pairing
    rounds: Sequence[Round] = ()
    are_one_comparison: bool = False  # so one stands for the other, and both ran alike


@dataclass(frozen=True)
class Rules:
    is_required: Callable[[SourcedResult], bool] = lambda _: True
    limits: Mapping[str, float] = field(default_factory=dict)
    tolerances: Mapping[str, GivenTolerances] | None = None  # by model; None for those that the runs had


def differences_between(sides: Sides, rules: Rules) -> list[Difference]:
    found = [*_models_on_one_side(sides, rules)]
    found += [each for before, after in sides.pairing.matches for each in version_changes(before, after)]
    pairs = [pair for pair in sides.pairing.pairs if _is_compared(pair, rules)]
    for pair in pairs:
        today = None if rules.tolerances is None else rules.tolerances.get(pair.production.name, {})
        found += answer_differences(pair, today)
    found += unsent_requests(pairs)
    found += _of_the_client_view(sides, rules)
    add_inputs(found, pairs)
    if sides.production.is_running or sides.candidate.is_running:
        return [*found, *(each for pair in pairs for each in noted_speed(pair))]
    found += _of_resources(sides, pairs, rules)
    # What a comparison has not timed, the policy has left out. But the start of format 1 is known only from its runs.
    superseded = {each.aspect for each in found if each.figures or (sides.are_one_comparison and each.of.is_a_model)}
    separate = SeparateRuns(
        sides.production.results, sides.candidate.results, rules.is_required, rules.limits, superseded
    )
    in_the_runs = list(separate.differences())
    measured = {(each.aspect, False) for each in in_the_runs}
    found = [
        each for each in found if each.state != "not_compared" or (each.aspect, each.of.is_a_model) not in measured
    ]
    return [*found, *in_the_runs]


def _is_compared(pair: Pair, rules: Rules) -> bool:
    is_tested = any(map(rules.is_required, pair.candidate.results))
    return is_tested and (pair.production.is_asked or pair.candidate.is_asked)


def _of_the_client_view(sides: Sides, rules: Rules) -> Iterator[Difference]:
    production, candidate = sides.production, sides.candidate
    pairs = [pair for pair in sides.pairing.pairs if any(map(rules.is_required, pair.candidate.results))]
    yield from client_view.of_models(pairs, rules.tolerances, rules.is_required)
    if production.is_running or candidate.is_running:
        why = "a running server is not scraped or stopped"
        yield from (Difference(of=SERVER, aspect=each, state="not_compared", text=why) for each in (METRICS, STOP))
        return
    yield from client_view.of_servers(sides.pairing.pairs, production.results, candidate.results, rules.is_required)
    if any(pair.production.interface and pair.candidate.interface for pair in pairs):
        tested = {seen.check.case for seen in candidate.results if seen.result.verdict.observed}
        yield from known_bugs_brought(production.runs, candidate.runs, tested)


def _of_resources(sides: Sides, pairs: Sequence[Pair], rules: Rules) -> Iterator[Difference]:
    rounds = grouped(sides.rounds, lambda each: (each.repository, each.model))
    by_server = grouped(pairs, lambda pair: _server_of(pair.candidate))
    added = grouped((version for model in sides.pairing.only_candidate for version in model), _server_of)
    for (repository, frontend), own in by_server.items():
        name = server_name(frontend)
        is_one_of_several = any(other != repository for other, _ in by_server)
        server = Compared(name=f"{name} of {repository}" if is_one_of_several else name, is_a_model=False)
        timed = [(pair, ModelRounds(rounds.get((repository, pair.compared.label), []))) for pair in own]
        ran_alike = sides.are_one_comparison or any(each.rounds for _, each in timed)
        yield from resource_differences(
            server, timed, added.get((repository, frontend), []), rules.limits, ran_alike=ran_alike
        )


def _server_of(model: ModelVersion) -> tuple[str, str | None]:
    return model.checks[0].repository or "", model.frontend


def _models_on_one_side(sides: Sides, rules: Rules) -> Iterator[Difference]:
    production, candidate = sides.production, sides.candidate
    related = _related_repositories(sides)
    for model in _once_each(sides.pairing.only_production, candidate.frontends):
        if any(before == model[0].repository for before, _ in related):
            yield _only_on_production(model, candidate)
    for model in _once_each(sides.pairing.only_candidate, candidate.frontends):
        is_related = model[0].frontend in production.frontends and any(
            after == model[0].repository for _, after in related
        )
        if left_out := [name for version in model for _, answers in version.answers for name in answers.left_out]:
            text = f"it does not always give {left_out[0]}, and production has no such model to show that it need not"
            found = _of_model(model, ANSWERS, "unknown", text)
            found.remedy = f'If that is meant, set the tolerance of {left_out[0]} to "ignore", and compare again.'
            yield found
        if is_related and not production.may_have_other_models:
            yield _of_model(model, INTERFACE, "changed", "only the candidate serves it, so it was not compared")
        elif any(rules.is_required(seen) for version in model for seen, _ in version.answers):
            text = f"no run of production has it{through(model[0].frontend)}, so it was not compared"
            yield _of_model(model, ANSWERS, "unknown", text)


def _related_repositories(sides: Sides) -> set[tuple[str, str]]:
    """Returns each of production's repositories with the candidate's that stands for it."""
    there, here = sides.production.repositories, sides.candidate.repositories
    if sides.are_one_comparison:
        return set(product(there, here))
    return sides.pairing.repositories | {(each, each) for each in there & here}


def _only_on_production(model: Model, candidate: RecordedSide) -> Difference:
    if candidate.may_have_other_models:
        return _of_model(model, INTERFACE, "unknown", "production serves it, and the candidate was not asked for it")
    found = _of_model(model, INTERFACE, "worse", "production serves it, and the candidate does not")
    found.remedy = "If it was renamed, give its new name in `names` under [candidate]."
    return found


def _once_each(models: Sequence[Model], frontends: Collection[str | None]) -> list[Model]:
    """Returns each model in the first of these ways in that it has."""
    reached = (model for model in models if model[0].frontend in frontends)
    return [alike[0] for alike in grouped(reached, lambda model: (model[0].repository, model[0].name)).values()]


def _of_model(model: Model, aspect: str, state: State, text: str) -> Difference:
    of = Compared(name=model[0].name, repository=model[0].repository)
    return Difference(of=of, aspect=aspect, state=state, text=text)
