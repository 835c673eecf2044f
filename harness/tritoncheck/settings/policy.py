"""Defines what a team requires for a sign-off, and which failures it has agreed to live with."""

import re
from collections.abc import Iterable, Set
from datetime import date
from typing import Annotated

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from tritoncheck.differences.difference import ANSWERS, Compared, Difference
from tritoncheck.differences.measures import ASPECTS, LATENCY, LEAK, LIMIT_KEYS, MEASURES
from tritoncheck.record.case_traits import FEATURES, IMPACTS, OPENAI, OPENAI_FEATURE, Impact
from tritoncheck.record.labels import check_name, name_without_model
from tritoncheck.record.schema import Check, Result, TargetRecord, Verdict
from tritoncheck.support.versions import in_range, is_server_version
from tritoncheck.support.wording import nearest

PLACEHOLDER = "TODO"
OWN_MODELS = "own_models"  # the topic of cases that are only about the user's repository
TIMING = "model_under_load.is_as_fast_as_production"  # what a policy calls the timing of a model in turns
_CHECK_OF_AN_ASPECT = {
    ANSWERS: "model_answers.outputs_are_as_declared",
    LEAK.aspect: "model_leaks.memory_levels_off",
    **{measure.aspect: TIMING for measure in MEASURES if measure.load},
}
CANNOT_LOAD = "engine_cannot_load"  # the case whose symptom keeps every other check of an engine from running
# The prefixes keep these apart from cases, which may have any name.
TRAITS = [*(f"impact:{impact}" for impact in IMPACTS), *(f"feature:{feature}" for feature in FEATURES)]
_UNFILLED = re.compile(rf"\W*|({PLACEHOLDER}|TBD|FIXME)\b.*|<[^<>]*>", re.IGNORECASE | re.DOTALL)
_RANGE_OPERATORS = tuple("<>=!~")
# A version, a numbered tag or a digest. A path, or a tag such as `latest`, is another release next month.
_ONE_RELEASE = re.compile(r"([\w./:-]+[:@])?(\d+\.\d+[\w.+-]*|sha256:[0-9a-f]+)")

Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]
Percent = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]


class Section(BaseModel):
    """A table of `tritoncheck.toml`."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def _valid_limits(limits: dict[str, float]) -> dict[str, float]:
    if unknown := limits.keys() - set(LIMIT_KEYS):
        raise ValueError(f"unknown key '{min(unknown)}'. {nearest(min(unknown), LIMIT_KEYS).removesuffix('.')}")
    return limits


def _valid_aspect(name: str) -> str:
    if name not in ASPECTS:
        raise ValueError(f"'{name}' is nothing that is compared. {nearest(name, ASPECTS).removesuffix('.')}")
    return name


def _valid_trait(name: str) -> str:
    if ":" in name.partition("[")[0] and name not in TRAITS:
        raise ValueError(f"'{name}' is no impact or feature. {nearest(name, TRAITS)}")
    return name


def _valid_frontend(name: str) -> str:
    if name != OPENAI:
        raise ValueError(f"'{name}' is no frontend. The only one is {OPENAI}")
    return name


Selector = Annotated[Name, AfterValidator(_valid_trait)]  # a case, a check as `case.check`, or one of the TRAITS


class Policy(Section):
    require: list[Selector] | None = None  # None means all
    leave_out: list[Selector] = []
    engines: list[Name] = []  # empty means every real engine that the target has
    frontends: list[Annotated[Name, AfterValidator(_valid_frontend)]] = []  # as well as Triton's own protocols
    repositories: list[Annotated[str, Field(min_length=1)]] = []
    limits: Annotated[dict[str, Percent], AfterValidator(_valid_limits)] = {}  # on how much worse a measure may be

    def requires(self, check: Check, traits: Set[str]) -> bool:
        """Tells whether a check with these traits is required. What is said of it by name beats what its traits say."""
        if not self.reaches(check):
            return False
        for names in (names_of(check), traits):
            if not names.isdisjoint(self.leave_out):
                return False
            if not names.isdisjoint(self.require or []):
                return True
        return self.require is None

    def requires_of_repositories(self, check: Check) -> bool:
        """Tells whether the check is required on the user's repositories.

        Leaving out a case of the corpus, an impact or a feature must not stop the user's own models from being tested.
        """
        own_names = names_of(check) - ({check.case.lower()} if check.topic != OWN_MODELS else set())
        return own_names.isdisjoint(self.leave_out) and self.reaches(check)

    def leaves_out(self, compared: Compared, aspect: str) -> bool:
        return not _names_of_aspect(compared, aspect).isdisjoint(self.leave_out)

    def reaches(self, check: Check) -> bool:
        """Tells whether the policy speaks of the check. For one through a frontend, it has to say so."""
        if not check.frontend or check.frontend in self.frontends:
            return True
        is_about_it = OPENAI_FEATURE in check.concerns
        names = {name for name in names_of(check) if is_about_it or f"@{check.frontend}" in name}
        return not (names | ({f"feature:{OPENAI_FEATURE}"} if is_about_it else set())).isdisjoint(self.require or [])

    def uses(self, engine: str | None) -> bool:
        return engine is None or not self.engines or engine in self.engines


def _valid_release(release: str) -> str:
    if release.startswith(_RANGE_OPERATORS):
        try:
            bounds = [bound.version for bound in SpecifierSet(release)]
        except InvalidSpecifier:
            raise ValueError(f"'{release}' is not a range of server versions, such as '>=2.50,<2.57'") from None
        if not all(map(is_server_version, bounds)):  # every server's version is below every tag
            raise ValueError(f"'{release}' is a range of image tags. Give server versions: the image 24.08 has 2.49")
    return release


class Waiver(Section):
    check: Name | None = None  # `case.check`, or a case's name for all of its checks
    impact: Impact | None = None  # in place of `check`: the known bugs of one release
    difference: Annotated[Name, AfterValidator(_valid_aspect)] | None = None  # in place of `check`
    part: Name | None = None  # of that aspect, such as one output
    reason: str
    owner: str
    expires: date  # the last day on which it counts
    release: Annotated[Name, AfterValidator(_valid_release)] | None = None
    engine: Name | None = None
    model: Name | None = None  # one of the user's own
    gpu: Name | None = None  # whole words of the GPU's name, or its UUID

    @model_validator(mode="after")
    def _is_narrow(self) -> "Waiver":
        if len(list(filter(None, [self.check, self.impact, self.difference]))) != 1:
            raise ValueError("a waiver needs either `check` or `impact` or `difference`, and only one of them")
        if self.difference and (self.engine or self.gpu):
            raise ValueError("a waiver for a difference is narrowed only by `part`, `model` and `release`")
        if self.part and not self.difference:
            raise ValueError("`part` is only for the waiver of a `difference`")
        if self.impact and not _ONE_RELEASE.fullmatch(self.release or ""):
            raise ValueError(
                "a waiver for an impact needs a `release` that names one release: "
                "a server version such as '2.51', a numbered tag such as '24.10', or a digest"
            )
        if self.impact and self.model:
            raise ValueError("a waiver for an impact never covers your own models. Name the `check` for a `model`")
        return self

    @property
    def subject(self) -> str:
        if self.difference:
            aspect = f"{self.difference}, {self.part}" if self.part else self.difference
            return f"a difference in {aspect}" + (f" of {self.model}" if self.model else "")
        return self.check or f"known bugs of {self.release} with impact {self.impact}"

    @property
    def terms(self) -> str:
        return f"{self.reason} ({self.owner}, until {self.expires})"

    def is_about(self, found: Difference, target: TargetRecord) -> bool:
        names = {name.lower() for name in (found.of.name, found.of.renamed_to) if name}
        is_that_check = found.aspect in (LATENCY.aspect, LEAK.aspect)  # any other may hide a second fault
        by_its_check = is_that_check and self.check in _names_of_aspect(found.of, found.aspect)
        return (
            (self.difference == found.aspect or (by_its_check and not (self.engine or self.gpu)))
            and (self.part == found.part.lower() if self.part else not found.is_a_malfunction)
            and self.model in (None, *names)
            and (self.release is None or _is_release(target, self.release))
        )

    def defect(self, today: date) -> str | None:
        """Returns why the waiver does not count, or None if it does."""
        if unfilled := [name for name in ("reason", "owner") if _UNFILLED.fullmatch(getattr(self, name).strip())]:
            return f"needs its {' and '.join(unfilled)} filled in"
        return f"expired on {self.expires}" if today > self.expires else None

    def concerns(self, result: Result, target: TargetRecord, known_impact: str | None = None) -> bool:
        """Tells whether the waiver is about this check, release, engine and GPU, whatever the verdict.

        `known_impact` is given only for a check that a waiver need not name. See `known_impact_of`.
        """
        return (
            (self.impact == known_impact if self.impact else self.check in names_of(result))
            and self.model in (None, (result.model or "").lower())
            and self.engine in (None, result.engine)
            and (self.release is None or _is_release(target, self.release))
            and (self.gpu is None or _ran_on(result, self.gpu))
        )


def names_of(entry: Check | Result) -> set[str]:
    """Returns what a policy or waiver may call a check: its case's name, or its own with or without parameters."""
    names = {f"{entry.case}.{entry.check}".lower(), name_without_model(entry).lower()}
    return {entry.case.lower(), *names, *(name.partition("[")[0] for name in names), check_name(entry).lower()}


def _names_of_aspect(compared: Compared, aspect: str) -> set[str]:
    """Returns the names of the check that stands for this aspect of a model."""
    if not (compared.is_a_model and aspect in _CHECK_OF_AN_ASPECT):
        return set()
    case, _, check = _CHECK_OF_AN_ASPECT[aspect].partition(".")
    model, version, frontend = compared.renamed_to or compared.name, compared.version, compared.frontend
    return names_of(
        Check(id="", target="", case=case, check=check, model=model, model_version=version, frontend=frontend)
    )


def traits_of(check: Check) -> frozenset[str]:
    """Returns what a policy may call a check besides its names: its impact and its features."""
    impact = [f"impact:{check.impact}"] if check.impact else []
    return frozenset([*impact, *(f"feature:{feature}" for feature in check.concerns)])


def known_impact_of(check: Check, is_predicted: bool) -> str | None:
    """Returns the impact by which a waiver may cover the check's bug, or None if a waiver has to name the check.

    Accepting that an engine cannot load leaves the whole engine untested, so it is never done in passing.
    """
    return check.impact if is_predicted and check.case != CANNOT_LOAD else None


def waivable(result: Result) -> bool:
    """Tells whether a waiver could cover the result.

    A waiver covers the case's own symptom, or a known race that did not fire. Never a crash or an error.
    """
    if result.verdict is Verdict.NOT_RUN:
        return result.race_missed
    return result.symptom and result.verdict in (Verdict.FAILED, Verdict.KNOWN)


def find_waiver(
    waivers: Iterable[Waiver], result: Result, target: TargetRecord, today: date, known_impact: str | None = None
) -> Waiver | None:
    """Returns the waiver in force that covers this result, if there is one."""
    return waiver_in_force(waivers, result, target, today, known_impact) if waivable(result) else None


def waiver_in_force(
    waivers: Iterable[Waiver], result: Result, target: TargetRecord, today: date, known_impact: str | None
) -> Waiver | None:
    """Returns the waiver that would cover this check's symptom, whether or not it showed."""
    concerned = (waiver for waiver in waivers if waiver.concerns(result, target, known_impact))
    return next((waiver for waiver in concerned if not waiver.defect(today)), None)


def _is_release(target: TargetRecord, release: str) -> bool:
    name = target.name.lower()
    tag = name.rpartition(":")[2]  # such as 24.10-vllm-python-py3
    if release in (name, target.digest, target.server_version) or f"{tag}-".startswith(f"{release}-"):
        return True
    version = target.server_version or name
    try:
        versions = release if release.startswith(_RANGE_OPERATORS) else f"=={release}"
        return bool(re.fullmatch(r"[\d.]+\w*", version)) and in_range(version, versions)
    except InvalidSpecifier:
        return False


def _ran_on(result: Result, gpu: str) -> bool:
    words = re.compile(rf"(?<!\w){re.escape(gpu)}(?!\w)", re.IGNORECASE)  # so A10 is not A100
    return bool(result.gpus) and all(words.search(used.name) or used.uuid.lower() == gpu for used in result.gpus)
