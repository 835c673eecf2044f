"""Builds the summary that ends a run's terminal output."""

from collections import defaultdict
from pathlib import Path

from tritoncheck.record.labels import check_name
from tritoncheck.record.outcome import Repeats, Triage, caveats_on_models, outcome, triage
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.schema import Result, Verdict
from tritoncheck.record.triage import MOST_UNFOLDED
from tritoncheck.reporting.failure_lines import failure_lines
from tritoncheck.reporting.matrix import cases_by_target, failure_rates

_MOST_NAMED = 3


def summarise(recorded: RecordedRun, folder: Path) -> list[str]:
    """Returns the summary's lines. They name what was skipped, excused or never started, which pytest omits."""
    run, lines = recorded.run, []
    if len(run.targets) == 1 and (version := (target := run.targets[0]).server_version):
        engines = "".join(f", {name} {version}" for name, version in target.engines.items())
        server = "A server of unknown version" if version == "unknown" else f"Triton Inference Server {version}"
        lines.append(f"{server} ({target.kind}, {target.runtime}{engines})")
    lines += _findings(recorded)
    by_reason = defaultdict(list)
    for result in recorded.results:
        inapplicable = len(run.targets) == 1 and result.verdict is Verdict.NOT_APPLICABLE
        if _is_unshown(result) or inapplicable or result.verdict is Verdict.NOT_RUN:
            by_reason[result.verdict, result.message.partition("\n")[0]].append(check_name(result))
    for (verdict, reason), names in by_reason.items():
        which = ", ".join(dict.fromkeys(names)) if len(set(names)) <= _MOST_NAMED else f"{len(names)} checks"
        lines.append(f"{verdict}: {which}: {reason if verdict is Verdict.ERROR else reason[:200]}")
    tables = [cases_by_target(recorded) if len(run.targets) > 1 else "", failure_rates(recorded)]
    lines += [f"\n{table}" for table in tables if table]
    lines += [*run.notes, *caveats_on_models(recorded.results), *(f"error: {problem}" for problem in run.problems)]
    return [*lines, str(outcome(recorded)), f"Reports: {folder / 'index.html'}, junit.xml"]


def explained_in_full(recorded: RecordedRun, is_verbose: bool) -> list[str]:
    """Returns the ids of the results that pytest should explain, in order. Many known bugs would bury the new ones."""
    found = triage(recorded)
    known = _unwaived(found.yours + found.others)
    shown = found.new + (known if is_verbose or len(known) <= MOST_UNFOLDED else [])
    return [result.id for group in shown for result in group.results]


def _findings(recorded: RecordedRun) -> list[str]:
    found = triage(recorded)
    if len(recorded.run.targets) > 1:  # the table of cases shows the waived ones
        found = Triage(found.new, _unwaived(found.yours), _unwaived(found.others))
    if not (found.yours or found.others):
        return []  # pytest has just listed the new ones
    started = [group for group in found.new if not _is_unshown(group.worst)]
    lines = failure_lines(recorded, Triage(started, found.yours, found.others))
    if _unwaived(found.yours + found.others):
        lines.append(
            "A known bug is failed until it is waived. `tritoncheck signoff` prints the waivers, and -v the details."
        )
    return lines


def _unwaived(groups: list[Repeats]) -> list[Repeats]:
    return [group for group in groups if group.worst.verdict is Verdict.FAILED]


def _is_unshown(result: Result) -> bool:
    """Tells whether the check never started, so that pytest says nothing of it."""
    return result.verdict is Verdict.ERROR and not result.seconds
