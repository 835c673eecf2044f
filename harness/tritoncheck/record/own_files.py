"""Tells the files that tritoncheck wrote from someone else's of the same name, which it must never replace."""

import re
from collections.abc import Iterable
from pathlib import Path

from tritoncheck.support.errors import BadInput

REPORTS = ("junit.xml", "index.html", "summary.md")
SIGNOFF_PAGE = "signoff.html"
SIGNOFF = ("signoff.json", "signoff.md", SIGNOFF_PAGE)

_BEGINNINGS = {
    "run.json": rb'"harness_version"',
    "junit.xml": rb'<testsuites [^>]*name="tritoncheck"',
    "index.html": rb"<title>tritoncheck: ",
    SIGNOFF_PAGE: rb"<title>tritoncheck: ",
    "summary.md": rb"^## tritoncheck: ",
    "signoff.json": rb'"answer": "(GO|NO-GO|INCOMPLETE)",\s+"decided"',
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
            raise BadInput(f"{path} was not written by tritoncheck, and would be lost. Choose another --report-dir.")
