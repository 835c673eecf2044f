"""Measures the memory and the files that a server and its models hold."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from tritoncheck.own_models.probe import Probe
from tritoncheck.record.model_facts import Holdings
from tritoncheck.runtimes.base import Process
from tritoncheck.support.errors import NotRun


class Meter:
    """Reads the totals of all the server's processes, since a request may pass through any of them."""

    def __init__(self, probe: Probe) -> None:
        self._deployment = probe.deployment
        self._server = probe.deployment.require_process()
        if not self._server.job.pids():
            raise NotRun("the server's processes cannot be seen from here, so its memory cannot be measured")

    def read(self, requests: int) -> Holdings:
        holdings, descriptors = Holdings(requests=requests, host_bytes=0, shared_bytes=0), []
        for pid in self._server.job.pids():  # a model may start more as it goes
            # The files of another user's process, as in a container, may not be counted.
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process = psutil.Process(pid)
                memory = process.memory_info()
                holdings.host_bytes += memory.rss - memory.shared
                holdings.shared_bytes += memory.shared
                descriptors.append(process.num_fds())
        holdings.descriptors = sum(descriptors) or None
        with suppress(NotRun):
            holdings.gpu_bytes = self._deployment.require_gpu_watch().bytes_used(keep=False)
        return holdings


class TouchMeter:
    """Reads how much memory the model's processes have touched since it was made.

    A leak first fills the memory that loading has freed, so the process does not grow for hundreds of requests. But
    it touches new pages from the start, which a healthy model stops doing.
    """

    def __init__(self, probe: Probe) -> None:
        self._folders = []
        for folder in (Path(f"/proc/{process.pid}") for process in _own_processes(probe)):
            with suppress(OSError):  # it is another user's, or the kernel does not keep track
                (folder / "clear_refs").write_text("1")
                self._folders.append(folder)

    def read(self, requests: int) -> Holdings:
        kibibytes = 0
        for folder in self._folders:
            with suppress(OSError):
                kibibytes += sum(map(int, re.findall(r"Referenced:\s+(\d+)", (folder / "smaps_rollup").read_text())))
        return Holdings(requests=requests, host_bytes=kibibytes << 10, shared_bytes=0)


def own_host_bytes(probe: Probe) -> int | None:
    with suppress(psutil.NoSuchProcess):
        sizes = [psutil.Process(process.pid).memory_info() for process in _own_processes(probe)]
        return sum(memory.rss - memory.shared for memory in sizes) or None
    return None


def _own_processes(probe: Probe) -> list[Process]:
    """Returns the processes of the model and its steps, or the server's if it runs inside that."""
    tree = probe.deployment.require_process().tree()
    return tree.stubs([probe.name, *probe.steps]) or tree.ranks


def own_gpu_bytes(probe: Probe) -> int | None:
    """Returns the GPU memory that the model and its steps hold, with their contexts. None if it is not known."""
    watch, models = probe.deployment.require_gpu_watch(), probe.deployment.models
    names = [probe.name, *probe.steps]
    return watch.held_by([models[name] for name in names if name in models], probe.deployment.require_process().tree())
