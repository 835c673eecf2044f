"""Sums up many small findings as one difference, so that its name stays the same from night to night."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tritoncheck.differences.difference import GRAVEST_FIRST, Compared, Difference, State
from tritoncheck.differences.exhibit import MOST_EXHIBITS, Exhibit
from tritoncheck.record.schema import Verdict
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import first_line, some_of

_MOST_SUBJECTS = 4


class Deviation(NamedTuple):
    state: State
    subject: str
    predicate: str
    detail: str | None = None
    exhibit: Exhibit | None = None


def summed_up(of: Compared, aspect: str, deviations: Iterable[Deviation], same: str) -> Difference:
    """Its text is the gravest deviation, and its evidence has the others. Deviations with one predicate become one."""
    in_order = sorted(deviations, key=lambda deviation: GRAVEST_FIRST.index(deviation.state))
    if not in_order:
        return Difference(of=of, aspect=aspect, state="same", text=same)
    first, *others = (
        _sentence(alike) for alike in grouped(in_order, lambda each: (each.state, each.predicate)).values()
    )
    found = Difference(of=of, aspect=aspect, state=in_order[0].state, text=first, evidence=some_of(others))
    found.exhibits = [each.exhibit for each in in_order if each.exhibit][:MOST_EXHIBITS]
    return found


def _sentence(alike: Sequence[Deviation]) -> str:
    first = alike[0]
    _, *others = dict.fromkeys(deviation.subject for deviation in alike)
    detail = f": {first.detail}" if first.detail else ""
    likewise = f" (likewise {'; '.join(some_of(others, _MOST_SUBJECTS))})" if others else ""
    return f"{first.subject} {first.predicate}{detail}{likewise}"


def missing_record(of: Compared, aspect: str, tried: Sequence[SourcedResult], *, has_the_candidate: bool) -> Difference:
    """`tried` are production's results of the check. What keeps the candidate's from a record is a gap of its own."""
    if not has_the_candidate:
        return Difference(of=of, aspect=aspect, state="not_compared", text="the candidate's runs did not record it")
    if failed := [seen for seen in tried if seen.result.verdict in (Verdict.FAILED, Verdict.ERROR, Verdict.KNOWN)]:
        why = first_line(failed[0].result.message).removesuffix(".")
        return Difference(of=of, aspect=aspect, state="unknown", text=f"production could not be asked: {why}")
    return Difference(of=of, aspect=aspect, state="not_compared", text="production's runs did not record it")
