"""Defines what `bisect` can look for. Each search says of a release that it is bad, good, or (None) neither."""

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.differences.sides import Rules, differences_between
from tritoncheck.proving import bisection
from tritoncheck.proving.trials import Shown, Trials, cases_named, describe, shown_by_all
from tritoncheck.record.comparisons import Evidence
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.schema import Verdict
from tritoncheck.settings.file import Settings
from tritoncheck.signoff.target_results import gather
from tritoncheck.signoff.upgrade import Upgrade
from tritoncheck.support import privacy
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest


class CaseSearch:
    """Looks for a case's symptom."""

    find_changes = staticmethod(bisection.changes)

    def __init__(self, name: str, settings: Settings) -> None:
        case_name, _, only = name.partition(".")
        (case,) = cases_named([case_name], settings)
        unsuited = "no" if settings.model_repository else "only"
        known = [c.name for c in case.checks if c.needs.repository != unsuited]
        if not known:
            raise BadInput(
                f"{case.name} runs {'only without' if settings.model_repository else 'only with'} a --model-repository."
            )
        self.name, self.is_a_race = name, case.declaration.race
        self._checks = [(case.name, check) for check in known if only in ("", check)]
        if not self._checks:
            raise BadInput(f"{case.name} has no check '{only}'. {nearest(only, known)}")

    def observe(self, trials: Trials, label: str, release: str) -> tuple[bool | None, str]:
        shown, result = shown_by_all(trials.run(label, self._checks, triton=release))
        if shown not in (Shown.SYMPTOM, Shown.PASS):
            return None, f" ({describe(result)})"
        attempts = f" in {result.attempts} attempts" if result.attempts else ""
        return shown is Shown.SYMPTOM, attempts + (" (simulated)" if result.simulated else "")


class ModelSearch:
    """Looks for a model that fails, or that answers otherwise than on the oldest release on which all pass."""

    name, is_a_race = "The repository", False
    find_changes = staticmethod(bisection.changes_from_first_good)

    def __init__(self, settings: Settings) -> None:
        if not settings.model_repository:
            raise BadInput("Give bisect a case, or a --model-repository.")
        self._first: RecordedRun | None = None

    def observe(self, trials: Trials, label: str, release: str) -> tuple[bool | None, str]:
        recorded = trials.start(label, {"triton": release}, ["-k", "model_ready or model_answers"])
        if failed := [result for result in recorded.results if result.verdict is Verdict.FAILED]:
            return True, f" ({describe(failed[0])})"
        differences = self._answers_beside_the_first(recorded)
        if worse := [each for each in differences if each.state == "worse"]:
            return True, self._describe(worse[0])
        if unsure := [
            result for result in recorded.results if result.verdict is not Verdict.PASSED or result.simulated
        ]:
            return None, f" ({'it ran on simulated GPUs' if unsure[0].simulated else describe(unsure[0])})"
        if unknown := [each for each in differences if each.state == "unknown"]:
            return None, self._describe(unknown[0])
        if self._first:
            return False, ""
        self._first = recorded
        return False, " (the oldest on which every model answers, so its answers are taken to be right)"

    def _answers_beside_the_first(self, recorded: RecordedRun) -> list[Difference]:
        if not self._first:
            return []
        evidence = Evidence([recorded], [self._first])
        upgrade = Upgrade.between(gather([self._first]), gather([recorded]), evidence, Settings())
        return [each for each in differences_between(upgrade.sides, Rules()) if each.aspect == ANSWERS]

    def _describe(self, found: Difference) -> str:
        """A comparison calls its baseline production, which here is only the oldest good release."""
        assert self._first
        text = privacy.public(found.text).replace("production", self._first.run.targets[0].name)
        return f" ({found.of}: {found.title}: {text})"
