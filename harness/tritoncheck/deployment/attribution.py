"""Works out how much GPU memory each model holds.

Every process that touches a GPU holds a context there, and each tritonserver takes one on every visible GPU. So all
figures here are net of that overhead, which is measured on an idle server.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.gpus.machine import Sample
from tritoncheck.judges.placement_evidence import GpuMemory, ModelMemory, OwnedMemory
from tritoncheck.models.served import ServedModel
from tritoncheck.runtimes.base import Process

BY_PROCESS = "NVML's memory per process"
BY_GROWTH = "each device's growth during the load"


@dataclass(frozen=True)
class Readings:
    gpus: Sequence[str]
    context_bytes: int | None
    tree: ProcessTree
    now: Sample
    around_load: Mapping[str, tuple[Sample, Sample]]  # by model: just before it loaded, and just after
    loaded_at_start: bool  # then the growth includes the server's own contexts, and every model


def attribute(models: Sequence[ServedModel], readings: Readings) -> GpuMemory:
    # An ensemble or a CPU model beside it does not make a model's share of the server's memory any less clear.
    in_server = [model for model in models if model.weights_in == "server" and model.gpus]
    measured = {}
    for model in models:
        memory = _of_model(model, len(models) == 1, in_server == [model] and readings.loaded_at_start, readings)
        measured[model.name] = replace(memory, configured=list(model.gpus), advice=model.notes)
    return GpuMemory(readings.gpus, measured)


def _of_model(model: ServedModel, alone: bool, has_the_server: bool, readings: Readings) -> ModelMemory:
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
    ours = {process.pid for process in readings.tree.processes}
    unmatched = any(pid not in ours for gpu in readings.gpus for pid in readings.now[gpu].processes)
    return found[-1] if unmatched and found[0].total < found[0].smallest_measurable else found[0]


def _by_process(model: ServedModel, has_the_server: bool, readings: Readings) -> list[OwnedMemory]:
    ranks = readings.tree.ranks
    if not (ranks and _lists_our_processes(readings)):
        return []
    if model.weights_in == "server":
        # Python models have processes of their own, but workers that mpirun spawned for the server are the server's.
        others = {process.pid for process in readings.tree.all_stubs}
        roots = (ranks if ranks[1:] else readings.tree.processes[:1]) if has_the_server else []
    else:
        others, order = set(), [rank.pid for rank in ranks]
        roots = sorted(readings.tree.stubs(model.triton_models), key=lambda stub: order.index(stub.parent))
        if model.mpi and roots and not ranks[1:]:
            # Workers that the stub spawns through MPI are mpirun's children, and do not show whose they are.
            spawned = [p for p in readings.tree.processes if p.parent == ranks[0].parent and p not in ranks]
            return [OwnedMemory(model.name, _net([*roots, *spawned], others, readings))] if has_the_server else []
    return _owned_by_each(roots, model, others, readings)


def _lists_our_processes(readings: Readings) -> bool:
    """Tells whether NVML shows the server on each GPU, and gives the size of each of its processes."""
    ours = {process.pid for process in readings.tree.processes}
    listed = [readings.now[gpu].processes for gpu in readings.gpus]
    sizes_are_known = all(size for on_gpu in listed for pid, size in on_gpu.items() if pid in ours)
    return sizes_are_known and all(on_gpu.keys() & ours for on_gpu in listed)


def _owned_by_each(
    roots: Sequence[Process], model: ServedModel, others: set[int], readings: Readings
) -> list[OwnedMemory]:
    by_rank = len(roots) == len(readings.tree.ranks) > 1
    names = [f"{model.name} rank {n}" if by_rank else f"{model.name} (pid {root.pid})" for n, root in enumerate(roots)]
    return [
        OwnedMemory(name if roots[1:] else model.name, _net([root], others, readings), by_rank)
        for name, root in zip(names, roots, strict=True)
    ]


def _net(roots: Sequence[Process], others: set[int], readings: Readings) -> dict[str, int]:
    family = readings.tree.family(roots, others)
    context = readings.context_bytes or 0
    net = {
        gpu: sum(max((size or 0) - context, 0) for pid, size in usage.processes.items() if pid in family)
        for gpu, usage in readings.now.items()
    }
    return {gpu: size for gpu, size in net.items() if size or gpu in readings.gpus}


def _by_growth(model: ServedModel, alone: bool, readings: Readings) -> list[OwnedMemory]:
    if model.name not in readings.around_load or (readings.loaded_at_start and not alone):
        return []
    before, after = readings.around_load[model.name]
    net = {}
    for number, gpu in enumerate(readings.gpus):
        used_before, used_after = before[gpu].used, after[gpu].used
        if used_before is None or used_after is None:
            return []
        contexts = len(readings.tree.ranks) if readings.loaded_at_start else 0
        if model.weights_in == "stub":
            contexts += max(list(model.gpus).count(number), 1)
        net[gpu] = max(used_after - used_before - contexts * (readings.context_bytes or 0), 0)
    return [OwnedMemory(model.name, net)]
