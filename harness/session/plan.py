"""What a run sets out to do: each check, on each target, with each engine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tritoncheck import catalog, redaction
from tritoncheck.catalog import DeclaredCase, DeclaredCheck
from tritoncheck.declaration import ANY_ENGINE
from tritoncheck.engines import ENGINES
from tritoncheck.engines.base import Engine
from tritoncheck.engines.reference import Reference
from tritoncheck.engines.repository import Repository
from tritoncheck.record import Check
from tritoncheck.serving.bench import Bench
from tritoncheck.serving.subject import Subject
from tritoncheck.session.options import Options
from tritoncheck.settings import Settings, nearest
from tritoncheck.targets.base import Target
from tritoncheck.verdicts import BadInput, MissingBackend, NotApplicable


@dataclass(frozen=True)
class Variant:
    target: Target
    engine: str | None
    repetition: int
    wanted: bool = True  # false for an engine that the target has and --engine left out

    @property
    def id(self) -> str:
        repetition = f"repeat{self.repetition}" if self.repetition > 1 else None
        return "-".join(filter(None, [self.target.name, self.engine, repetition]))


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
        """An engine takes one if it can."""
        return max(self.check.needs.gpus, int(self.variant.engine is not None))

    @property
    def group(self) -> str:
        """The checks of a group may share a server, so they run together. One repository is one server."""
        if self.variant.engine == Repository.name:
            return self.variant.id
        return f"{self.case.name} {self.variant.id} {self.gpus} {'MIG' * self.check.needs.mig}"

    def is_affected(self, server_version: str | None) -> bool:
        return bool(server_version and self.check.affects.covers(server_version, self.variant.engine))

    def record(self, options: Options, server_version: str | None) -> Check:
        case, check, variant = self.case, self.check, self.variant
        own_file = None if case.path.is_relative_to(catalog.PACKAGED) else case.path
        selection = f"{case.name} and {check.name}"
        return Check(
            id=self.id,
            case=case.name,
            check=self.name,
            target=variant.target.name,
            engine=variant.engine,
            uses_engine=check.needs.engine,
            repetition=variant.repetition,
            topic=case.topic,
            title=redaction.clear(check.title),
            reports=[redaction.clear(link) for link in case.declaration.reports],
            affected=self.is_affected(server_version),
            fixed_in=check.affects.fixed_in(variant.engine),
            race=case.declaration.race,
            needs=check.needs.hardware,
            any_model=check.needs.repository != "no",
            rerun=options.rerun(own_file, selection, variant.target.name, variant.engine),
        )


def variants(check: DeclaredCheck, options: Options, bench: Bench) -> list[Variant]:
    settings = options.settings
    for engine in check.affects.ranges.keys() - {ANY_ENGINE, *ENGINES}:
        raise BadInput(f"{check.function}: `affects` names the engine '{engine}'. {nearest(engine, ENGINES)}")
    if check.needs.repository == "only" and not settings.model_repository:
        return []
    found = []
    for target in options.targets:
        engines: Sequence[str | None] = [None]
        wanted = engines
        if settings.model_repository and check.needs.repository != "no":
            engines = wanted = [Repository.name]
        elif check.needs.engine and not settings.model_repository:
            present = engine_names(target, options, bench)
            wanted = [*settings.engine] or [*present] or [None]
            engines = list(dict.fromkeys([*wanted, *present]))
        repetitions = range(1, options.repeat + 1)
        found += [Variant(target, engine, number, engine in wanted) for engine in engines for number in repetitions]
    return found


def engine_names(target: Target, options: Options, bench: Bench) -> list[str]:
    """Those that run unless --engine says otherwise. An embedded release need not be fetched to know."""
    if target.kind == "embedded" and not options.settings.backend:
        return [Reference.name]
    subject = bench.subject(target)
    real = (
        [name for name in engine_versions(subject) if not ENGINES[name].stand_in]
        if isinstance(subject, Subject)
        else []
    )
    return real or [Reference.name] * (target.kind == "embedded")


def engine_versions(subject: Subject) -> dict[str, str]:
    versions = {name: kind(subject.inventory, subject.settings).version() for name, kind in ENGINES.items()}
    return {name: version for name, version in versions.items() if version is not None}


def require_suitable(check: DeclaredCheck, settings: Settings) -> None:
    if settings.model_repository and check.needs.repository == "no":
        raise NotApplicable("it brings its own models, so it does not suit --model-repository")


def make_engine(name: str | None, subject: Subject, fault: str | None) -> Engine:
    if name is None:
        raise MissingBackend("the target has no vLLM or TensorRT-LLM backend")
    engine = (Repository if name == Repository.name else ENGINES[name])(subject.inventory, subject.settings, fault)
    if engine.version() is None:
        raise MissingBackend(f"the target does not have the {name} engine")
    return engine


def shards(selected: Iterable[Planned], count: int) -> dict[str, int]:
    """Each check's shard, by its id. This depends on nothing but the ids, so every machine agrees."""
    checks = sorted(selected, key=lambda planned: (not planned.check.needs.engine, planned.group, planned.id))
    groups = list(dict.fromkeys(planned.group for planned in checks))
    if len(groups) < count:
        return {planned.id: place % count + 1 for place, planned in enumerate(checks)}
    of_group = {group: place % count + 1 for place, group in enumerate(groups)}
    return {planned.id: of_group[planned.group] for planned in checks}
