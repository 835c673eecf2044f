"""Measures the memory and the files that a server and its models hold."""

from contextlib import suppress

import psutil

from tritoncheck.probing.probe import Probe
from tritoncheck.record.model_facts import Holdings
from tritoncheck.support.errors import NotRun


class Meter:
    """Reads the totals of all the server's processes, since a request may pass through any of them."""

    def __init__(self, probe: Probe) -> None:
        self._deployment = probe.deployment
        self._server = probe.deployment.require_process()
        self._pids = [process.pid for process in self._server.job.processes()]
        if not self._pids:
            raise NotRun("the server's processes cannot be seen from here, so its memory cannot be measured")

    def read(self, requests: int) -> Holdings:
        holdings, descriptors = Holdings(requests=requests, host_bytes=0, shared_bytes=0), []
        for pid in self._pids:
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


def own_host_bytes(probe: Probe) -> int | None:
    """Returns the private memory of the model's own processes, or of the server's if it runs inside that."""
    tree = probe.deployment.require_process().tree()
    steps = [step.model_name for step in probe.config.ensemble_scheduling.step]
    with suppress(psutil.NoSuchProcess):
        sizes = [psutil.Process(each.pid).memory_info() for each in tree.stubs([probe.name, *steps]) or tree.ranks]
        return sum(memory.rss - memory.shared for memory in sizes) or None
    return None


def own_gpu_bytes(probe: Probe) -> int | None:
    """Returns the GPU memory that the model and its steps hold, with their contexts. None if it is not known."""
    watch, models = probe.deployment.require_gpu_watch(), probe.deployment.models
    names = dict.fromkeys([probe.name, *(step.model_name for step in probe.config.ensemble_scheduling.step)])
    return watch.held_by([models[name] for name in names if name in models], probe.deployment.require_process().tree())
