"""Reads what a sign-off is given: runs with or without a baseline, or whole comparisons."""

from collections.abc import Sequence
from pathlib import Path

from tritoncheck.record import format_1
from tritoncheck.record.comparisons import COMPARISON_FILE, Evidence, read_comparison
from tritoncheck.record.format_1 import is_comparison
from tritoncheck.record.reading import read_run
from tritoncheck.record.run_search import run_folders
from tritoncheck.support.errors import BadInput


def read_runs(runs: Sequence[Path], baseline: Sequence[Path]) -> Evidence:
    candidate, production = (list(map(read_run, run_folders(given))) for given in (runs, baseline))
    return Evidence(candidate, production)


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
        timed_twice = {each.model for each in whole.rounds} & {each.model for each in other.rounds}
        if other.terms != whole.terms or timed_twice:
            raise BadInput(f"{folders[0]} and {folder} are not parts of one comparison. Sign off one at a time.")
        whole.candidate += other.candidate
        whole.production += other.production
        whole.rounds += other.rounds
    return whole
