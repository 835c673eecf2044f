"""Keeps downloads and builds between runs.

No entry refers to the cache's own path, so the folder can be moved or copied to another machine.
"""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import make_readable

MARK = ".tritoncheck"  # in each entry, so that clearing the cache spares whatever else is in its folder


def root() -> Path:
    return Path(os.environ.get("TRITONCHECK_CACHE") or user_cache_path("tritoncheck")).expanduser().absolute()


def lock(relative: str) -> FileLock:
    """Returns a lock that keeps two runs from doing the same download or build at once."""
    path = root() / "locks" / relative.replace("/", "-")
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


@contextmanager
def in_use() -> Iterator[None]:
    """Marks the cache as in use, for every user and TMPDIR, so that it is not cleared under a run's servers."""
    with ExitStack() as held:
        with suppress(OSError):  # a cache that we cannot write to is not ours to guard
            fcntl.flock(held.enter_context(_usage_file().open("a+")), fcntl.LOCK_SH)
        yield


@contextmanager
def unused() -> Iterator[None]:
    """Locks the cache for clearing, or raises if a run is using it, since that run would blame the target."""
    with _usage_file().open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"A run is in progress, and is using {root()}. Clear it afterwards.") from None
        yield


def _usage_file() -> Path:
    return Path(lock("in-use").lock_file)


def entry(relative: str, fill: Callable[[Path], None]) -> Path:
    """Returns a folder in the cache, made by `fill` if it is not there yet. It appears whole or not at all."""
    folder = root() / relative
    if folder.exists():
        return folder
    with lock(relative):
        if not folder.exists():
            draft = folder.with_name(f".{folder.name}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            try:
                fill(draft)
                (draft / MARK).touch()
                make_readable(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder
