"""Gathers the results that count for the target being signed off."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from tritoncheck.differences.pairing import ModelVersion
from tritoncheck.record.conditions import Wanted
from tritoncheck.record.labels import check_name
from tritoncheck.record.reading import STAND_IN_ENGINE, RecordedRun
from tritoncheck.record.schema import Check, Run, TargetRecord, Verdict
from tritoncheck.record.sourced import Key, SourcedResult
from tritoncheck.settings.options import DEFAULT_FOR_FOLDERS, DEFAULT_FOR_IMAGES, run_arguments, values_given
from tritoncheck.settings.policy import names_of, traits_of
from tritoncheck.signoff import fit
from tritoncheck.signoff.answer import Gap, RunSummary
from tritoncheck.signoff.repositories import RequiredRepositories
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped

Tested = Sequence[tuple[RecordedRun, TargetRecord]]
Traits = dict[str, set[frozenset[str]]]  # by case, the impact and features as each record declares them


@dataclass(frozen=True)
class TargetResults:
    """Holds all that some runs recorded about one Triton."""

    target: TargetRecord
    engines: list[str]  # the real ones that it has
    corpus: list[Check]  # on the cases' own models
    for_repositories: list[Check]  # on a repository as a whole
    for_models: dict[str | None, list[Check]]  # by repository, those for each of its models
    observations: dict[Key, list[SourcedResult]]
    gaps: list[Gap]  # in the records themselves; no other run can fill them
    records: list[RunSummary]
    runs: list[Run]  # those of this target
    repositories: RequiredRepositories
    traits: Traits

    @property
    def is_running(self) -> bool:
        return self.target.kind == "address"

    @property
    def for_any_repository(self) -> list[Check]:
        return [*self.for_repositories, *(check for checks in self.for_models.values() for check in checks)]

    @cached_property
    def names(self) -> list[str]:
        return sorted({name for check in self.corpus + self.for_any_repository for name in names_of(check)})

    @property
    def results(self) -> list[SourcedResult]:
        return [seen for found in self.observations.values() for seen in found]

    @cached_property
    def models(self) -> list[ModelVersion]:
        """Every served version of the user's models, and each again through a frontend that was tested."""
        counting = grouped((seen for seen in self.results if seen.counts), lambda s: _version(s.check, s.repository))
        frontends = {None, *(seen.check.frontend for seen in self.results)}
        return [
            ModelVersion(repository or "", checks, counting.get(version, []))
            for repository, own in self.for_models.items()
            for version, checks in grouped(own, partial(_version, repository=repository)).items()
            if checks[0].frontend in frontends
        ]

    def may_lack_bug(self, key: Key) -> bool:
        """Tells whether this target may be free of the check's bug, which in its successor is then a regression.

        That is ruled out if it showed the bug, or is known to have it, has the feature and did not pass.
        """
        found = [seen for seen in self.observations.get(key, []) if seen.counts]
        if any(seen.result.symptom for seen in found):
            return False
        without_it = (Verdict.PASSED, Verdict.NOT_APPLICABLE)
        return key not in self._affected or any(
            seen.result.verdict in without_it or seen.result.unexpected_pass for seen in found
        )

    @cached_property
    def _affected(self) -> set[Key]:
        return {Key.of(check, check.engine) for check in self.corpus if check.affected}

    def command(self, keys: Sequence[Key]) -> str:
        """Returns a command that runs the cases of these checks, which share a repository and a frontend."""
        repository = keys[0].repository and not self.is_running and self._folder_of(keys[0])
        last = ([run for run in self.runs if bool(run.model_repository) == bool(repository)] or self.runs)[-1]
        given = {
            "triton": self.target.name,
            "model_repository": repository,
            "model": None if repository else last.model,
            "samples": next(reversed(values_given("--samples", last.command)), None),
            "frontend": keys[0].frontend,
        }
        runtime = next((t.runtime for t in last.targets if t.name == self.target.name), self.target.runtime)
        if not self.is_running and runtime != (
            DEFAULT_FOR_IMAGES if self.target.kind == "image" else DEFAULT_FOR_FOLDERS
        ):
            given |= {"runtime": runtime, "base_image": last.base_image}
        # Until a repository has been run, the checks of its models are not known.
        is_unseen = repository and keys[0].repository not in self.for_models
        cases = [] if is_unseen else sorted({key.case for key in keys})
        return shlex.join(["tritoncheck", "run", *run_arguments(given, [[case] for case in cases])])

    def _folder_of(self, key: Key) -> str:
        if key.repository in self.repositories.digests:
            return str(key.repository)
        return str(self.observations[key][0].run.model_repository)


def gather(
    runs: Sequence[RecordedRun],
    choice: str | None = None,
    repositories: RequiredRepositories | None = None,
    today: Wanted | None = None,
    *,
    expected: Sequence[Check] = (),
    in_baseline: bool = False,
    is_a_side: bool = False,
) -> TargetResults:
    """Collects what the runs recorded about one target.

    `today` is what tritoncheck.toml now says about servers, which the runs have to agree with.
    `expected` are the checks that the project has now. One that no run knows of counts as not run.
    For a side of a comparison, a backend may be the very change that is tested, and tolerances are applied anew.
    """
    repositories, tested = repositories or RequiredRepositories(), _one_triton(runs, choice)
    own_runs = [recorded for recorded in runs if any(recorded is other for other, _ in tested)]
    gaps = [gap for recorded in runs for gap in fit.record_gaps(recorded, is_a_side=is_a_side)]
    gaps += [*fit.missing_shards(own_runs), *fit.differing_conditions(tested, today, is_a_side=is_a_side)]
    # An image's name reruns anywhere; the path of the install inside it does not.
    target = min((target for _, target in tested), key=lambda t: (bool(t.problem), t.kind == "install"))
    version = next((other.server_version for _, other in tested if other.server_version), None)
    catalogue = _Catalogue(tested, expected, partial(repositories.names_for, in_baseline=in_baseline))
    unchanged = [pair for pair in tested if not fit.laid_over(pair[0].run, is_a_side=is_a_side)]
    declared = [*(check for recorded in own_runs for check in recorded.run.checks), *expected]
    by_case = grouped(filter(traits_of, declared), lambda check: check.case)
    return TargetResults(
        target.model_copy(update={"server_version": version}),
        engines=sorted({engine for _, own in tested for engine in own.engines} - {STAND_IN_ENGINE}),
        corpus=catalogue.corpus(),
        for_repositories=catalogue.for_repositories(),
        for_models=catalogue.for_models(),
        observations=grouped(catalogue.results(unchanged, version), lambda seen: seen.key),
        gaps=gaps,
        records=[_record(recorded) for recorded in runs],
        runs=[recorded.run for recorded in own_runs],
        repositories=repositories,
        traits={case: set(map(traits_of, checks)) for case, checks in by_case.items()},
    )


class _Catalogue:
    """Sorts the checks that the runs know of, leaving out those whose case has been edited since."""

    def __init__(
        self, tested: Tested, expected: Sequence[Check], repositories_of: Callable[[Run, Check], list[str | None]]
    ) -> None:
        self._tested, self._repositories_of = tested, repositories_of
        self._digests = {check.case: check.case_digest for check in expected}
        self._current = self._checks(tested)
        known = {name for check in self._current for name in names_of(check)}
        self._unseen = [check for check in expected if check_name(check).lower() not in known]

    def corpus(self) -> list[Check]:
        corpus = self._checks([pair for pair in self._tested if not pair[0].run.model_repository] or self._tested)
        # The only run that knows an edited case may be one on a repository.
        cases = {check.case for check in corpus}
        corpus += [check for check in self._current if check.case not in cases and not check.only_repositories]
        unseen = [check for check in self._unseen if not check.only_repositories]
        return [*(check for check in corpus if not check.model), *unseen]

    def for_repositories(self) -> list[Check]:
        return [check for check in (*self._current, *self._unseen) if check.any_model and not check.model]

    def for_models(self) -> dict[str | None, list[Check]]:
        found: dict[str | None, list[Check]] = {}
        for recorded, target in self._tested:
            for check in recorded.run.checks:
                if check.model and check.target == target.name and not self._is_outdated(check):
                    for repository in self._repositories_of(recorded.run, check):
                        found.setdefault(repository, []).append(check)
        return found

    def results(self, tested: Tested, server_version: str | None) -> Iterator[SourcedResult]:
        for recorded, own in tested:
            run, target = recorded.run, own.model_copy(update={"server_version": own.server_version or server_version})
            for result in (result for result in recorded.results if result.target == own.name):
                check = recorded.checks[result.id]
                is_outdated = self._is_outdated(check)
                for repository in self._repositories_of(run, check):
                    yield SourcedResult(run, str(recorded.folder), target, check, result, repository, is_outdated)

    def _is_outdated(self, check: Check) -> bool:
        return bool(check.case_digest) and self._digests.get(check.case, check.case_digest) != check.case_digest

    def _checks(self, tested: Tested) -> list[Check]:
        checks = [check for recorded, target in tested for check in recorded.run.checks if check.target == target.name]
        checks = [check for check in checks if not self._is_outdated(check)]
        # A run that never collected a check lists it without its parameters.
        parametrized = {check_name(check).partition("[")[0] for check in checks if "[" in check.check}
        return [check for check in checks if check_name(check) not in parametrized]


def _version(check: Check, repository: str | None) -> tuple[str | None, ...]:
    return repository, check.model, check.model_version, check.frontend


def _one_triton(runs: Sequence[RecordedRun], choice: str | None) -> Tested:
    tested: Tested = [(recorded, target) for recorded in runs for target in recorded.run.targets]
    if not tested:
        raise BadInput(f"{runs[0].folder} tested nothing. {' '.join(runs[0].run.problems)}")
    if choice:
        tested = _chosen(tested, choice)
    # A target that could not be prepared has only errors. A rerun under the same name may fill them.
    prepared = {target.name for _, target in tested if target.digest}
    tested = [(run, t) for run, t in tested if t.digest or not t.problem or t.name not in prepared]
    tritons = grouped(tested, lambda pair: _identity(*pair))
    if len(tritons) > 1:
        listing = "".join(
            f"\n  {recorded.folder}: {target.name}, {target.digest or 'with no digest to match it by'}"
            for (recorded, target), *_ in tritons.values()
        )
        raise BadInput(
            f"Runs combine only for the same digest, and these tested {len(tritons)}:"
            f"{listing}\nGive the runs of one, or choose the one to sign off with --triton."
        )
    return tested


def _chosen(tested: Tested, choice: str) -> Tested:
    chosen = {_identity(recorded, target) for recorded, target in tested if choice in (target.name, target.digest)}
    if not chosen:
        names = ", ".join(dict.fromkeys(target.name for _, target in tested))
        raise BadInput(f"None of these runs tested {choice}. They tested: {names}.")
    return [pair for pair in tested if _identity(*pair) in chosen]


def _identity(recorded: RecordedRun, target: TargetRecord) -> str:
    """Returns a key that is equal for the same Triton. Without a digest, no two runs share a key."""
    return target.digest.rpartition("@")[2] if target.digest else f"{recorded.run.id} {target.name}"


def _record(recorded: RecordedRun) -> RunSummary:
    [source] = recorded.sources
    facts = recorded.run.model_dump(include=set(RunSummary.model_fields))
    return RunSummary(folder=str(source.folder.resolve()), run=source.run, sha256=source.sha256, **facts)
