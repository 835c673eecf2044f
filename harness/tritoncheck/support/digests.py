"""Computes the hashes that tie a run to what it tested."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache as memoise, partial
from pathlib import Path
from typing import Any

from tritoncheck.support import cache
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import walk
from tritoncheck.support.grouping import grouped

_SMALLEST_REMEMBERED = 4 << 20
_SETTLED_SECONDS = 2  # a file's times are coarse, so one that has only just changed could change again unseen
_MOST_MARKS = 2000

Entries = list[tuple[Path, str]]  # each path in a folder, with the hash of its contents


def folder_digest(folder: Path, parts: Iterable[str] = ("",)) -> str:
    """Hashes the names and contents in these `parts` of the folder, through links, but no mode, date or place."""
    return digest_of_entries(entry_digests(folder, parts))


def entry_digests(folder: Path, parts: Iterable[str] = ("",)) -> Entries:
    try:
        roots = [folder / part for part in parts if not part or (folder / part).is_dir()]
        entries = [entry for root in roots for entry in walk(root, closed=[".git"])]
        with ThreadPoolExecutor() as pool:
            large = {entry: pool.submit(_of_large_file, entry) for entry in entries if _is_large(entry)}
            return [(e.relative_to(folder), large[e].result() if e in large else _of_entry(e)) for e in entries]
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from None


def digest_of_entries(entries: Entries) -> str:
    whole = hashlib.sha256()
    for path, content in entries:
        whole.update(os.fsencode(path) + f"\0{content}\0".encode())
    return f"sha256:{whole.hexdigest()}"


def file_marks(repositories: Iterable[Entries]) -> dict[str, str]:
    """Returns a mark for each file, or for each folder if they are many. It is too short to confirm a guess."""
    files = [(path, content) for entries in repositories for path, content in entries if content != "folder"]
    for depth in (None, 3, 2, 1):
        if len(groups := grouped(files, partial(_name_of, depth))) <= _MOST_MARKS:
            break
    return {name: digest_of_entries(own)[-4:] for name, own in groups.items()}


def _name_of(depth: int | None, entry: tuple[Path, str]) -> str:
    return os.fsencode(Path(*entry[0].parts[:depth])).decode(errors="replace")


def file_digest(file: Path) -> str:
    return _of_large_file(file) if _is_large(file) else _of_entry(file)


def slow_hash(name: str, value: Any) -> str:
    """Returns a hash that shows whether two runs had the same value, yet makes guessing the value expensive.

    Its salt is the name alone, since runs on different machines have to agree.
    """
    return _scrypt(name, json.dumps(value, sort_keys=True, default=str))


@memoise
def _scrypt(name: str, text: str) -> str:
    return hashlib.scrypt(text.encode(), salt=f"tritoncheck {name}".encode(), n=2**14, r=8, p=1, dklen=12).hex()


def _is_large(entry: Path) -> bool:
    return entry.is_file() and entry.stat().st_size >= _SMALLEST_REMEMBERED


def _of_entry(entry: Path) -> str:
    if not entry.is_file():
        return "folder" if entry.is_dir() else "other"
    digest = hashlib.sha256()
    with entry.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _of_large_file(file: Path) -> str:
    """Hashes a large file once, and again only when its ctime changes, which no program can set back."""
    status = file.stat()
    state = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
    memo = cache.root() / "digests" / hashlib.sha256(os.fsencode(file.resolve())).hexdigest()
    with suppress(OSError):
        if (known := memo.read_text()).startswith(state) and known.endswith("\n"):
            return known.removeprefix(state).strip()
    settled = time.time() - status.st_ctime > _SETTLED_SECONDS
    digest = _of_entry(file)
    if settled:
        with suppress(OSError):  # a read-only cache costs only time
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(f"{state}{digest}\n")
    return digest
