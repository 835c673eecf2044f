"""Decides which version of which of production's models each of the candidate's is held to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tritoncheck.differences.difference import INTERFACE, Compared, Difference, State
from tritoncheck.record.client_view import Interface
from tritoncheck.record.model_facts import Answers
from tritoncheck.record.schema import Check
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.support.grouping import grouped

ANSWERS_CASE = "model_answers"


@dataclass(frozen=True)
class ModelVersion:
    """All that one side's runs hold about one version of a model."""

    repository: str  # the one that its results count for
    checks: Sequence[Check]  # planned or not
    results: Sequence[SourcedResult]  # those that count

    @property
    def name(self) -> str:
        return self.checks[0].model or ""

    @property
    def version(self) -> str:
        return self.checks[0].model_version or ""

    @property
    def frontend(self) -> str | None:
        return self.checks[0].frontend

    @property
    def is_asked(self) -> bool:
        """A step of an ensemble is not, unless it has samples of its own."""
        return any(check.case == ANSWERS_CASE for check in self.checks)

    @property
    def answers(self) -> list[tuple[SourcedResult, Answers]]:
        facts = ((seen, seen.result.measurements.model) for seen in self.results)
        return [(seen, model.answers) for seen, model in facts if model and model.answers]

    @property
    def interface(self) -> Interface | None:
        facts = (seen.result.measurements.model for seen in self.results)
        return next((model.interface for model in facts if model and model.interface), None)

    @property
    def embeds_through_a_frontend(self) -> bool:
        return bool(self.frontend and self.answers) and not any(answers.is_text for _, answers in self.answers)

    def of_case(self, case: str) -> list[SourcedResult]:
        return [seen for seen in self.results if seen.check.case == case]


@dataclass(frozen=True)
class Pair:
    production: ModelVersion
    candidate: ModelVersion

    @property
    def compared(self) -> Compared:
        there, here = self.production, self.candidate
        return Compared(
            name=there.name,
            version=here.version,
            renamed_to=here.name if here.name != there.name else None,
            version_before=there.version if there.version != here.version else None,
            frontend=here.frontend,
            repository=here.repository,
        )

    def difference(self, aspect: str, state: State, text: str, part: str = "", remedy: str | None = None) -> Difference:
        return Difference(of=self.compared, aspect=aspect, part=part, state=state, text=text, remedy=remedy)

    def malfunction(self, aspect: str, text: str, part: str) -> Difference:
        return Difference(of=self.compared, aspect=aspect, part=part, state="worse", text=text, is_a_malfunction=True)


Model = Sequence[ModelVersion]  # the version that a client gets by default is last


@dataclass
class Pairing:
    """Holds the models that both sides have, and those that only one has."""

    matches: list[tuple[Model, Model]] = field(default_factory=list)
    only_production: list[Model] = field(default_factory=list)
    only_candidate: list[Model] = field(default_factory=list)

    @property
    def pairs(self) -> list[Pair]:
        """The default versions are held to each other, and a version that both sides serve to itself."""
        return [
            Pair(there, here)
            for before, after in self.matches
            for here in after
            for there in before
            if there.version == here.version or (there is before[-1] and here is after[-1])
        ]

    @property
    def repositories(self) -> set[tuple[str, str]]:
        """Production's and the candidate's, wherever they have a model in common."""
        return {(before[0].repository, after[0].repository) for before, after in self.matches}

    def in_the_candidates_terms(self, results: Iterable[SourcedResult]) -> Iterator[SourcedResult]:
        """Gives each of production's results the repository, model and version that it stands for on the candidate."""
        for seen in (seen for seen in results if not seen.check.model):
            successors = {after for before, after in self.repositories if before == seen.repository}
            yield from (replace(seen, repository=each) for each in successors) if successors else [seen]
        for pair in self.pairs:
            renamed = {"model": pair.candidate.name, "model_version": pair.candidate.version}
            for seen in pair.production.results:
                yield replace(seen, check=seen.check.model_copy(update=renamed), repository=pair.candidate.repository)


def pair_models(
    production: Sequence[ModelVersion], candidate: Sequence[ModelVersion], names: Mapping[str, str]
) -> Pairing:
    """Pairs models by name. One in the same repository goes first, since several repositories may use a name."""
    pairing = Pairing()
    waiting = grouped(_models(production), lambda model: (names.get(model[0].name, model[0].name), model[0].frontend))
    models, repositories = _models(candidate), {each.repository for each in production}
    for model in sorted(models, key=lambda model: model[0].repository not in repositories):
        namesakes = waiting.get((model[0].name, model[0].frontend), [])
        namesakes.sort(key=lambda other: other[0].repository != model[0].repository)
        if namesakes:
            pairing.matches.append((namesakes.pop(0), model))
        else:
            pairing.only_candidate.append(model)
    pairing.only_production = [model for namesakes in waiting.values() for model in namesakes]
    return pairing


def _models(versions: Iterable[ModelVersion]) -> list[Model]:
    in_order = sorted(versions, key=lambda each: (each.repository, each.name, len(each.version), each.version))
    return list(grouped(in_order, lambda each: (each.repository, each.name, each.frontend)).values())


def version_changes(before: Model, after: Model) -> Iterator[Difference]:
    there, here = ([each.version for each in model] for model in (before, after))
    if after[0].frontend:  # which shows no versions
        return
    found = partial(Difference, of=Compared(name=before[0].name, repository=after[0].repository), aspect=INTERFACE)
    if before[0].name != after[0].name:
        yield found(part="name", state="changed", text=f"clients have to ask for it as {after[0].name}")
    named = {version for each in (*before, *after) for _, answers in each.answers for version in answers.versions_named}
    text = f"it serves {_listed(here)}, and production {_listed(there)}"
    # Some running servers do not say which versions they have.
    if all(here) and (lost := [version for version in there if version in named and version not in here]):
        text = f"a recorded client asks for {_listed(lost)}, and would be refused: {text}"
        remedy = "Keep serving it with version_policy, or change the client and record again."
        yield found(part="versions", state="worse", text=text, remedy=remedy)
    elif there != here:
        yield found(part="versions", state="changed", text=text)


def _listed(versions: Sequence[str]) -> str:
    return f"version{'s' if versions[1:] else ''} {', '.join(versions)}"
