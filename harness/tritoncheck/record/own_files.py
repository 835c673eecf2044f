"""Tells the files that tritoncheck wrote from someone else's of the same name, which it must never replace."""

import re
from collections.abc import Iterable
from pathlib import Path

from tritoncheck.record.schema import PRIVATE
from tritoncheck.support import privacy
from tritoncheck.support.errors import BadInput

REPORTS = ("junit.xml", "index.html", "summary.md")
SIGNOFF_PAGE, SIGNOFF_JSON = "signoff.html", "signoff.json"
SIGNOFF = (SIGNOFF_JSON, "signoff.md", SIGNOFF_PAGE)

OUTPUT_HEADING = "The output of tritoncheck run:\n"
_OUTPUT = re.compile(re.escape(OUTPUT_HEADING.encode()) + rb"|=+ test session starts")
_BEGINNINGS = {
    ".gitignore": re.escape(privacy.GITIGNORE.encode()),
    "run.json": rb'"harness_version"',
    "comparison.json": rb'"harness_version"',
    "junit.xml": rb'<testsuites [^>]*name="tritoncheck"',
    "index.html": rb"<title>tritoncheck: ",
    SIGNOFF_PAGE: rb"<title>tritoncheck: ",
    "summary.md": rb"^## tritoncheck: ",
    SIGNOFF_JSON: rb'"answer": "(GO|NO-GO|INCOMPLETE)",\s+"decided"',
    "signoff.md": rb"^# (GO|NO-GO|INCOMPLETE): .*\s+Checks: ",
}


def is_ours(path: Path) -> bool:
    if path.name not in _BEGINNINGS or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(_BEGINNINGS[path.name], file.read(4096)))


def require_replaceable(folder: Path, names: Iterable[str]) -> None:
    for path in (folder / name for name in names):
        if path.exists() and not is_ours(path):
            raise _not_ours(path)


def require_private_folder_to_be_ours(folder: Path) -> None:
    """Refuses someone else's folder of that name, whose mode and files would be changed."""
    private = folder / PRIVATE
    if private.exists() and not (is_ours(private / ".gitignore") or _holds_nothing(private)):
        raise _not_ours(private)


def require_only_runs(folder: Path) -> None:
    """Refuses a folder that holds anything but runs, each with its terminal output beside it."""
    if folder.exists() and not folder.is_dir():
        raise _not_ours(folder)
    for entry in sorted(folder.glob("[!.]*")):
        if not (_is_output_of_a_run(entry) or is_ours(entry / "run.json") or _holds_nothing(entry)):
            raise _not_ours(entry)


def require_replaceable_output(path: Path) -> None:
    if path.exists() and not _is_output_of_a_run(path):
        raise _not_ours(path)


def _is_output_of_a_run(path: Path) -> bool:
    if path.suffix != ".txt" or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_OUTPUT.match(file.read(200)))


def _holds_nothing(path: Path) -> bool:
    return path.is_dir() and not any(path.glob("[!.]*"))


def _not_ours(path: Path) -> BadInput:
    return BadInput(f"{path} was not written by tritoncheck, and would be lost. Choose another --report-dir.")
