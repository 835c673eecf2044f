"""Walking and removing folders."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path


def walk(folder: Path, closed: Collection[str] = (), above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Everything below `folder` but Python's bytecode, in order, and with each folder before its contents.

    Links are followed, except into a folder that holds them. Folders named in `closed` are listed but not entered.
    """
    above = (*above, folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name != "__pycache__":
            yield entry
            if entry.name not in closed and entry.is_dir() and entry.resolve() not in above:
                yield from walk(entry, closed, above)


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
