"""Hashes what decides the verdicts of one of the user's own cases, so that a sign-off can tell if it was edited."""

import hashlib
import json
from functools import cache
from pathlib import Path

from tritoncheck.authoring.catalog import DeclaredCase, case_folders
from tritoncheck.settings.file import Settings, project_folder
from tritoncheck.support.digests import file_digest
from tritoncheck.support.folders import walk

SEEN_SUFFIX = ".seen.jsonl"  # what `prove --record` writes beside a case, which decides no verdict
_LARGEST_TEXT = 1 << 20
_NEVER_ENTERED = (".git", ".venv", ".pytest_cache", ".ipynb_checkpoints", "reports")


def case_digest(case: DeclaredCase, settings: Settings) -> str | None:
    """Returns None for a packaged case. Parameters are counted too, since they may be read from anywhere."""
    if case.is_packaged:
        return None
    holders = [folder.resolve() for folder in case_folders(settings) if case.path.is_relative_to(folder.resolve())]
    shared = _shared_files(min(holders), project_folder(Path.cwd())) if holders else _helpers(case.path.parent)
    parts = [_of_file(case.path), shared, [check.parameter_counts for check in case.checks]]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


@cache
def _shared_files(folder: Path, project: Path) -> list[str]:
    """Hashes every file in a folder of cases but the tests. If it is the whole project, only code can count."""
    found = [file for file in walk(folder, _NEVER_ENTERED) if file.is_file() and not file.name.startswith(".")]
    others = [file for file in found if not (file.match("test_*.py") or file.match(f"test_*{SEEN_SUFFIX}"))]
    return [_of_file(file) for file in others if file.suffix == ".py" or not project.is_relative_to(folder)]


def _helpers(folder: Path) -> list[str]:
    return [_of_file(file) for file in sorted(folder.glob("[!.]*.py")) if file.is_file() and not file.match("test_*")]


def _of_file(file: Path) -> str:
    if file.stat().st_size > _LARGEST_TEXT:
        return file_digest(file)
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()  # as Git may check it out
