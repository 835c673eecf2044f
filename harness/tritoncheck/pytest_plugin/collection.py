"""Multiplies the collected checks by targets and engines, and records the plan before anything runs."""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from tritoncheck.authoring import catalog
from tritoncheck.authoring.catalog import DeclaredCase, DeclaredCheck
from tritoncheck.authoring.marks import CASE_MARK
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.engines import engine_versions
from tritoncheck.models.features_used import features_to_record
from tritoncheck.planning import plan, unused
from tritoncheck.planning.plan import Planned
from tritoncheck.planning.request import RunRequest
from tritoncheck.planning.running_servers import absent_models, known_crashes, what_is_left_out
from tritoncheck.pytest_plugin.results import unstarted
from tritoncheck.pytest_plugin.scheduling import JOBS_FILE, WorkItem, timing_key
from tritoncheck.pytest_plugin.workers import is_parallel
from tritoncheck.record.case_traits import OPENAI_FEATURE
from tritoncheck.record.run_folder import RunFolder
from tritoncheck.record.schema import WORKLOAD, Run, TargetRecord
from tritoncheck.record.writing import append_result
from tritoncheck.settings.recorded import setup_of, tuning_of
from tritoncheck.support import garbage, progress, redaction
from tritoncheck.support.digests import digest_of_entries, entry_digests, file_marks
from tritoncheck.support.errors import BadInput, Infrastructure
from tritoncheck.targets.base import PreparedTarget, Target
from tritoncheck.targets.inventory import Inventory

PLANNED = pytest.StashKey[Planned]()


class Collector:
    def __init__(self, request: RunRequest, testbed: Testbed, folder: RunFolder) -> None:
        self._request = request
        self._testbed = testbed
        self._folder = folder
        self._cases: dict[ModuleType, DeclaredCase | None] = {}
        self._met: list[Planned] = []  # even those that a node id leaves out
        self._shard_of: dict[str, int] = {}
        self._on_broken_targets: list[Planned] = []
        self._problems: list[str] = []
        self._has_selected = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if not metafunc.definition.get_closest_marker(CASE_MARK):
            return
        _, check = self._declared(metafunc.module, metafunc.definition.name, in_class=metafunc.cls is not None)
        if "triton" not in metafunc.fixturenames:
            pytest.fail(f"{check.function} has to take the `triton` fixture.", pytrace=False)
        try:
            variants = plan.variants(check, self._request, self._testbed)
        except BadInput as problem:
            raise pytest.fail.Exception(str(problem), pytrace=False) from None
        if variants:
            metafunc.parametrize("triton", variants, ids=[variant.id for variant in variants], indirect=True)

    def meet(self, made: list[Any]) -> None:
        """Takes note of the items that pytest has made of one function, and drops those with nothing to run on."""
        for item in list(made):
            if not isinstance(item, pytest.Function):
                continue
            variant = getattr(item, "callspec", None) and item.callspec.params.get("triton")
            if not isinstance(variant, plan.Variant):
                made.remove(item)
                continue
            case, check = self._declared(item.module, item.originalname)
            parameters = redaction.clear("-".join(item.callspec._idlist[1:]))
            item.stash[PLANNED] = Planned(case, check, variant, parameters)
            item.extra_keyword_matches.update(case.keywords)
            self._met.append(item.stash[PLANNED])
            if variant.frontend != self._request.frontend and not _implies_its_frontend(case, check, item.config):
                made.remove(item)

    def pytest_make_parametrize_id(self, val: object) -> str | None:
        """Keeps a secret among a check's parameters out of its name."""
        return cleared if isinstance(val, str) and (cleared := redaction.clear(val)) != val else None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            last_line = str(report.longrepr).strip().rpartition("\n")[2].removeprefix("E ").strip()
            self._problems.append(f"{report.nodeid or 'A file'} could not be collected: {last_line}")

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        if not config.getoption("lf", False):  # then only what failed has been collected
            self._problems += unused.unmatched_words(config.option.keyword, items)
        yield  # -k and -m
        self._has_selected = True
        self._deselect(config, items, lambda planned: not planned.variant.wanted)
        if any(planned.variant.on_repository for planned in _planned(items)):
            self._deselect(config, items, lambda planned: not planned.variant.on_repository)
        self._refuse_slips(config, items)
        if shard := self._request.shard:
            self._shard_of = plan.shards(_planned(items), shard.count)
            self._deselect(config, items, lambda planned: self._shard_of[planned.id] != shard.index)
        place = {target: number for number, target in enumerate(self._request.targets)}
        groups: dict[object, int] = {}
        ranks = {
            item: (place[p.variant.target], groups.setdefault(p.group, len(groups)), p.place_in_group)
            for item in items
            if (p := item.stash.get(PLANNED, None))
        }
        items.sort(key=lambda item: ranks.get(item, (-1, 0, ())))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Records the plan, now that every other plugin has narrowed the selection too, as --lf does."""
        garbage.spare_what_is_loaded()
        # A file that cannot be collected makes the run red. The other checks are in the plan, so they have to run.
        session.config.option.continue_on_collection_errors = True
        selected = _planned(session.items)
        if not (self._folder.is_claimed and self._has_selected) or not (selected or self._shard_of or self._problems):
            return
        in_use = {planned.variant.target for planned in selected}
        targets = {
            target: self._describe_target(target, target in in_use or bool(self._request.shard))
            for target in self._request.targets
        }
        self._on_broken_targets = [planned for planned in selected if targets[planned.variant.target].problem]
        try:
            self._folder.record_plan(
                lambda claimed: self._describe(claimed, selected, targets), lambda run: self._begin(run, session)
            )
        except BadInput as problem:
            self._folder.finish([str(problem)])  # so that the reports name it too
            raise pytest.UsageError(redaction.clear(str(problem))) from None
        broken = {planned.id for planned in self._on_broken_targets}
        self._deselect(session.config, session.items, lambda planned: planned.id in broken)

    def _declared(self, module: ModuleType, name: str, in_class: bool = False) -> tuple[DeclaredCase, DeclaredCheck]:
        if module not in self._cases:
            try:
                self._cases[module] = catalog.declared_in(module)
            except BadInput as problem:
                raise pytest.fail.Exception(str(problem), pytrace=False) from None
        case = self._cases[module]
        check = next((check for check in case.checks if check.function == name), None) if case else None
        if in_class or not case or not check:
            pytest.fail(
                f"{name}: a check is a test_ function in a module with `pytestmark = case(...)`.", pytrace=False
            )
        return case, check

    def _refuse_slips(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """The user's own cases were searched as they were collected."""
        packaged = {planned.case.name: planned.case for planned in _planned(items) if planned.case.is_packaged}
        slips = {name: slip for name, case in packaged.items() if (slip := catalog.slip_in(case))}
        self._problems += slips.values()
        self._deselect(config, items, lambda planned: planned.case.name in slips)

    def _deselect(self, config: pytest.Config, items: list[pytest.Item], unwanted: Callable[[Planned], bool]) -> None:
        dropped = {item for item in items if PLANNED in item.stash and unwanted(item.stash[PLANNED])}
        if dropped:
            config.hook.pytest_deselected(items=list(dropped))
            items[:] = [item for item in items if item not in dropped]

    def _describe(self, claimed: Run, selected: Sequence[Planned], targets: dict[Target, TargetRecord]) -> Run:
        request, settings = self._request, self._request.settings
        ids = {planned.id for planned in selected}
        cases = self._all_cases()
        checks = [
            planned.record(request, targets[planned.variant.target].server_version).model_copy(
                update={"planned": planned.id in ids, "shard": self._shard_of.get(planned.id)}
            )
            for planned in self._whole_corpus(cases)
        ]
        driver, gpus = self._testbed.gpus.describe()
        contents = {str(folder): entry_digests(folder) for folder in settings.model_repository}
        digests = {folder: digest_of_entries(entries) for folder, entries in contents.items()}
        models = request.own_models if contents else []
        on_a_base = any(target.kind == "embedded" and target.image for target in targets)
        problems = [*self._problems, *unused.absent_engines(request, list(targets.values()))]
        warnings = list(known_crashes([targets[address] for address in request.addresses], cases))
        for warning in warnings:
            progress.warn(warning)
        flags = unused.flags_in_force([planned.variant for planned in selected], self._testbed)
        return Run(
            **claimed.model_dump(include={"id", "harness_version", "command", "host", "started"}),
            workload=WORKLOAD,
            side=settings.side,
            shard=request.shard,
            fault=request.fault,
            model=settings.model and redaction.clear(settings.model),
            model_repository=", ".join(request.repositories) or None,
            repository_digest=", ".join(digests.values()) or None,
            repositories=digests if len(digests) > 1 else {},
            file_marks=file_marks(contents.values()),
            needs_a_gpu={each.name: each.needs_a_gpu for each in models if each.needs_a_gpu or each.could_use_a_gpu},
            features_used=features_to_record(settings),
            backends={name: str(folder) for name, folder in settings.backend.items()},
            setup=setup_of(settings, flags.words),
            base_image=settings.base_image if on_a_base else None,
            tuning=tuning_of(settings),
            notes=[
                *warnings,
                *unused.idle_options(request, checks),
                *flags.notes,
                *unused.unloaded_models(request.settings),
                *self._left_alone(),
            ],
            absent_models=absent_models(self._reached(), request.settings_through(request.frontend)),
            problems=[redaction.clear_message(problem) for problem in dict.fromkeys(problems)],
            driver=driver,
            gpus=gpus,
            targets=list(targets.values()),
            checks=checks,
        )

    def _reached(self) -> list[Inventory]:
        running = map(self._testbed.prepare, self._request.addresses)
        return [each.inventory for each in running if isinstance(each, PreparedTarget)]

    def _left_alone(self) -> Iterator[str]:
        if inventories := self._reached():
            yield from what_is_left_out(inventories, self._request.settings, self._request.frontend)

    def _describe_target(self, target: Target, in_use: bool) -> TargetRecord:
        prepared = self._testbed.prepare(target) if in_use else None
        described = prepared.record() if isinstance(prepared, PreparedTarget) else target.record()
        if isinstance(prepared, Infrastructure):
            described.problem = redaction.clear(str(prepared))
        elif prepared:
            shown = {*plan.engine_names(target, self._testbed), *self._request.settings.engine}
            present = engine_versions(prepared.inventory, self._request.settings)
            described.engines = {name: version for name, version in present.items() if name in shown}
        return described

    def _all_cases(self) -> list[DeclaredCase]:
        cases = [case for case in self._cases.values() if case]
        try:
            cases = catalog.unique([*cases, *self._uncollected({case.path for case in cases})])
        except (BadInput, OSError) as problem:
            self._problems.append(str(problem))
        return cases

    def _whole_corpus(self, cases: Sequence[DeclaredCase]) -> list[Planned]:
        """Lists every check, even those never collected, so that a sign-off can see what this run left out."""
        met = {(planned.case.name, planned.check.name) for planned in self._met}
        unmet: list[Planned] = []
        for case in cases:
            for check in [check for check in case.checks if (case.name, check.name) not in met]:
                with suppress(BadInput):  # pytest reports this when it collects the check
                    unmet += (Planned(case, check, each) for each in plan.variants(check, self._request, self._testbed))
        return list({planned.id: planned for planned in (*self._met, *unmet)}.values())

    def _uncollected(self, collected: set[Path]) -> Iterator[DeclaredCase]:
        """Yields the cases that pytest did not collect.

        One that cannot be imported is in no plan, so it is recorded as a problem, or the run could pass without it.
        """
        for file in catalog.case_files(self._request.settings):
            try:
                yield from catalog.load([file] if file not in collected else [])
            except BadInput as problem:
                self._problems = [other for other in self._problems if not other.partition(" ")[0].endswith(file.name)]
                self._problems.append(str(problem))

    def _begin(self, run: Run, session: pytest.Session) -> None:
        if is_parallel(session.config):
            # By position, since files outside pytest's root folder can have the same node ids.
            planned = [item.stash.get(PLANNED, None) for item in session.items]
            jobs = [
                p and vars(WorkItem(p.group, p.gpus, timing_key(p.case.name, p.name, p.variant.source)))
                for p in planned
                if p not in self._on_broken_targets
            ]
            (self._folder.path / JOBS_FILE).write_text(json.dumps(jobs))
        problems = {target.name: target.problem for target in run.targets}
        for check in self._on_broken_targets:
            problem = problems[check.variant.target.name] or ""
            append_result(self._folder.path, unstarted(check, run.id, problem))


def _implies_its_frontend(case: DeclaredCase, check: DeclaredCheck, config: pytest.Config) -> bool:
    """Tells whether a check that is only for the frontend was asked for by name, and so needs no --frontend."""
    named = " ".join([config.option.keyword, *(Path(path).name for path in config.args)])
    return check.needs.frontend == "only" and (
        case.name in named or (OPENAI_FEATURE in named and OPENAI_FEATURE in case.keywords)
    )


def _planned(items: Sequence[pytest.Item]) -> list[Planned]:
    return [item.stash[PLANNED] for item in items if PLANNED in item.stash]
