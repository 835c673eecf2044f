"""Judges whether what the runs showed proves a case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tritoncheck.authoring.catalog import DeclaredCase
from tritoncheck.proving.claims import Claim, provable
from tritoncheck.proving.trials import describe
from tritoncheck.record.schema import Result, Verdict
from tritoncheck.support.grouping import grouped


@dataclass(frozen=True)
class Sighting:
    """A sighting is one result for a claim. A check with parameters has a sighting for each set of them."""

    claim: Claim
    result: Result
    tries: int = 1

    @property
    def failed(self) -> bool:
        return self.result.verdict in (Verdict.FAILED, Verdict.KNOWN) and not self.result.unexpected_pass

    @property
    def holds(self) -> bool:
        if self.claim.fault:
            return self.failed
        return self.result.symptom if self.claim.red else self.result.verdict is Verdict.PASSED

    @property
    def missed_race(self) -> bool:
        return self.claim.race and self.result.verdict is Verdict.NOT_RUN and self.result.attempts is not None

    @property
    def where(self) -> str:
        attempts = f" (after {self.result.attempts} attempts)" if self.claim.red and self.result.attempts else ""
        return f"--fault {self.claim.fault}" if self.claim.fault else f"{self.claim.release}{attempts}"

    @property
    def problem(self) -> str:
        release, result = self.claim.release, self.result
        if self.missed_race:
            return f"the race gave no verdict on {release} in {self.tries} runs: {describe(result)}"
        passed = result.verdict is Verdict.PASSED or result.unexpected_pass
        saw = f"{result.check} passed." if passed else f"got {describe(result)}"
        return f"wanted {'its symptom' if self.claim.red else 'a pass'} on {release}, but {saw}"


@dataclass(frozen=True)
class Proof:
    case: DeclaredCase
    sightings: Sequence[Sighting]

    @property
    def one_sided(self) -> bool:
        """Tells whether some check has no embedded release on which it should pass."""
        return any(all(seen.claim.red for seen in own) for own in self._by_check().values())

    @property
    def by_fault(self) -> bool:
        return any(seen.claim.fault for seen in self.sightings)

    def problems(self, *, allow_missed_races: bool = False) -> list[str]:
        unmet = [seen for seen in self.sightings if not seen.claim.fault and not seen.holds]
        problems = [seen.problem for seen in unmet if not (allow_missed_races and seen.missed_race)]
        problems += self._unnoticed_faults()
        can_fail = {seen.claim.check for seen in self.sightings if seen.claim.red}
        for name in [check.name for check in provable(self.case) if check.name not in can_fail] if can_fail else ["it"]:
            why = "`affects` covers no embedded release, and no Fault is named"
            problems.append(f"{name} cannot be seen to fail: {why}.")
        for name, own in self._by_check().items():
            if not any(seen in unmet for seen in own):
                problems += (f"{name}: {problem}" for problem in _unproved_parts(own))
        return problems

    def _by_check(self) -> dict[str, list[Sighting]]:
        return grouped(self.sightings, lambda seen: seen.result.check)

    def _unnoticed_faults(self) -> Iterator[str]:
        for fault, under_it in grouped(self.sightings, lambda seen: seen.claim.fault).items():
            broken = [seen for seen in under_it if seen.result.verdict is Verdict.ERROR]
            if fault and broken:
                yield f"wanted a failure under {fault}, but got {describe(broken[0].result)}"
            elif fault and not any(seen.failed for seen in under_it):
                yield f"wanted a failure under {fault}, but no check failed."


def _unproved_parts(own: Sequence[Sighting]) -> Iterator[str]:
    """Yields what is unproved about one check, which has to fail at its own assertions, not on the way to them."""
    red = [seen.result for seen in own if seen.claim.red and seen.failed]
    green = [seen.result for seen in own if not seen.claim.red]
    fired = {block for result in red for block in result.symptom_blocks_failed}
    for block in sorted({block for result in green for block in result.symptom_blocks_passed} - fired):
        yield f"the symptom at {block} was never seen. Name a fault that shows it, or make it a check of its own."
    by_fault = any(seen.claim.fault for seen in own)
    failed_once_up = any(result.measurements.start_seconds is not None for result in red)
    if by_fault and not failed_once_up and any(result.assertion_held for result in green):
        yield "no fault made it fail once its server was up, so its assertions were never seen to fail."
    if not green and not all(result.after_a_control for result in red):
        yield "it has no release to pass on, so it needs a control: a judgement that holds before its symptom."
