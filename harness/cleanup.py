"""Removing what a job or a dead run left behind. Everything is found by the id that it was given."""

import fcntl
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from tritoncheck.folders import remove_tree
from tritoncheck.waiting import poll

PREFIX = "tritoncheck-run-"
ALIVE = "alive"  # locked for as long as the workspace's owner lives
SHARED_MEMORY = Path("/dev/shm")
EARLIER_REGIONS = "earlier-regions"
USED_DOCKER = "used-docker"
JOB_VARIABLE = "TRITONCHECK_JOB"
OWNER_LABEL = "tritoncheck.owner"
# How the libraries inside a server name the regions that they make. One with any other name is someone else's.
_MADE_BY_A_LIBRARY = re.compile(r"sem\.|ucx_|nccl-|torch_|cuda\.shm\.|(vader|sm)_segment|open_mpi|psm2?_")


def scratch_root() -> Path:
    """Triton's Python stub aborts on a path with a space, and MPI's sockets need a short one."""
    folder = tempfile.gettempdir()
    return Path(folder if len(folder) <= 24 and " " not in folder else "/tmp")


def kill(name: str, workspace: Path) -> None:
    """Kills the processes of every job whose name starts with `name`, and removes their shared memory."""
    sessions: set[int] = set()
    regions: set[Path] = set()

    def none_left() -> bool:
        ours = processes_of(name, sessions)
        _signal(ours, signal.SIGSTOP)  # so that none makes a region after we have looked
        regions.update(_regions_used_by(ours, workspace))
        _signal(ours, signal.SIGKILL)
        return not ours

    poll(none_left, 30)
    for region in (*regions, *SHARED_MEMORY.glob(f"{name}*")):
        with suppress(OSError):
            region.unlink()


def processes_of(name: str, sessions: set[int]) -> list[int]:
    """The living processes of those jobs. Adds the sessions that they are found in to `sessions`."""
    # A process can leave its session or overwrite its environment, but hardly both.
    marker, processes = f"{JOB_VARIABLE}={name}".encode(), _living_processes()
    sessions.update(session for pid, session in processes.items() if marker in _read(f"/proc/{pid}/environ"))
    return [pid for pid, session in processes.items() if session in sessions]


def note_shared_memory(workspace: Path) -> None:
    """What is there before a run is never the run's to remove."""
    (workspace / EARLIER_REGIONS).write_bytes(b"/".join(os.fsencode(path.name) for path in SHARED_MEMORY.glob("*")))


def clean_up(workspace: Path) -> None:
    kill(workspace.name, workspace)
    if (workspace / USED_DOCKER).exists() and not _remove_containers(workspace.name):
        return  # a later sweep tries again
    remove_tree(workspace)


def sweep() -> None:
    """Cleans up after this user's dead runs."""
    for alive in scratch_root().glob(f"{PREFIX}*"):
        with suppress(OSError), (alive / ALIVE).open() as lock:
            if alive.lstat().st_uid == os.getuid():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                clean_up(alive)


def _remove_containers(owner: str) -> bool:
    import docker

    def none_left() -> bool:
        containers = client.containers(all=True, quiet=True, filters={"label": f"{OWNER_LABEL}={owner}"})
        for container in containers:
            with suppress(docker.errors.APIError):  # it is already removing itself
                client.remove_container(container["Id"], force=True, v=True)
        # The daemon may still be carrying out the owner's last request to create one.
        return not containers and time.monotonic() > settled

    try:
        client = docker.from_env().api
        settled = time.monotonic() + 1
        return poll(none_left, 30, longest_pause=0.2)
    except (docker.errors.DockerException, OSError):
        return False


def _signal(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _regions_used_by(pids: list[int], workspace: Path) -> list[Path]:
    """UCX and Python's multiprocessing name their regions at random, so those are found by who has them open."""
    earlier = set(map(os.fsdecode, _read(str(workspace / EARLIER_REGIONS)).split(b"/")))
    new = [path for path in SHARED_MEMORY.glob("*") if path.name not in earlier and _MADE_BY_A_LIBRARY.match(path.name)]
    if not (ours := _open_in(pids, new)):
        return []
    # Triton itself opens a region of Python's only when a client has registered it.
    servers = [pid for pid in pids if b"tritonserver" in _read(f"/proc/{pid}/comm")]
    registered = _open_in(servers, [path for path in ours if path.name.startswith("psm_")])
    return list(ours - registered - _open_in(_living_processes().keys() - set(pids), ours))


def _open_in(pids: Iterable[int], regions: Collection[Path]) -> set[Path]:
    inodes: set[int] = set()
    for pid in pids if regions else []:
        inodes.update(map(int, re.findall(rb" (\d+) +/dev/shm/", _read(f"/proc/{pid}/maps"))))
        with suppress(OSError):
            inodes.update(
                fd.stat().st_ino for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.readlink().parent == SHARED_MEMORY
            )
    used = set()
    for path in regions:
        with suppress(OSError):
            used |= {path} if path.stat().st_ino in inodes else set()
    return used


def _living_processes() -> dict[int, int]:
    """The session of each process that still has a thread running."""
    sessions = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (this runs in a tight loop)
        fields = _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
        if fields and (fields[0] not in b"ZX" or int(fields[17]) > 1):
            sessions[int(pid)] = int(fields[3])
    return sessions


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:  # gone, or someone else's
        return b""


if __name__ == "__main__":
    clean_up(Path(sys.argv[1]))
