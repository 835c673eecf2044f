"""Reads what the kernel says about a process."""

import re
from collections.abc import Iterable
from pathlib import Path

_PRIVATE = ("RssAnon", "VmSwap", "HugetlbPages")
_SHARED = ("RssShmem",)
_STATE, _THREADS = 0, 17  # among the fields of `stat` that follow the name


def read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:  # gone, or someone else's
        return b""


def is_alive(pid: int) -> bool:
    """Tells whether any of its threads still runs. psutil would read three files, and every process is asked."""
    fields = read(pid, "stat").rpartition(b")")[2].split()  # after its name, which may hold anything
    return bool(fields) and (fields[_STATE] not in (b"Z", b"X", b"x") or int(fields[_THREADS]) > 1)


def private_bytes(pids: Iterable[int]) -> int | None:
    return _sum_of(_PRIVATE, pids)


def shared_bytes(pids: Iterable[int]) -> int | None:
    return _sum_of(_SHARED, pids)


def host_bytes(pids: Iterable[int]) -> int | None:
    """Returns the memory of these processes, less the pages of files, which the kernel can take back at any time."""
    return _sum_of(_PRIVATE + _SHARED, pids)


def _sum_of(fields: Iterable[str], pids: Iterable[int]) -> int | None:
    # Unlike the files that list each mapping, `status` is quick, and can be read for a container's root too.
    line = re.compile(rf"^(?:{'|'.join(fields)}):\s+(\d+) kB$".encode(), re.MULTILINE)
    kibibytes = [int(size) for pid in pids for size in line.findall(read(pid, "status"))]
    return sum(kibibytes) << 10 if kibibytes else None
