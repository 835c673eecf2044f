"""Tells new failures from known bugs, and orders them in the same way for every report."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from tritoncheck.record.case_traits import IMPACTS, concerns_models
from tritoncheck.record.schema import ON_REPOSITORY, Check, Result, Run, Verdict

MOST_UNFOLDED = 5  # known bugs; so few are as quickly read in full


class Part(IntEnum):
    NEW = 0  # failures that nothing predicted, and errors
    YOURS = 1  # known bugs that concern the user's models
    OTHER = 2


class Rank(NamedTuple):
    """A rank sorts what a reader should see first to the front."""

    part: Part
    is_error: bool
    mildness: int  # of the impact


def rank(check: Check, result: Result, features_used: Iterable[str] | None, *, is_known: bool) -> Rank:
    """Puts new failures first, then known bugs that concern the user's models, and in each part the worst first."""
    is_yours = check.engine == ON_REPOSITORY or concerns_models(check.concerns, features_used or [])
    part = Part.NEW if not is_known else Part.YOURS if is_yours else Part.OTHER
    # A case that declares no impact may have the worst.
    mildness = next((place for place, impact in enumerate(IMPACTS) if impact == check.impact), -1)
    return Rank(part, result.verdict is Verdict.ERROR, mildness)


def rank_in_run(run: Run, check: Check, result: Result) -> Rank:
    """Ranks a result for a run's own reports, in which a waived failure is a known one too."""
    is_known = result.verdict is Verdict.KNOWN or shows_known_bug(run, check, result)
    return rank(check, result, run.features_used, is_known=is_known)


def is_predicted(run: Run, check: Check) -> bool:
    """Tells whether `affects` predicts the check's bug here. It speaks of a stock release with a case's own models."""
    return check.affected and check.engine != ON_REPOSITORY and not (run.fault or run.backends)


def shows_known_bug(run: Run, check: Check, result: Result) -> bool:
    return result.symptom and is_predicted(run, check)
