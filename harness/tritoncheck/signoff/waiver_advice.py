"""Suggests waivers to paste, and says what is wrong with the existing ones."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta

from tritoncheck.record.labels import upstream_status
from tritoncheck.reporting.text import printable
from tritoncheck.settings.policy import PLACEHOLDER, Waiver, waivable
from tritoncheck.signoff.target_results import SourcedResult, TargetResults
from tritoncheck.support.wording import nearest

SUGGESTED_LIFE = timedelta(days=90)


def to_paste(unwaived: Iterable[SourcedResult], today: date) -> str:
    """Returns TOML for each result that a waiver can cover, narrowed to this release and engine."""
    blocks: dict[str, str] = {}
    for observation in unwaived:
        check, result, target = observation.check, observation.result, observation.target
        if waivable(result):
            fields = {"check": f"{check.case}.{check.check}", "release": target.server_version or target.name}
            fields |= {"model": check.model} if check.model else {"engine": check.engine} if check.engine else {}
            fields |= {"reason": PLACEHOLDER, "owner": PLACEHOLDER}
            # A JSON string is also a TOML string.
            body = "\n".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in fields.items())
            status = "a known race that did not fire" if result.race_missed else upstream_status(check, result)
            comments = "".join(f"# {' '.join(printable(line).split())}\n" for line in (status, *check.reports))
            blocks.setdefault(body, f"[[waivers]]\n{comments}{body}\nexpires = {today + SUGGESTED_LIFE}")
    return "\n\n".join(blocks.values())


def review(waivers: Sequence[Waiver], candidate: TargetResults, today: date) -> Iterator[str]:
    known = candidate.names
    real = [seen for found in candidate.observations.values() for seen in found if seen.real]
    for waiver in waivers:
        concerned = [seen for seen in real if waiver.concerns(seen.result, seen.target)]
        needed = any(seen.failed or waivable(seen.result) for seen in concerned)
        title = f"The waiver for {waiver.check}"
        if waiver.check not in known:
            yield f"{title} names no check of these runs. {nearest(waiver.check, known)}"
        elif not needed and any(seen.passed for seen in concerned):
            yield f"{title} is no longer needed on this target: the check passed."
        elif defect := waiver.defect(today):
            yield f"{title} {defect}, so it does not count."
        elif not concerned and any(_widened(waiver).concerns(seen.result, seen.target) for seen in real):
            limits = waiver.model_dump(include={"release", "engine", "gpu"}, exclude_none=True)
            yield f"{title} does not apply here: it is for {', '.join(map(' '.join, limits.items()))}."


def _widened(waiver: Waiver) -> Waiver:
    return waiver.model_copy(update={"release": None, "engine": None, "gpu": None})
