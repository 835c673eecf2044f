"""Suggests waivers to paste, and says what is wrong with the existing ones."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta

from tritoncheck.differences.difference import Difference
from tritoncheck.record.case_traits import IMPACTS
from tritoncheck.record.labels import describe_target, name_without_model, upstream_status
from tritoncheck.record.schema import TargetRecord
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.reporting.text import printable
from tritoncheck.settings.policy import PLACEHOLDER, TIMING, Waiver, find_waiver, known_impact_of, waivable
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import nearest

SUGGESTED_LIFE = timedelta(days=90)


def known_impact(seen: SourcedResult, baseline: TargetResults | None) -> str | None:
    """Returns the impact by which a waiver may cover the result. A bug that the upgrade brings has to be named."""
    return known_impact_of(seen.check, seen.predicted and not (baseline and baseline.may_lack_bug(seen.key)))


def to_paste(
    unwaived: Iterable[SourcedResult],
    differences: Iterable[Difference],
    baseline: TargetResults | None,
    target: TargetRecord,
    today: date,
) -> str:
    """Returns TOML with a waiver for each impact among the known bugs, and for whatever else has to be named."""
    by_impact = grouped((seen for seen in unwaived if waivable(seen.result)), lambda seen: known_impact(seen, baseline))
    wanted = [
        (_fields(seen, impact), _about_all(by_impact[impact]) if impact else _about_one(seen))
        for impact in (None, *IMPACTS)
        for seen in by_impact.get(impact, [])[: 1 if impact else None]
    ]
    for each in (each for each in differences if each.stands_as("worse") and each.of.is_a_model):
        release = target.server_version or target.name
        wanted.append(({"difference": each.aspect, "model": each.of.name, "release": release}, []))
    blocks: dict[str, str] = {}
    for fields, about in wanted:
        filled = fields | {"reason": PLACEHOLDER, "owner": PLACEHOLDER}
        # A JSON string is also a TOML string.
        body = "\n".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in filled.items())
        comments = "".join(f"# {' '.join(printable(line).split())}\n" for line in about)
        blocks.setdefault(body, f"[[waivers]]\n{comments}{body}\nexpires = {today + SUGGESTED_LIFE}")
    return "\n\n".join(blocks.values())


def _fields(seen: SourcedResult, impact: str | None) -> dict[str, str]:
    check, release = seen.check, seen.target.server_version or seen.target.name
    if impact:
        return {"impact": impact, "release": release}
    narrowed = {"model": check.model} if check.model else {"engine": check.engine} if check.engine else {}
    return {"check": name_without_model(check), "release": release, **narrowed}


def _about_one(seen: SourcedResult) -> list[str]:
    missed = seen.result.race_missed
    status = "a known race that did not fire" if missed else upstream_status(seen.run, seen.check, seen.result)
    return [status, *seen.check.reports]


def _about_all(known: list[SourcedResult]) -> list[str]:
    return textwrap.wrap(f"covers {', '.join(grouped(known, lambda seen: seen.check.case))}", 118)


def review(
    waivers: Sequence[Waiver],
    candidate: TargetResults,
    baseline: TargetResults | None,
    differences: Sequence[Difference],
    today: date,
) -> Iterator[str]:
    known = candidate.names
    real = [seen for found in candidate.observations.values() for seen in found if seen.real]

    def is_left_over(seen: SourcedResult) -> bool:
        found = find_waiver(waivers, seen.result, seen.target, today, known_impact(seen, baseline))
        return waivable(seen.result) and not found

    for waiver in waivers:
        concerned = [seen for seen in real if _is_about(waiver, seen)]
        needed = [seen for seen in concerned if seen.failed or waivable(seen.result)]
        title = f"The waiver for {waiver.subject}"
        if waiver.difference or (waiver.check or "").startswith(TIMING):
            yield from _of_a_difference(
                waiver, [each for each in differences if waiver.is_about(each, candidate.target)], today
            )
        elif waiver.check and waiver.check not in known:
            yield f"{title} names no check of these runs. {nearest(waiver.check, known)}"
        elif not needed and any(seen.passed for seen in concerned):
            yield f"{title} is no longer needed on this target: the check passed."
        elif defect := waiver.defect(today):
            yield f"{title} {defect}, so it does not count."
        elif not concerned and any(_is_about(_widened(waiver), seen) for seen in real):
            limits = waiver.model_dump(include={"release", "engine", "gpu"}, exclude_none=True)
            here = f" This is {describe_target(candidate.target)}." if waiver.release else ""
            yield f"{title} does not apply here: it is for {', '.join(map(' '.join, limits.items()))}.{here}"
        elif waiver.impact and (brought := {str(seen.key): None for seen in needed if is_left_over(seen)}):
            yield f"{title} does not cover those that the baseline does not show: {', '.join(brought)}."


def _of_a_difference(waiver: Waiver, concerned: Sequence[Difference], today: date) -> Iterator[str]:
    title = f"The waiver for {waiver.subject}"
    if not any(each.state in ("worse", "unknown") for each in concerned):
        yield f"{title} is not needed here: nothing that it names is worse."
    elif defect := waiver.defect(today):
        yield f"{title} {defect}, so it does not count."


def _is_about(waiver: Waiver, seen: SourcedResult) -> bool:
    return waiver.concerns(seen.result, seen.target, known_impact_of(seen.check, seen.predicted))


def _widened(waiver: Waiver) -> Waiver:
    return waiver.model_copy(update={"release": None, "engine": None, "gpu": None})
