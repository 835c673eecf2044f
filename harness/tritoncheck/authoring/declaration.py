"""Defines the marks with which a case declares its bug and its needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import pytest
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tritoncheck.authoring.marks import AFFECTS_MARK, CASE_MARK, NEEDS_MARK
from tritoncheck.models.source import Feature
from tritoncheck.record.case_traits import FEATURES, IMPACTS, OPENAI, Impact
from tritoncheck.support.errors import BadInput
from tritoncheck.support.versions import in_range, is_server_version

ANY_ENGINE = "*"
# Which of the user's models a check is made for: all that are served; those that a client would ask, so no step of an
# ensemble; or of those, all but text models.
EachModel = Literal["served", "asked", "tensors"]
# Whether an engine's server may have served other cases. One that may harm it comes after the others.
Sharing = bool | Literal["last"]


@dataclass(frozen=True, init=False)
class Fault:
    """Names the faults of the reference engine under each of which the case must fail. It must pass without them."""

    names: tuple[str, ...]

    def __init__(self, *names: str) -> None:
        object.__setattr__(self, "names", names)


@dataclass(frozen=True)
class Affects:
    """The server versions that have the bug, by engine."""

    ranges: Mapping[str, SpecifierSet]

    @classmethod
    def parse(cls, ranges: str | Mapping[str, str] | None) -> "Affects":
        by_engine = {} if ranges is None else ranges if isinstance(ranges, Mapping) else {ANY_ENGINE: ranges}
        return cls({engine: _range(text) for engine, text in by_engine.items()})

    def __str__(self) -> str:
        bounds = {engine: sorted(map(str, versions), reverse=True) for engine, versions in self.ranges.items()}
        described = {engine: ",".join(lower_first) or "every release" for engine, lower_first in bounds.items()}
        return ", ".join(text if engine == ANY_ENGINE else f"{engine} {text}" for engine, text in described.items())

    def covers(self, version: str, engine: str | None) -> bool:
        versions = self._versions(engine)
        return versions is not None and in_range(version, str(versions))

    def fixed_in(self, engine: str | None) -> str | None:
        return next((bound.version for bound in self._versions(engine) or () if bound.operator == "<"), None)

    def _versions(self, engine: str | None) -> SpecifierSet | None:
        return self.ranges.get(engine or ANY_ENGINE, self.ranges.get(ANY_ENGINE))


@dataclass(frozen=True)
class Case:
    reports: Sequence[str]
    affects: Affects
    proof: Fault | None
    race: bool
    shares_server: Sharing
    impact: Impact | None
    concerns: Sequence[str]
    history: Sequence[str]  # the upstream changes from which an end of `affects` was read


@dataclass(frozen=True)
class Needs:
    gpus: int = 0
    mig: bool = False
    engine: bool = False
    features: Sequence[Feature] = ()
    since: str | None = None
    repository: Literal["no", "also", "only"] = "no"
    each_model: EachModel | None = None
    running_server: bool | Literal["load"] = False
    frontend: Literal["no", "also", "only"] = "no"

    @property
    def frontends(self) -> list[str | None]:
        """The frontends through which the check is made. None stands for Triton's own protocols."""
        return [*([None] if self.frontend != "only" else []), *([OPENAI] if self.frontend != "no" else [])]

    @property
    def hardware(self) -> str:
        return "a MIG slice" if self.mig else {0: "", 1: "1 GPU"}.get(self.gpus, f"{self.gpus} GPUs")


def case(
    *,
    reports: Sequence[str],
    affects: str | Mapping[str, str] | None = None,
    proof: Fault | None = None,
    race: bool = False,
    shares_server: Sharing = False,
    impact: Impact | None = None,
    concerns: Sequence[str] = (),
    history: Sequence[str] = (),
) -> pytest.MarkDecorator:
    """Returns the mark that makes a module a case when it is assigned to `pytestmark`."""
    for name, given in {"reports": reports, "concerns": concerns, "history": history}.items():
        if isinstance(given, str):
            raise BadInput(f"case({name}=...) takes a list.")
    if impact not in (None, *IMPACTS):
        raise BadInput(f"case(impact={impact!r}): choose from {', '.join(IMPACTS)}.")
    if unknown := [feature for feature in concerns if feature not in FEATURES]:
        raise BadInput(f"case(concerns=...): unknown '{unknown[0]}'. Choose from: {', '.join(FEATURES)}.")
    if shares_server not in (False, True, "last"):
        raise BadInput(f"case(shares_server={shares_server!r}): choose True or 'last'.")
    return _mark(
        CASE_MARK, Case(reports, Affects.parse(affects), proof, race, shares_server, impact, concerns, history)
    )


def needs(
    *,
    gpus: int = 0,
    mig: bool = False,
    engine: bool = False,
    features: Sequence[Feature] = (),
    since: str | None = None,
    repository: Literal["no", "also", "only"] = "no",
    each_model: EachModel | None = None,
    running_server: bool | Literal["load"] = False,
    frontend: Literal["no", "also", "only"] = "no",
) -> pytest.MarkDecorator:
    """Declares what a check needs of the machine, engine and release, and if it suits a repository or --frontend."""
    if unknown := set(features) - set(get_args(Feature)):
        raise BadInput(f"needs(features=...): unknown {sorted(unknown)}. Choose from: {', '.join(get_args(Feature))}.")
    if since is not None:
        _require_server_version(since)
    for name, given in {"repository": repository, "frontend": frontend}.items():
        if given not in ("no", "also", "only"):
            raise BadInput(f"needs({name}={given!r}): choose 'also' or 'only'.")
    if each_model not in (None, *get_args(EachModel)):
        raise BadInput(f"needs(each_model={each_model!r}): choose from {', '.join(get_args(EachModel))}.")
    repository = "only" if each_model else repository
    if running_server not in (False, True, "load") or (running_server and (repository == "no" or gpus or mig)):
        raise BadInput("needs(running_server=...) takes True or 'load', for a check of your models that needs no GPU.")
    gpus, engine = max(gpus, mig), engine or bool(features)
    return _mark(
        NEEDS_MARK, Needs(gpus, mig, engine, features, since, repository, each_model, running_server, frontend)
    )


def affects(ranges: str | Mapping[str, str] | None) -> pytest.MarkDecorator:
    """Gives one check a range other than its case's."""
    return _mark(AFFECTS_MARK, Affects.parse(ranges))


def _range(text: str) -> SpecifierSet:
    try:
        versions = SpecifierSet(str(text))
    except InvalidSpecifier:
        raise BadInput(f"affects: {text!r} is not a range such as '>=2.39,<2.47' or '==2.46.*'.") from None
    for bound in versions:
        _require_server_version(bound.version)
    return versions


def _require_server_version(version: object) -> None:
    """Refuses an image's tag, which sorts after every server version and as `since` would skip a check for ever."""
    if not is_server_version(version):
        raise BadInput(f"{version!r} is not a server version in quotes. For the image 24.08, that is '2.49'.")


def _mark(name: str, value: object) -> pytest.MarkDecorator:
    mark: pytest.MarkDecorator = getattr(pytest.mark, name).with_args(value)
    return mark
