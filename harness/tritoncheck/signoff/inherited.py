"""Tells which of the candidate's failures production has too."""

from collections.abc import Sequence

from tritoncheck.differences.leaks import beyond_production, holdings_in
from tritoncheck.judges.leaks import growth_of
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.signoff.target_results import TargetResults


def is_inherited(seen: SourcedResult, baseline: TargetResults) -> bool:
    """Tells whether it is an upstream bug with the same symptom there, or memory that grows no faster than there."""
    there = _counterparts(seen, baseline)
    if _shares_its_growth(seen, there):
        return seen.result.symptom or not seen.failed
    is_upstreams = not seen.check.case_digest and not seen.key.repository
    blocks = seen.result.symptom_blocks_failed
    has_the_same_symptom = any(other.result.symptom and other.result.symptom_blocks_failed == blocks for other in there)
    return is_upstreams and seen.result.symptom and has_the_same_symptom


def is_broken_on_both(seen: SourcedResult, baseline: TargetResults) -> bool:
    """Tells whether one of the user's models fails on production too, so that it could show nothing."""
    there = _counterparts(seen, baseline)
    if not seen.key.repository or (seen.result.symptom and (holdings_in([seen]) or not there)):
        return False  # its memory grows faster than production's, or production was not asked the same
    if there:
        return any(other.failed for other in there)
    its_model = [o for o in baseline.results if (o.repository, o.check.model) == (seen.repository, seen.check.model)]
    return bool(its_model) and all(other.failed for other in its_model)


def _counterparts(seen: SourcedResult, baseline: TargetResults) -> list[SourcedResult]:
    return [other for other in baseline.observations.get(seen.key, []) if other.counts]


def _shares_its_growth(seen: SourcedResult, in_production: Sequence[SourcedResult]) -> bool:
    """Tells whether production's memory grows about as fast, wherever this result's was found to grow."""
    here, there = holdings_in([seen]), holdings_in(in_production)
    if not (here and there):
        return False
    faster = beyond_production(there, here, {})
    return any(growth.is_a_sign for growth in growth_of(here)) and not any(growth.is_a_sign for growth in faster)
