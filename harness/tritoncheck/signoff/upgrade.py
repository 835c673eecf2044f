"""Sets production beside the candidate, and applies the policy and the waivers to their differences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from tritoncheck.differences.difference import Difference
from tritoncheck.differences.measures import MEASURES
from tritoncheck.differences.pairing import pair_models
from tritoncheck.differences.sides import RecordedSide, Rules, Sides, differences_between
from tritoncheck.judges.outputs import GivenTolerances
from tritoncheck.record.comparisons import Evidence
from tritoncheck.record.conditions import conditions_of
from tritoncheck.record.schema import TargetRecord
from tritoncheck.settings.file import Settings
from tritoncheck.settings.policy import Waiver
from tritoncheck.signoff.answer import Gap
from tritoncheck.signoff.requirements import Requirements
from tritoncheck.signoff.running_servers import require_a_model_for_all_samples
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.support import privacy
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import nearest, some_of

_SENT_TO_BOTH = ("[requests]", "[tolerances]", "[[prompts]]")
_FILES, _MOST_FILES = "the models' files", 4


@dataclass(frozen=True)
class Upgrade:
    baseline: TargetResults  # with the candidate's names for its repositories, models and versions
    sides: Sides
    what_differs: list[str]
    tolerances: Mapping[str, GivenTolerances] | None  # None for those that the runs had
    command: str | None  # which compares them again

    @classmethod
    def between(
        cls, baseline: TargetResults, candidate: TargetResults, evidence: Evidence, settings: Settings
    ) -> "Upgrade":
        if any(run.setup and run.setup.has_samples for run in (*baseline.runs, *candidate.runs)):
            privacy.withhold()
        terms = evidence.terms
        names = terms.names if terms else settings.candidate.names
        pairing = pair_models(baseline.models, candidate.models, names)
        renamed = grouped(pairing.in_the_candidates_terms(baseline.results), lambda seen: seen.key)
        if terms and terms.repositories and baseline.models and candidate.models:
            _require_known_models(settings, {model.name for model in (*baseline.models, *candidate.models)})
        require_a_model_for_all_samples(baseline, candidate)
        there = replace(baseline, observations=renamed)
        sides = Sides(
            _recorded(there, baseline), _recorded(candidate, candidate), pairing, evidence.rounds, bool(terms)
        )
        what_differs = [*_what_differs(baseline, candidate), *(["the names of models"] if names else [])]
        return cls(
            there, sides, what_differs, settings.tolerances if terms or settings.tolerances else None, evidence.command
        )

    def differences(
        self, required: Requirements, waivers: Sequence[Waiver], target: TargetRecord, today: date
    ) -> list[Difference]:
        policy = required.policy
        found = differences_between(self.sides, Rules(required.cover, policy.limits, self.tolerances))
        for place, each in enumerate(found):
            if policy.leaves_out(each.of, each.aspect):
                text = "the policy leaves it out"
                found[place] = Difference(of=each.of, aspect=each.aspect, state="not_compared", text=text)
            elif each.state in ("worse", "unknown"):
                in_force = (waiver for waiver in waivers if waiver.is_about(each, target) and not waiver.defect(today))
                each.waived = next((waiver.terms for waiver in in_force), None)
        return found


def unapplied_limits(limits: Mapping[str, float], differences: Sequence[Difference]) -> Iterator[Gap]:
    """Yields a gap for each limit that nothing was held to, since none may be skipped in silence."""
    held = {(each.aspect, each.part) for each in differences if each.state == "unknown" or _has_a_limit(each)}
    applied = {key for measure in MEASURES if (measure.aspect, measure.part) in held for key in measure.limit_keys}
    for key in (key for key in limits if key not in applied):
        why = f"The limit {key} could not be applied: nothing required measured it on both targets, without stand-ins."
        yield Gap(why=why, remedy="Run a check that measures it on both, or remove the limit.")


def _has_a_limit(difference: Difference) -> bool:
    return bool(difference.figures and difference.figures.limit)


def _recorded(results: TargetResults, as_it_ran: TargetResults) -> RecordedSide:
    repositories = {model.repository for model in as_it_ran.models}
    return RecordedSide(results.runs, results.results, repositories, results.is_running)


def _require_known_models(settings: Settings, models: set[str]) -> None:
    if not settings.signoff.repositories and (unknown := settings.tolerances.keys() - models):
        raise BadInput(f"[tolerances]: neither side has a model '{min(unknown)}'. {nearest(min(unknown), models)}")


def _what_differs(baseline: TargetResults, candidate: TargetResults) -> Iterator[str]:
    server = "the server" if baseline.is_running or candidate.is_running else "Triton"  # an address may be any
    there, here = ({server: side.target.digest or side.target.name} | _traits(side) for side in (baseline, candidate))
    for name in (name for name in there | here if there.get(name) != here.get(name) and name not in _SENT_TO_BOTH):
        files = _other_files(baseline, candidate) if name == _FILES else []
        yield f"{name} ({', '.join(some_of(files, _MOST_FILES))})" if files else name


def _other_files(*sides: TargetResults) -> list[str]:
    there, here = ({each for run in side.runs for each in run.file_marks.items()} for side in sides)
    return sorted({path for path, _ in there ^ here}) if there and here else []


def _traits(side: TargetResults) -> dict[str, object]:
    traits: dict[str, object] = {_FILES: {run.repository_digest for run in side.runs}}
    for run in side.runs:
        traits |= conditions_of(run) | {f"the backend {name}": folder for name, folder in run.backends.items()}
        traits["server.flags"] = run.setup.flags if run.setup else []  # those that were used, of all that were given
        if run.setup and run.setup.mounts:
            traits["server.mounts"] = run.setup.mounts, run.setup.mounted_hash
    return traits
