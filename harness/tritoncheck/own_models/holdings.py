"""Measures the memory and the files that a server and its models hold.

A reading sends no request and takes a few milliseconds. None means that a figure is not known, and 0 that nothing is
held. A server that the harness did not start has no figures.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.models.served import ServedModel
from tritoncheck.record.holdings import Holdings, Memory
from tritoncheck.runtimes import procfs
from tritoncheck.support.errors import NotRun


class Held(NamedTuple):
    host_bytes: int | None = None  # with shared mappings, and without the pages of files
    gpu_bytes: int | None = None  # on all of the server's GPUs; None too if it has no GPU


def held_by_the_server(deployment: Deployment) -> Held:
    """Returns what all of the server's processes hold, beyond what the server would hold with no model."""
    if not deployment.process:
        return Held()
    tree = deployment.process.tree()
    return Held(_host_beyond_idle(deployment, tree), deployment.require_gpu_watch().held_by_the_server(tree))


def held_by_model(deployment: Deployment, name: str) -> Held:
    """Returns what a model and its steps hold. A figure is None if it cannot be told from other models' memory."""
    if not deployment.process:
        return Held()
    tree, parts = deployment.process.tree(), deployment.parts_of(name)
    others = [model for model in deployment.models.values() if model not in parts]
    if any(part.is_in_the_server for part in parts):
        # Every model's requests pass through the server's own heap.
        host_bytes = _host_beyond_idle(deployment, tree) if all(other.steps for other in others) else None
    else:
        host_bytes = procfs.host_bytes(_pids_of_stubs(parts, tree))
    return Held(host_bytes, deployment.require_gpu_watch().held_by(parts, others, tree))


def memory_of(deployment: Deployment, name: str) -> Memory:
    own, whole = held_by_model(deployment, name), held_by_the_server(deployment)
    return Memory(**own._asdict(), server_host_bytes=whole.host_bytes, server_gpu_bytes=whole.gpu_bytes)


def _host_beyond_idle(deployment: Deployment, tree: ProcessTree) -> int | None:
    held, idle = procfs.host_bytes(tree.pids), deployment.idle.host_bytes
    return None if held is None or idle is None else max(held - idle * len(tree.ranks), 0)


def _pids_of_stubs(models: Sequence[ServedModel], tree: ProcessTree) -> set[int]:
    return tree.family(tree.stubs(model.name for model in models))


class Meter:
    """Reads the totals of all the server's processes, since a request may pass through any of them."""

    def __init__(self, deployment: Deployment) -> None:
        self._watch, self._server = deployment.require_gpu_watch(), deployment.require_process()
        if procfs.host_bytes(self._server.job.pids()) is None:
            raise NotRun("the server's processes cannot be seen from here, so its memory cannot be measured")
        self._on_the_machine: list[int] = []
        self._tree: ProcessTree

    def read(self, requests: int) -> Holdings:
        # A model may start more processes as it goes, but finding hundreds of stubs anew for each reading is slow.
        if (on_the_machine := psutil.pids()) != self._on_the_machine:
            self._on_the_machine, self._tree = on_the_machine, self._server.tree()
        held = procfs.totals(self._tree.pids) or procfs.Totals(0, 0, 0)
        return Holdings(
            requests=requests,
            host_bytes=held.private_bytes,
            shared_bytes=held.shared_bytes,
            gpu_bytes=self._watch.held_by_the_server(self._tree),
            descriptors=procfs.open_files(self._tree.pids) or None,
            threads=held.threads or None,
        )


class TouchMeter:
    """Reads how much memory the model's processes have touched since it was made.

    A leak first fills the memory that loading has freed, so the process does not grow for hundreds of requests. But
    it touches new pages from the start, which a healthy model stops doing.
    """

    def __init__(self, deployment: Deployment, name: str) -> None:
        tree, parts = deployment.require_process().tree(), deployment.parts_of(name)
        pids = _pids_of_stubs(parts, tree)
        if any(part.is_in_the_server for part in parts):
            pids |= tree.outside_stubs
        self._folders = []
        for folder in (Path(f"/proc/{pid}") for pid in pids):
            with suppress(OSError):  # it is another user's, or the kernel does not keep track
                (folder / "clear_refs").write_text("2")  # only the pages that are no file's
                self._folders.append(folder)

    def read(self, requests: int) -> Holdings:
        kibibytes = 0
        for folder in self._folders:
            with suppress(OSError):
                kibibytes += sum(map(int, re.findall(r"Referenced:\s+(\d+)", (folder / "smaps_rollup").read_text())))
        return Holdings(requests=requests, host_bytes=kibibytes << 10, shared_bytes=0)


def may_hold_gpu_memory(deployment: Deployment, name: str) -> bool:
    own = held_by_model(deployment, name).gpu_bytes
    return bool(held_by_the_server(deployment).gpu_bytes if own is None else own)
