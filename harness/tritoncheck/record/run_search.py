"""Finds the runs in the folders that the user gives. Whatever looks like a run is read, or refused by name."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tritoncheck.record import own_files
from tritoncheck.record.schema import EARLIER, EVIDENCE, PRIVATE, RESULTS_FILE, RUN_FILE

MERGED_PROPERTY = "merged_runs"  # in the JUnit of a report that has no record beside it
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z")
_PARTS_OF_A_RUN = (EVIDENCE, PRIVATE, EARLIER)
_NOT_NIGHTS = ("prove", "bisect", "compare", "merged")  # what those commands and `report` write under reports/


def run_folders(paths: Iterable[Path]) -> list[Path]:
    """Returns the runs at or below each path. A path with none is returned as it is, and fails when it is read."""
    folders: list[Path] = []
    for path in paths:
        found: dict[str, Path] = {}
        for folder in _runs_in(path, set()) if path.is_dir() else []:
            found.setdefault(os.path.realpath(folder), folder)
        folders += found.values() or [path]
    return folders


def has_record(folder: Path) -> bool:
    return (folder / RUN_FILE).exists() or (folder / RESULTS_FILE).exists()


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in _ARCHIVES and not path.is_dir()


def _runs_in(folder: Path, visited: set[Path]) -> Iterator[Path]:
    is_top, is_run = not visited, has_record(folder)
    visited.add(folder.resolve())
    if is_run or (not is_top and _has_lost_its_record(folder)):
        yield folder
    # `latest` is a link to one of the others, which should be found under its own name.
    for entry in sorted(folder.iterdir(), key=lambda entry: (entry.is_symlink(), entry)):
        if entry.name in _PARTS_OF_A_RUN or (entry.name in _NOT_NIGHTS and is_top and not has_record(entry)):
            continue
        if entry.is_dir() and entry.resolve() not in visited:
            yield from _runs_in(entry, visited)
        elif not is_run and (is_archive(entry) or not entry.exists()):
            yield entry


def _has_lost_its_record(folder: Path) -> bool:
    junit = folder / "junit.xml"
    if own_files.is_ours(junit):
        return f'name="{MERGED_PROPERTY}"'.encode() not in junit.read_bytes()
    return (folder / EVIDENCE).is_dir()
