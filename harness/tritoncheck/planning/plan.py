"""Plans a run: each check, on each target, with each engine."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tritoncheck.authoring.case_digest import case_digest
from tritoncheck.authoring.catalog import DeclaredCase, DeclaredCheck
from tritoncheck.authoring.declaration import ANY_ENGINE, EachModel, Needs
from tritoncheck.authoring.model_under_test import ModelUnderTest
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.engines import ENGINES, engine_versions
from tritoncheck.engines.base import Engine
from tritoncheck.engines.reference import Reference
from tritoncheck.models.running_models import RunningModels
from tritoncheck.models.source import ModelSource
from tritoncheck.models.users_configs import UserModel
from tritoncheck.planning.own_models import text_models, versions_for
from tritoncheck.planning.request import RunRequest
from tritoncheck.planning.running_servers import may_run
from tritoncheck.record.schema import ON_REPOSITORY, RUNNING_SERVER, Check
from tritoncheck.settings.file import Settings
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput, LacksFeature, MissingBackend
from tritoncheck.support.wording import nearest
from tritoncheck.targets.base import PreparedTarget, Target
from tritoncheck.targets.inventory import Inventory


@dataclass(frozen=True)
class Variant:
    target: Target
    engine: str | None
    repetition: int
    on_repository: bool = False  # it runs on the user's own models, and so on no engine
    wanted: bool = True  # false for an engine that the target has and --engine left out
    model: str | None = None  # for a check that is made for each of the user's models
    model_version: str | None = None
    repository: str | None = None
    frontend: str | None = None

    @property
    def source(self) -> str | None:
        """The origin of the check's models, as the record's `engine` field names it."""
        return ON_REPOSITORY if self.on_repository else self.engine

    @property
    def id(self) -> str:
        return f"{self.server_id}-{self.model}:{self.model_version}" if self.model else self.server_id

    @property
    def server_id(self) -> str:
        repetition = f"repeat{self.repetition}" if self.repetition > 1 else None
        return "-".join(filter(None, [self.target.name, self.source, self.frontend, repetition]))


@dataclass(frozen=True)
class Planned:
    case: DeclaredCase
    check: DeclaredCheck
    variant: Variant
    parameters: str = ""  # those that the case's author added

    @property
    def name(self) -> str:
        return f"{self.check.name}[{self.parameters}]" if self.parameters else self.check.name

    @property
    def id(self) -> str:
        return f"{self.case.name}.{self.name}[{self.variant.id}]"

    @property
    def gpus(self) -> int:
        """The number of GPUs that the check holds. An engine or a repository takes one if it can."""
        return max(self.check.needs.gpus, int(self.variant.source is not None))

    @property
    def group(self) -> str:
        """The key shared by checks that may share a server, and so run together. One repository is one server."""
        if self.variant.target.kind == "address":
            return RUNNING_SERVER  # one after another, or two workers together could pass the limit on concurrency
        if self.variant.on_repository:
            return self.variant.server_id
        shares = self.case.declaration.shares_server and self.variant.engine
        return (
            f"{'' if shares else self.case.name} {self.variant.id} {self.gpus} {'MIG' if self.check.needs.mig else ''}"
        )

    @property
    def place_in_group(self) -> tuple[bool, ...]:
        """The key by which a group is sorted, so that one server lasts for as many of its checks as it can."""
        needs, shares = self.check.needs, self.case.declaration.shares_server
        may_leave_requests_running = bool(shares) and "cancellation" in needs.features
        return shares == "last", may_leave_requests_running

    def rerun(self, request: RunRequest, after: Sequence["Planned"] = ()) -> str:
        """Returns a shell command that runs this check, and before it those that had used its server."""
        checks = [*after, self]
        own_files = [each.case.path for each in checks if not each.case.is_packaged]
        alternatives = dict.fromkeys(each._words for each in checks)
        variant = self.variant
        return request.rerun(
            dict.fromkeys(own_files), alternatives, variant.target.name, variant.engine, variant.frontend
        )

    @property
    def _words(self) -> tuple[str, ...]:
        model = self.variant.model
        if model and re.fullmatch(r"[\w.+/-]+", model):  # -k takes no other characters
            return self.case.name, self.check.name, f"{model}:{self.variant.model_version}"
        return self.case.name, self.check.name

    def is_affected(self, server_version: str | None) -> bool:
        return bool(server_version and self.check.affects.covers(server_version, self.variant.source))

    def record(self, request: RunRequest, server_version: str | None) -> Check:
        case, check, variant = self.case, self.check, self.variant
        return Check(
            id=self.id,
            case=case.name,
            check=self.name,
            target=variant.target.name,
            engine=variant.source,
            model=variant.model,
            model_version=variant.model_version,
            repository=variant.repository,
            frontend=variant.frontend,
            uses_engine=check.needs.engine,
            repetition=variant.repetition,
            topic=case.topic,
            title=redaction.clear(check.title),
            reports=[redaction.clear(link) for link in case.declaration.reports],
            impact=case.declaration.impact,
            concerns=list(case.declaration.concerns),
            affected=self.is_affected(server_version),
            fixed_in=check.affects.fixed_in(variant.source),
            race=case.declaration.race,
            needs=check.needs.hardware,
            any_model=check.needs.repository != "no",
            only_repositories=check.needs.repository == "only",
            case_digest=case_digest(case, request.settings),
            rerun=self.rerun(request),
        )


def variants(check: DeclaredCheck, request: RunRequest, testbed: Testbed) -> list[Variant]:
    settings = request.settings
    if unknown := check.affects.ranges.keys() - {ANY_ENGINE, *ENGINES}:
        engine = min(unknown)
        raise BadInput(f"{check.function}: `affects` names the engine '{engine}'. {nearest(engine, ENGINES)}")
    if settings.attaches:
        return _on_running_servers(check.needs, request, testbed) if may_run(check.needs, settings) else []
    if check.needs.repository == "only" and not settings.model_repository:
        return []
    on_repository = bool(settings.model_repository) and check.needs.repository != "no"
    found = []
    for target in request.targets:
        engines: Sequence[str | None] = [None]
        wanted = engines
        if check.needs.engine and not settings.model_repository:
            present = engine_names(target, testbed)
            wanted = [*settings.engine] or [*present] or [None]
            engines = list(dict.fromkeys([*wanted, *present]))
        repetitions = range(1, request.repeat + 1)
        found += [
            Variant(target, name, n, on_repository, name in wanted, frontend=frontend)
            for name in engines
            for frontend in check.needs.frontends
            for n in repetitions
        ]
    if not (kind := check.needs.each_model):
        return found
    return _for_each(found, kind, request.own_models, settings)


def _on_running_servers(needs: Needs, request: RunRequest, testbed: Testbed) -> list[Variant]:
    found = []
    for target in request.targets if request.frontend in needs.frontends else []:
        own = [
            Variant(target, None, n, on_repository=True, frontend=request.frontend)
            for n in range(1, request.repeat + 1)
        ]
        # A server that cannot be reached has no models, and gets one result for the check, which says why.
        if needs.each_model and isinstance(prepared := testbed.prepare(target), PreparedTarget):
            models = RunningModels(prepared.inventory, request.settings).models
            own = _for_each(own, needs.each_model, models, request.settings)
        found += own
    return found


def _for_each(
    variants: Sequence[Variant], kind: EachModel, models: Sequence[UserModel], settings: Settings
) -> list[Variant]:
    directly = versions_for(kind, models, settings)
    # The frontend asks only text models, and only their newest version.
    through_it = [(model, model.versions[-1]) for model in text_models(models, settings) if kind != "tensors"]
    return [
        replace(variant, model=model.name, model_version=version, repository=str(model.folder.parent))
        for variant in variants
        for model, version in (through_it if variant.frontend else directly)
    ]


def model_under_test(variant: Variant, request: RunRequest) -> ModelUnderTest | None:
    return ModelUnderTest(variant.model, variant.model_version or "", request.soak_seconds) if variant.model else None


def engine_names(target: Target, testbed: Testbed) -> list[str]:
    """Returns the engines that run unless --engine says otherwise. An embedded release need not be fetched for it."""
    stand_in = [Reference.name] if target.kind == "embedded" else []
    if stand_in and not testbed.settings.backend:
        return stand_in
    prepared = testbed.prepare(target)
    present = engine_versions(prepared.inventory, testbed.settings) if isinstance(prepared, PreparedTarget) else {}
    return [name for name in present if not ENGINES[name].stand_in] or stand_in


def require_suitable(check: DeclaredCheck, settings: Settings) -> None:
    if settings.model_repository and check.needs.repository == "no":
        raise LacksFeature("it brings its own models, so it does not suit --model-repository")


def model_source(variant: Variant, needs: Needs, inventory: Inventory, request: RunRequest) -> ModelSource | None:
    settings = request.settings_through(variant.frontend)
    if variant.on_repository:
        return request.users_models(inventory, settings)
    return make_engine(variant.engine, inventory, request.settings, request.fault) if needs.engine else None


def make_engine(name: str | None, inventory: Inventory, settings: Settings, fault: str | None = None) -> Engine:
    if name is None:
        raise MissingBackend("the target has no vLLM or TensorRT-LLM backend")
    engine = ENGINES[name](inventory, settings, fault)
    if engine.version() is None:
        raise MissingBackend(f"the target does not have the {name} engine")
    return engine


def shards(selected: Iterable[Planned], count: int) -> dict[str, int]:
    """Returns each check's shard, by the check's id. It depends on nothing but the ids, so every machine agrees."""
    checks = sorted(selected, key=lambda planned: (not planned.check.needs.engine, planned.group, planned.id))
    groups = list(dict.fromkeys(planned.group for planned in checks))
    if len(groups) < count:
        return {planned.id: place % count + 1 for place, planned in enumerate(checks)}
    of_group = {group: place % count + 1 for place, group in enumerate(groups)}
    return {planned.id: of_group[planned.group] for planned in checks}
