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
    for each in (each for each in differences if each.stands_as("worse")):
        named = {"difference": each.aspect, **({"part": each.part} if each.part else {}), "model": each.of.name}
        wanted.append((named | {"release": target.server_version or target.name}, []))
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
    real = [seen for seen in candidate.results if seen.real]
    unwaived = [
        seen
        for seen in real
        if waivable(seen.result)
        and not find_waiver(waivers, seen.result, seen.target, today, known_impact(seen, baseline))
    ]
    for waiver in waivers:
        if waiver.difference or (waiver.check or "").startswith(TIMING):
            remark = _remark_on_differences(waiver, differences, candidate.target, today)
        elif waiver.check and waiver.check not in candidate.names:
            remark = f"names no check of these runs. {nearest(waiver.check, candidate.names)}"
        else:
            remark = _remark_on_checks(waiver, real, candidate.target, today) or _left_over(waiver, unwaived)
        if remark:
            yield f"The waiver for {waiver.subject} {remark}"


def _remark_on_differences(
    waiver: Waiver, found: Sequence[Difference], target: TargetRecord, today: date
) -> str | None:
    models = {name.lower() for each in found for name in (each.of.name, each.of.renamed_to) if name}
    if waiver.model and waiver.model not in models:
        return f"names no model of this comparison. {nearest(waiver.model, models)}"
    needed = [each for each in found if each.state in ("worse", "unknown") and _widened(waiver).is_about(each, target)]
    if not needed:
        return "is not needed here: nothing that it names is worse."
    return _why_it_is_idle(waiver, target, today, is_for_another=not waiver.is_about(needed[0], target))


def _remark_on_checks(waiver: Waiver, real: Sequence[SourcedResult], target: TargetRecord, today: date) -> str | None:
    concerned = [seen for seen in real if _is_about(waiver, seen)]
    if any(seen.passed for seen in concerned) and not any(seen.failed or waivable(seen.result) for seen in concerned):
        return "is no longer needed on this target: the check passed."
    is_for_another = not concerned and any(_is_about(_widened(waiver), seen) for seen in real)
    return _why_it_is_idle(waiver, target, today, is_for_another=is_for_another)


def _why_it_is_idle(waiver: Waiver, target: TargetRecord, today: date, *, is_for_another: bool) -> str | None:
    if defect := waiver.defect(today):
        return f"{defect}, so it does not count."
    if not is_for_another:
        return None
    limits = waiver.model_dump(include={"release", "engine", "gpu"}, exclude_none=True)
    here = f" This is {describe_target(target)}." if waiver.release else ""
    return f"does not apply here: it is for {', '.join(map(' '.join, limits.items()))}.{here}"


def _left_over(waiver: Waiver, unwaived: Sequence[SourcedResult]) -> str | None:
    brought = dict.fromkeys(str(seen.key) for seen in unwaived if waiver.impact and _is_about(waiver, seen))
    return f"does not cover those that the baseline does not show: {', '.join(brought)}." if brought else None


def _is_about(waiver: Waiver, seen: SourcedResult) -> bool:
    return waiver.concerns(seen.result, seen.target, known_impact_of(seen.check, seen.predicted))


def _widened(waiver: Waiver) -> Waiver:
    return waiver.model_copy(update={"release": None, "engine": None, "gpu": None})
