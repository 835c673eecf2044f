"""Keeps two commands from writing to one folder. A lock lasts as long as any process has its descriptor."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tritoncheck.support.errors import BadInput


def lock(descriptor: int, folder: Path, *, alone: bool) -> None:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        raise BadInput(f"Another run is writing to {folder}. Give each run its own --report-dir.") from None


@contextmanager
def holding(folder: Path, *, alone: bool) -> Iterator[int]:
    """Yields the lock's descriptor. Without `alone` it keeps out only those who would take the folder over."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        lock(descriptor, folder, alone=alone)
        yield descriptor
    finally:
        os.close(descriptor)


def require_no_owner(folder: Path) -> None:
    """Refuses a folder that a comparison is working in, since its answer must be the only one there."""
    if folder.is_dir():
        with holding(folder, alone=False):
            pass
