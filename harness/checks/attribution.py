"""Working out whose GPU memory is whose.

Every process that touches a GPU holds a context there, and each tritonserver takes one on every visible GPU. So all
figures here are net of that overhead, which is measured on an idle server.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from tritoncheck.engines.base import Deployed
from tritoncheck.gpus.machine import Sample
from tritoncheck.runtimes.base import Process

BY_PROCESS = "NVML's memory per process"
BY_GROWTH = "each device's growth during the load"
STUB = "triton_python_backend_stub"


@dataclass(frozen=True)
class Holding:
    owner: str
    net: Mapping[str, int]  # bytes by device UUID
    is_rank: bool = False


@dataclass(frozen=True)
class ModelMemory:
    holdings: Sequence[Holding]  # one per instance or rank where they can be told apart; none if unknown
    method: str
    context_bytes: int = 0
    least_bytes: int = 0
    configured: Sequence[int] = ()  # where its config puts it
    advice: Sequence[str] = ()

    @property
    def smallest_measurable(self) -> int:
        return max(self.context_bytes // 2, 1)

    @property
    def total(self) -> int:
        return sum(sum(holding.net.values()) for holding in self.holdings)


@dataclass(frozen=True)
class GpuMemory:
    gpus: Sequence[str]  # the check's, in its order
    models: Mapping[str, ModelMemory] = field(default_factory=dict)


@dataclass(frozen=True)
class Readings:
    gpus: Sequence[str]
    context_bytes: int | None
    processes: Sequence[Process]
    now: Sample
    around_load: Mapping[str, tuple[Sample, Sample]]  # by model: just before it loaded, and just after
    loaded_at_start: bool  # then the growth includes the server's own contexts, and every model


def attribute(models: Sequence[Deployed], readings: Readings) -> GpuMemory:
    # An ensemble or a CPU model beside it does not make a model's share of the server's memory any less clear.
    in_server = [model for model in models if model.weights_in == "server" and model.gpus]
    measured = {}
    for model in models:
        memory = _of_model(model, len(models) == 1, in_server == [model] and readings.loaded_at_start, readings)
        measured[model.name] = replace(memory, configured=list(model.gpus), advice=model.notes)
    return GpuMemory(readings.gpus, measured)


def rank_of(process: Process) -> int | None:
    """None unless it is a tritonserver. Each rank was given its own prefix for shared memory."""
    if not process.command or "tritonserver" not in PurePath(process.command[0]).name:
        return None
    prefix = re.search(r"shm-region-prefix-name=\S*_rank(\d+)_", " ".join(process.command))
    return int(prefix[1]) if prefix else None


def servers(processes: Sequence[Process]) -> list[Process]:
    """By rank. A fork that has not yet run its own program is not a server."""
    ranked = {process.pid: (rank, process) for process in processes if (rank := rank_of(process)) is not None}
    return [p for _, p in sorted(ranked.values(), key=lambda pair: pair[0]) if p.parent not in ranked]


def stubs(processes: Sequence[Process], triton_models: Iterable[str]) -> list[Process]:
    """The Python backend's process for each instance of these models."""
    folder = re.compile(rf"/repository\d+/({'|'.join(map(re.escape, triton_models))})/")
    parents = {server.pid for server in servers(processes)}
    return [
        process
        for process in processes
        if (process.parent in parents or not parents)  # once the server is gone, they are orphans
        and STUB in "".join(process.command[:1])
        and folder.search(process.command[1])
    ]


def _of_model(model: Deployed, alone: bool, has_the_server: bool, readings: Readings) -> ModelMemory:
    if readings.context_bytes is None:
        return ModelMemory([], "none: NVML reports no memory for this GPU")
    methods = {
        BY_PROCESS: _by_process(model, alone or has_the_server, readings),
        BY_GROWTH: _by_growth(model, alone, readings),
    }
    found = [ModelMemory(h, name, readings.context_bytes, model.least_gpu_bytes) for name, h in methods.items() if h]
    if not found:
        return ModelMemory([], "none: NVML does not list its processes, and it did not load by itself")
    # Memory under pids that match nothing may be the model's workers.
    ours = {process.pid for process in readings.processes}
    unmatched = any(pid not in ours for gpu in readings.gpus for pid in readings.now[gpu].processes)
    return found[-1] if unmatched and found[0].total < found[0].smallest_measurable else found[0]


def _by_process(model: Deployed, has_the_server: bool, readings: Readings) -> list[Holding]:
    ranks = servers(readings.processes)
    ours = {process.pid for process in readings.processes}
    listed = [readings.now[gpu].processes for gpu in readings.gpus]
    sizes_are_known = all(size for on_gpu in listed for pid, size in on_gpu.items() if pid in ours)
    if not (ranks and sizes_are_known and all(on_gpu.keys() & ours for on_gpu in listed)):
        return []
    if model.weights_in == "server":
        # Python models have processes of their own, but workers that mpirun spawned for the server are the server's.
        others = {process.pid for process in readings.processes if STUB in "".join(process.command[:1])}
        roots = (ranks if ranks[1:] else readings.processes[:1]) if has_the_server else []
    else:
        others, order = set(), [rank.pid for rank in ranks]
        roots = sorted(stubs(readings.processes, model.triton_models), key=lambda stub: order.index(stub.parent))
    by_rank = len(ranks) > 1 and len(roots) == len(ranks)
    names = [f"{model.name} rank {n}" if by_rank else f"{model.name} (pid {root.pid})" for n, root in enumerate(roots)]
    return [
        Holding(name if roots[1:] else model.name, _net(root, others, readings), by_rank)
        for name, root in zip(names, roots, strict=True)
    ]


def _net(root: Process, others: set[int], readings: Readings) -> dict[str, int]:
    family = {root.pid}
    while children := {p.pid for p in readings.processes if p.parent in family} - family - others:
        family |= children
    context = readings.context_bytes or 0
    net = {
        gpu: sum(max((size or 0) - context, 0) for pid, size in usage.processes.items() if pid in family)
        for gpu, usage in readings.now.items()
    }
    return {gpu: size for gpu, size in net.items() if size or gpu in readings.gpus}


def _by_growth(model: Deployed, alone: bool, readings: Readings) -> list[Holding]:
    if model.name not in readings.around_load or (readings.loaded_at_start and not alone):
        return []
    before, after = readings.around_load[model.name]
    net = {}
    for number, gpu in enumerate(readings.gpus):
        used_before, used_after = before[gpu].used, after[gpu].used
        if used_before is None or used_after is None:
            return []
        contexts = len(servers(readings.processes)) if readings.loaded_at_start else 0
        if model.weights_in == "stub":
            contexts += max(list(model.gpus).count(number), 1)
        net[gpu] = max(used_after - used_before - contexts * (readings.context_bytes or 0), 0)
    return [Holding(model.name, net)]
