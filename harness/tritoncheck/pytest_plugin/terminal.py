"""Builds the summary that ends a run's terminal output."""

from collections import defaultdict
from pathlib import Path

from tritoncheck.record.labels import check_name
from tritoncheck.record.outcome import made_up_note, outcome
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.schema import Verdict
from tritoncheck.reporting.matrix import cases_by_target, failure_rates

_MOST_NAMED = 3
_EXCUSED = (Verdict.KNOWN, Verdict.NOT_APPLICABLE)


def summarise(recorded: RecordedRun, folder: Path) -> list[str]:
    """Returns the summary's lines. They name what was skipped, excused or never started, which pytest omits."""
    run, lines = recorded.run, []
    if len(run.targets) == 1 and (target := run.targets[0]).server_version:
        engines = "".join(f", {name} {version}" for name, version in target.engines.items())
        lines.append(f"Triton Inference Server {target.server_version} ({target.kind}, {target.runtime}{engines})")
    by_reason = defaultdict(list)
    for result in recorded.results:
        unshown = result.verdict is Verdict.ERROR and not result.seconds
        if unshown or result.verdict is Verdict.NOT_RUN or (len(run.targets) == 1 and result.verdict in _EXCUSED):
            by_reason[result.verdict, result.message.partition("\n")[0]].append(check_name(result))
    for (verdict, reason), names in by_reason.items():
        which = ", ".join(dict.fromkeys(names)) if len(set(names)) <= _MOST_NAMED else f"{len(names)} checks"
        lines.append(f"{verdict}: {which}: {reason if verdict is Verdict.ERROR else reason[:200]}")
    tables = [cases_by_target(recorded) if len(run.targets) > 1 else "", failure_rates(recorded)]
    lines += [f"\n{table}" for table in tables if table]
    lines += [*run.notes, *made_up_note(recorded.results), *(f"error: {problem}" for problem in run.problems)]
    return [*lines, str(outcome(recorded)), f"Reports: {folder / 'index.html'}, junit.xml"]
