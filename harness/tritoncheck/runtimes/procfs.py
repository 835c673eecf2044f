"""Reads what the kernel says about a process."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_LINE = re.compile(rb"\n(RssAnon|VmSwap|HugetlbPages|RssShmem|Threads):\s+(\d+)")
_STATE, _THREADS = 0, 17  # among the fields of `stat` that follow the name


class Totals(NamedTuple):
    """Memory leaves out the pages of files, which the kernel can take back at any time."""

    private_bytes: int
    shared_bytes: int
    threads: int


def read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:  # gone, or someone else's
        return b""


def is_alive(pid: int) -> bool:
    """Tells whether any of its threads still runs. psutil would read three files."""
    fields = read(pid, "stat").rpartition(b")")[2].split()  # after its name, which may hold anything
    return bool(fields) and (fields[_STATE] not in (b"Z", b"X", b"x") or int(fields[_THREADS]) > 1)


def totals(pids: Iterable[int]) -> Totals | None:
    """Returns None if the memory of none of them can be seen."""
    sums: Counter[bytes] = Counter()
    for pid in pids:
        # Unlike the files that list each mapping, `status` is quick, and can be read for a container's root too.
        for name, number in _LINE.findall(read(pid, "status")):
            sums[name] += int(number)
    threads = sums.pop(b"Threads", 0)
    if not sums:
        return None
    shared = sums.pop(b"RssShmem", 0)
    return Totals(sums.total() << 10, shared << 10, threads)


def host_bytes(pids: Iterable[int]) -> int | None:
    held = totals(pids)
    return held.private_bytes + held.shared_bytes if held else None


def open_files(pids: Iterable[int]) -> int:
    count = 0
    for pid in pids:
        with suppress(psutil.Error):  # gone, or another user's, as in a container
            count += psutil.Process(pid).num_fds()
    return count
