"""Finds and kills the processes of a job by the name that it was given, and removes their shared memory."""

import os
import re
import signal
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from tritoncheck.runtimes import python_envs
from tritoncheck.runtimes.procfs import is_alive, read
from tritoncheck.support.folders import remove_tree
from tritoncheck.support.waiting import poll

SHARED_MEMORY = Path("/dev/shm")

EARLIER_REGIONS = "earlier-regions"

JOB_VARIABLE = "TRITONCHECK_JOB"

# A backend that is written in Python, such as vLLM's, puts its own name in the place of "python".
STUB_REGION = r"triton_[\w.-]+_backend_shm_region_"

# How the libraries inside a server name the regions that they make. One with any other name is someone else's.
_MADE_BY_A_LIBRARY = re.compile(
    rf"sem\.|ucx_|nccl-|torch_|cuda\.shm\.|(vader|sm)_segment|open_mpi|psm2?_|{STUB_REGION}"
)


def kill_jobs(name: str, workspace: Path) -> None:
    """Kills the processes of every job whose name starts with `name`, and removes what they leave."""
    sessions: set[int] = set()
    regions: set[Path] = set()
    environments: set[Path] = set()

    def none_left() -> bool:
        ours = processes_of(name, sessions)
        _signal(ours, signal.SIGSTOP)  # so that none makes a region after we have looked
        regions.update(_regions_used_by(ours, workspace))
        environments.update(python_envs.unpacked_for(ours))
        _signal(ours, signal.SIGKILL)
        return not ours

    poll(none_left, 30)
    for region in (*regions, *SHARED_MEMORY.glob(f"{name}*")):
        with suppress(OSError):
            region.unlink()
    for folder in environments:
        remove_tree(folder)


def processes_of(name: str, sessions: set[int]) -> list[int]:
    """Returns the pids of the jobs whose name starts with `name`, and adds their sessions to `sessions`."""
    # A process can leave its session or overwrite its environment, but hardly both.
    marker, processes = f"{JOB_VARIABLE}={name}".encode(), _sessions_by_pid()
    sessions.update(session for pid, session in processes.items() if marker in read(pid, "environ"))
    return [pid for pid, session in processes.items() if session in sessions and is_alive(pid)]


def note_shared_memory(workspace: Path) -> None:
    """Records the shared memory that exists before a run, which the run must never remove."""
    (workspace / EARLIER_REGIONS).write_bytes(b"/".join(os.fsencode(path.name) for path in SHARED_MEMORY.glob("*")))


def _signal(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _regions_used_by(pids: list[int], workspace: Path) -> list[Path]:
    """Returns the regions that only these processes have open.

    Names do not tell, since UCX and Python's multiprocessing choose them at random.
    """
    earlier: set[str] = set()
    with suppress(OSError):  # the run was killed as it began
        earlier.update(map(os.fsdecode, (workspace / EARLIER_REGIONS).read_bytes().split(b"/")))
    new = [path for path in SHARED_MEMORY.glob("*") if path.name not in earlier and _MADE_BY_A_LIBRARY.match(path.name)]
    if not (ours := _open_in(pids, new)):
        return []
    # Triton itself opens a region of Python's only when a client has registered it.
    servers = [pid for pid in pids if b"tritonserver" in read(pid, "comm")]
    registered = _open_in(servers, [path for path in ours if path.name.startswith("psm_")])
    return list(ours - registered - _open_in(set(psutil.pids()) - set(pids), ours))


def _open_in(pids: Iterable[int], regions: Collection[Path]) -> set[Path]:
    inodes: set[int] = set()
    for pid in pids if regions else []:
        inodes.update(map(int, re.findall(rb" (\d+) +/dev/shm/", read(pid, "maps"))))
        with suppress(OSError):
            inodes.update(
                fd.stat().st_ino for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.readlink().parent == SHARED_MEMORY
            )
    used = set()
    for path in regions:
        with suppress(OSError):
            if path.stat().st_ino in inodes:
                used.add(path)
    return used


def _sessions_by_pid() -> dict[int, int]:
    sessions = {}
    for pid in psutil.pids():
        with suppress(OSError):
            sessions[pid] = os.getsid(pid)
    return sessions
