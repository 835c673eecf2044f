"""Reads what a sign-off is given: runs with or without a baseline, or whole comparisons."""

from collections.abc import Sequence
from pathlib import Path

from tritoncheck.record import format_1
from tritoncheck.record.comparisons import COMPARISON_FILE, Evidence, read_comparison
from tritoncheck.record.format_1 import is_comparison
from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.record.rounds import SIDES
from tritoncheck.record.run_search import run_folders
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped


def read_runs(runs: Sequence[Path], baseline: Sequence[Path]) -> Evidence:
    return Evidence(_runs_of_one_side(runs), _runs_of_one_side(baseline))


def _runs_of_one_side(paths: Sequence[Path]) -> list[RecordedRun]:
    folders = run_folders(paths)
    for above, runs in grouped(folders, lambda run: run.parent.parent).items():
        if {run.parent.name for run in runs} >= set(SIDES) and is_comparison(above):
            raise BadInput(f"{above} is a comparison, and holds two sides. Give it alone, or the runs of one side.")
    return list(map(read_run, folders))


def comparisons_in(paths: Sequence[Path]) -> list[Path]:
    """Returns the comparisons at or just below the paths. Taken for runs, both sides would count for one target."""
    found = {path: [path] if is_comparison(path) else list(filter(is_comparison, path.glob("*/"))) for path in paths}
    if any(found.values()) and (others := [path for path in paths if not found[path]]):
        raise BadInput(f"{others[0]} is no comparison. To sign off runs, give the candidate's, and a --baseline.")
    return sorted({folder.resolve(): folder for folders in found.values() for folder in folders}.values())


def read_comparisons(folders: Sequence[Path]) -> Evidence:
    """Puts together the shards of one comparison, or comparisons of the same two sides on several machines."""
    whole, *others = (
        read_comparison(folder) if (folder / COMPARISON_FILE).exists() else format_1.read_comparison(folder)
        for folder in folders
    )
    for folder, other in zip(folders[1:], others, strict=True):
        if other.terms != whole.terms or _timed_in(whole) & _timed_in(other):
            raise BadInput(f"{folders[0]} and {folder} are not parts of one comparison. Sign off one at a time.")
        whole.candidate += other.candidate
        whole.production += other.production
        whole.rounds += other.rounds
    return whole


def _timed_in(evidence: Evidence) -> set[tuple[str, str]]:
    return {(each.repository, each.model) for each in evidence.rounds}
