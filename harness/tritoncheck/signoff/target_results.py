"""Gathers the results that count for the target being signed off."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tritoncheck.record.conditions import Wanted, mounted_over_programs
from tritoncheck.record.labels import check_name
from tritoncheck.record.outcome import MISBEHAVED
from tritoncheck.record.reading import STAND_IN_ENGINE, RecordedRun
from tritoncheck.record.schema import Check, Result, Run, TargetRecord, Verdict
from tritoncheck.record.triage import is_predicted
from tritoncheck.settings.options import DEFAULT_FOR_FOLDERS, DEFAULT_FOR_IMAGES, run_arguments
from tritoncheck.settings.policy import names_of, traits_of
from tritoncheck.signoff import fit
from tritoncheck.signoff.answer import Gap, RunSummary
from tritoncheck.signoff.repositories import RequiredRepositories
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped

Traits = dict[str, set[frozenset[str]]]  # by case, the impact and features as each record declares them


class Key(NamedTuple):
    """A key names one thing to be shown: a check on an engine, or on one of the user's repositories."""

    check: str
    engine: str | None = None
    repository: str | None = None

    @property
    def frontend(self) -> str | None:
        return self.check.partition("[")[0].partition("@")[2] or None

    def __str__(self) -> str:
        engine = f" with {self.engine}" if self.engine else ""
        repository = f" on {self.repository}" if self.repository else ""
        return self.check + engine + repository


@dataclass(frozen=True)
class SourcedResult:
    run: Run
    folder: str
    target: TargetRecord
    check: Check
    result: Result
    repository: str | None  # the one that it speaks for, which need not be at the path that the run used
    outdated: bool = False  # its case has been edited since

    @property
    def key(self) -> Key:
        return Key(check_name(self.check), None if self.repository else self.check.engine, self.repository)

    @property
    def real(self) -> bool:
        return not self.result.simulated and self.key.engine != STAND_IN_ENGINE

    @property
    def counts(self) -> bool:
        """Tells whether the result may count for the target. A real failure counts against it even under a fault."""
        return self.real and not self.run.fault and not self.outdated

    @property
    def passed(self) -> bool:
        return self.counts and self.result.verdict is Verdict.PASSED

    @property
    def failed(self) -> bool:
        return self.real and self.result.verdict in MISBEHAVED

    @property
    def predicted(self) -> bool:
        """Tells whether the case says that this release has its bug."""
        return is_predicted(self.run, self.check) and not (self.repository or self.outdated)

    @property
    def never_had(self) -> bool:
        return self.counts and self.result.verdict is Verdict.NOT_APPLICABLE and not self.result.missing_backend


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
    def for_any_repository(self) -> list[Check]:
        return [*self.for_repositories, *(check for checks in self.for_models.values() for check in checks)]

    @property
    def names(self) -> list[str]:
        return sorted({name for check in self.corpus + self.for_any_repository for name in names_of(check)})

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
        return {Key(check_name(check), check.engine) for check in self.corpus if check.affected}

    def command(self, keys: Sequence[Key]) -> str:
        """Returns a command that runs the cases of these checks, which share a repository and a frontend."""
        is_attached = self.target.kind == "address"
        repository = keys[0].repository and not is_attached and self._folder_of(keys[0])
        last = ([run for run in self.runs if bool(run.model_repository) == bool(repository)] or self.runs)[-1]
        given = {
            "triton": self.target.name,
            "model_repository": repository,
            "model": None if repository else last.model,
            "frontend": keys[0].frontend,
        }
        runtime = next((t.runtime for t in last.targets if t.name == self.target.name), self.target.runtime)
        if not is_attached and runtime != (DEFAULT_FOR_IMAGES if self.target.kind == "image" else DEFAULT_FOR_FOLDERS):
            given |= {"runtime": runtime, "base_image": last.base_image}
        # Until a repository has been run, the checks of its models are not known.
        is_unseen = repository and keys[0].repository not in self.for_models
        cases = [] if is_unseen else sorted({key.check.partition(".")[0] for key in keys})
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
) -> TargetResults:
    """Collects what the runs recorded about one target.

    `today` is what tritoncheck.toml now says about servers, which the runs have to agree with.
    `expected` are the checks that the project has now. One that no run knows of counts as not run.
    """
    repositories = repositories or RequiredRepositories()
    tested = _one_triton(runs, choice)
    own_runs = [recorded for recorded in runs if any(recorded is other for other, _ in tested)]
    gaps = [gap for recorded in runs for gap in fit.record_gaps(recorded)]
    gaps += [*fit.missing_shards(own_runs), *fit.differing_conditions(tested, today)]
    # An image's name reruns anywhere; the path of the install inside it does not.
    target = min((target for _, target in tested), key=lambda t: (bool(t.problem), t.kind == "install"))
    version = next((other.server_version for _, other in tested if other.server_version), None)
    digests = {check.case: check.case_digest for check in expected}

    def is_outdated(check: Check) -> bool:
        return bool(check.case_digest) and digests.get(check.case, check.case_digest) != check.case_digest

    observations = []
    for recorded, own in tested:
        if recorded.run.backends or mounted_over_programs(recorded.run):
            continue
        named = own.model_copy(update={"server_version": own.server_version or version})
        for result in (result for result in recorded.results if result.target == own.name):
            check, folder = recorded.checks[result.id], str(recorded.folder)
            observations += [
                SourcedResult(recorded.run, folder, named, check, result, repository, is_outdated(check))
                for repository in repositories.names_for(recorded.run, check, in_baseline=in_baseline)
            ]
    current = _checks(tested, is_outdated)
    known = {name for check in current for name in names_of(check)}
    unseen = [check for check in expected if check_name(check).lower() not in known]
    corpus = _checks([pair for pair in tested if not pair[0].run.model_repository] or tested, is_outdated)
    # The only run that knows an edited case may be one on a repository.
    in_corpus = {check.case for check in corpus}
    corpus += [check for check in current if check.case not in in_corpus and not check.only_repositories]
    for_models: dict[str | None, list[Check]] = {}
    for recorded, own in tested:
        for check in recorded.run.checks:
            if check.model and check.target == own.name and not is_outdated(check):
                for repository in repositories.names_for(recorded.run, check, in_baseline=in_baseline):
                    for_models.setdefault(repository, []).append(check)
    engines = {engine for _, own in tested for engine in own.engines}
    declared = [*(check for recorded in own_runs for check in recorded.run.checks), *expected]
    by_case = grouped(filter(traits_of, declared), lambda check: check.case)
    return TargetResults(
        target.model_copy(update={"server_version": version}),
        engines=sorted(engines - {STAND_IN_ENGINE}),
        corpus=[
            *(check for check in corpus if not check.model),
            *(check for check in unseen if not check.only_repositories),
        ],
        for_repositories=[check for check in (*current, *unseen) if check.any_model and not check.model],
        for_models=for_models,
        observations=grouped(observations, lambda observation: observation.key),
        gaps=gaps,
        records=[_record(recorded) for recorded in runs],
        runs=[recorded.run for recorded in own_runs],
        repositories=repositories,
        traits={case: set(map(traits_of, checks)) for case, checks in by_case.items()},
    )


def _checks(tested: list[tuple[RecordedRun, TargetRecord]], is_outdated: Callable[[Check], bool]) -> list[Check]:
    checks = [check for recorded, target in tested for check in recorded.run.checks if check.target == target.name]
    checks = [check for check in checks if not is_outdated(check)]
    # A run that never collected a check lists it without its parameters.
    parametrized = {check_name(check).partition("[")[0] for check in checks if "[" in check.check}
    return [check for check in checks if check_name(check) not in parametrized]


def _one_triton(runs: Sequence[RecordedRun], choice: str | None) -> list[tuple[RecordedRun, TargetRecord]]:
    tested = [(recorded, target) for recorded in runs for target in recorded.run.targets]
    if not tested:
        raise BadInput(f"{runs[0].folder} tested nothing. {' '.join(runs[0].run.problems)}")
    if choice:
        chosen = {_identity(*pair) for pair in tested if choice in (pair[1].name, pair[1].digest)}
        if not chosen:
            names = ", ".join(dict.fromkeys(target.name for _, target in tested))
            raise BadInput(f"None of these runs tested {choice}. They tested: {names}.")
        tested = [pair for pair in tested if _identity(*pair) in chosen]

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


def _identity(recorded: RecordedRun, target: TargetRecord) -> str:
    """Returns a key that is equal for the same Triton. Without a digest, no two runs share a key."""
    return target.digest.rpartition("@")[2] if target.digest else f"{recorded.run.id} {target.name}"


def _record(recorded: RecordedRun) -> RunSummary:
    [source] = recorded.sources
    facts = recorded.run.model_dump(include=set(RunSummary.model_fields))
    return RunSummary(folder=str(source.folder.resolve()), run=source.run, sha256=source.sha256, **facts)
