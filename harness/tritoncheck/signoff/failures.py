"""Describes the failed and the waived checks of a sign-off, in the order for reading."""

from collections.abc import Mapping, Sequence

from tritoncheck.record.labels import upstream_status
from tritoncheck.record.sourced import Key, SourcedResult
from tritoncheck.record.triage import Part, Rank, rank
from tritoncheck.settings.policy import Waiver, waivable
from tritoncheck.signoff.answer import Failure, Waived
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import first_line


def failures(
    failed: Sequence[SourcedResult], candidate: TargetResults, baseline: TargetResults | None, *, accepted: bool = False
) -> list[Failure]:
    """Returns a failure for each way in which a check failed. None of those that are `accepted` is new."""
    ranked = []
    for seen, *_ in grouped(failed, lambda seen: (seen.key, seen.result.symptom, seen.predicted)).values():
        is_known = seen.predicted and seen.result.symptom
        is_regression = is_known and baseline is not None and baseline.may_lack_bug(seen.key)
        place = _rank(seen, candidate, is_known=accepted or (is_known and not is_regression))
        failure = Failure(
            check=str(seen.key),
            impact=seen.check.impact,
            concerns_models=place.part is Part.YOURS,
            message=first_line(seen.result.message),
            cause=seen.result.diagnosis.cause if seen.result.diagnosis else None,
            status=upstream_status(seen.run, seen.check, seen.result),
            known_upstream=is_known,
            regression=is_regression,
            waivable=waivable(seen.result),
            reports=seen.check.reports,
            run=seen.folder,
            rerun=seen.result.rerun_command(seen.check),
        )
        ranked.append((place, failure))
    return [failure for _, failure in sorted(ranked, key=lambda pair: pair[0])]


def waived(waivers: Mapping[Key, Waiver], candidate: TargetResults) -> list[Waived]:
    shown = {key: max(candidate.observations[key], key=lambda seen: seen.failed) for key in waivers}
    ranks = {key: _rank(seen, candidate, is_known=True) for key, seen in shown.items()}
    return [
        Waived(
            check=str(key),
            impact=shown[key].check.impact,
            concerns_models=ranks[key].part is Part.YOURS,
            waiver=waivers[key],
        )
        for key in sorted(waivers, key=ranks.__getitem__)
    ]


def _rank(seen: SourcedResult, candidate: TargetResults, *, is_known: bool) -> Rank:
    used = {feature for run in candidate.runs for feature in run.features_used or []}
    return rank(seen.check, seen.result, used, is_known=is_known)
