"""Walks, opens up and removes folders, and replaces files safely."""

import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tritoncheck.support.errors import BadInput


def walk(folder: Path, closed: Collection[str] = (), above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yields everything below `folder` but Python's bytecode, in order, with each folder before its contents.

    Links are followed, except into a folder that holds them. Folders named in `closed` are listed but not entered.
    """
    above = (*above, folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name != "__pycache__":
            yield entry
            if entry.name not in closed and entry.is_dir() and entry.resolve() not in above:
                yield from walk(entry, closed, above)


def sample_files(path: Path) -> list[Path]:
    """Returns the file itself, or the files below a folder without those that a desktop leaves there."""
    if not path.is_dir():
        return [path]
    files = [file for file in walk(path, [".git"]) if not file.is_dir()]
    return [file for file in files if not any(map(is_litter, file.relative_to(path).parts))]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("thumbs.db", "desktop.ini", "__macosx")


def remove_tree(folder: Path) -> None:
    """Removes as much as can be, even from folders that a model or a mount has made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, inner, _ in os.walk(folder):
        for path in (Path(parent, name) for name in inner if not Path(parent, name).is_symlink()):
            with suppress(OSError):
                path.chmod(0o700)
            with suppress(OSError):
                path.rmdir()
    shutil.rmtree(folder, ignore_errors=True)


def make_readable(folder: Path, except_for: Path | None = None) -> None:
    """Lets a server that runs as another user read `folder`, whatever our umask is."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink() and except_for not in (path, *path.parents):
            mode = path.stat().st_mode
            path.chmod(mode | (0o555 if mode & 0o100 else 0o444))


def write_whole(path: Path, text: str, mode: int = 0o666) -> Path:
    """Replaces a file so that a kill or a full disk leaves the old one or the new one, never half of one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode)
        draft.write_text(text, encoding="utf-8")
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if not isinstance(content, dict):
        raise BadInput(f"{path} does not hold a JSON object.")
    return content
