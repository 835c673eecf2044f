"""Finds everything on this machine that pip reads for a requirements file, so that a change to any of it is noticed."""

import hashlib
import os
import re
import shlex
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tritoncheck.support.digests import file_digest

_OPTION = re.compile(r"(--[\w-]+|-\w)[=\s]*(.*)")
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")
# Building a package writes the first of these into its folder. The others are there if it is the whole project.
_NOT_SOURCE = ("*.egg-info", "__pycache__", ".*", "tritoncheck.toml")
_NOT_SOURCE_AT_THE_TOP = ("build", "dist", "reports", "venv")


def requirements_digest(requirements: Path, working_folder: Path) -> str:
    """Hashes the file with all that it includes. For a file that includes nothing, that is the file's own digest."""
    own, *included = _digests(requirements, working_folder, set())
    return hashlib.sha256(" ".join([own, *included]).encode()).hexdigest() if included else own


def _digests(file: Path, working_folder: Path, visited: set[Path]) -> Iterator[str]:
    if not file.is_file():
        yield "missing"
        return
    yield file_digest(file)
    if file.resolve() in visited:
        return
    visited.add(file.resolve())
    for option, value in _entries(file):
        # pip looks for another list beside this one, for a package in its working folder, and for links in both.
        beside, from_here = _local(value, file.parent), _local(value, working_folder)
        if not (beside and from_here):
            continue
        if _is(option, "-r", "--requirement") or _is(option, "-c", "--constraint"):
            yield from _digests(beside, working_folder, visited)
        elif _is(option, "-f", "--find-links"):
            links = beside if beside.exists() else from_here
            archives = [each for each in sorted(links.glob("*")) if each.name.endswith(_ARCHIVES)]
            yield from map(_named_digest, [links] if links.is_file() else archives)
        elif _is(option, "-e", "--editable") or (not option and _looks_like_a_path(value)):
            yield from _of_package(from_here)


def _entries(file: Path) -> Iterator[tuple[str, str]]:
    """Yields each line's option with its value. A requirement has no option, and its value is what to install."""
    content = file.read_bytes()
    text = content.decode("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig", "replace")
    uncommented = "\n".join(re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())
    for written in uncommented.replace("\\\n", "").splitlines():
        line = re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), written).strip()
        if line.startswith("-"):
            for option in filter(None, map(_OPTION.match, re.split(r"\s+(?=-)", line))):
                with suppress(ValueError, IndexError):  # it has no value, or pip will refuse it
                    yield option[1], _without_extras(shlex.split(option[2])[0])
        elif line:
            requirement = re.split(r";|\s--", line)[0].strip()
            yield "", _without_extras(re.sub(r"^[\w.-]+\s*(\[.*\])?\s*@\s*", "", requirement))


def _without_extras(requirement: str) -> str:
    return re.sub(r"\[[\w\s,.-]*\]$", "", requirement)


def _is(option: str, short: str, long: str) -> bool:
    return option == short or (len(option) > len("--r") and long.startswith(option))  # pip takes abbreviations


def _looks_like_a_path(value: str) -> bool:
    return value.startswith((".", "file:")) or "/" in value or value.endswith(_ARCHIVES)


def _local(value: str, folder: Path) -> Path | None:
    if value.startswith("file:"):
        return folder / unquote(urlsplit(value).path)
    return None if "://" in value else folder / value


def _of_package(path: Path) -> Iterator[str]:
    if not path.is_dir():
        yield _named_digest(path)
    for parent, folders, files in os.walk(path):
        left_out = _NOT_SOURCE + (_NOT_SOURCE_AT_THE_TOP if Path(parent) == path else ())
        kept = {name for name in folders + files if not any(fnmatch(name, pattern) for pattern in left_out)}
        folders[:] = sorted(name for name in kept.intersection(folders) if not Path(parent, name, "run.json").exists())
        for name in sorted(kept.intersection(files)):
            yield f"{Path(parent).relative_to(path)}/{_named_digest(Path(parent, name))}"


def _named_digest(file: Path) -> str:
    return f"{file.name}:{file_digest(file) if file.is_file() else 'missing'}"
