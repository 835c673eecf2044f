"""Works out how much GPU memory each model holds, and on which GPU.

Every process that touches a GPU holds a context there, and each tritonserver takes one and a pool on every visible
GPU. So all figures here are net of that overhead, which is measured on an idle server.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tritoncheck.deployment.gpu_readings import Readings, Turn, listed_bytes
from tritoncheck.judges.placement_evidence import (
    LEAST_IN_THE_SERVER,
    GpuMemory,
    ModelMemory,
    OwnedMemory,
    UnclearMemory,
)
from tritoncheck.models.served import ServedModel
from tritoncheck.runtimes.base import Process

BY_PROCESS = "NVML's memory per process"
BY_GROWTH = "each device's growth while it loaded and answered"
BY_TURNS = "the server's growth while it loaded and answered"
TOGETHER = "the server's growth while several models loaded"
# These backends keep one pool for all their models. The figure is the least that a further model still takes:
# libtorch gives each instance a stream, and each stream a block of its own.
_LEAST_BESIDE_A_POOL = {"pytorch": 2 << 20, "tensorflow": 0}


def attribute(models: Sequence[ServedModel], readings: Readings) -> GpuMemory:
    measured = {}
    for model in models:
        if readings.idle.context_bytes is None:
            memory = ModelMemory([], "none: NVML reports no memory for this GPU")
        elif model.weights_in == "server":
            memory = _of_a_model_in_the_server(model, models, readings)
        else:
            memory = _of_a_python_model(model, models, readings)
        measured[model.name] = replace(
            memory,
            context_bytes=readings.idle.context_bytes or 0,
            least_bytes=model.least_gpu_bytes,
            configured=list(model.gpus),
            advice=model.notes,
        )
    return GpuMemory(readings.gpus, measured)


def _of_a_python_model(model: ServedModel, models: Sequence[ServedModel], readings: Readings) -> ModelMemory:
    stubs = _stubs_of(model, models, readings)
    by_process = _by_process(model, stubs, set(), readings) if stubs else None
    return _better_of(by_process, _of_stubs_by_growth(model, models, readings), readings)


def _stubs_of(model: ServedModel, models: Sequence[ServedModel], readings: Readings) -> list[list[Process]]:
    """Returns the processes from which each instance or rank descends, or nothing if they cannot be told."""
    ranks = readings.tree.ranks
    if not readings.lists_our_processes:
        return []
    order = [rank.pid for rank in ranks]
    stubs = sorted(readings.tree.stubs(model.triton_models), key=lambda stub: order.index(stub.parent))
    if not (model.mpi and stubs) or ranks[1:]:
        return [[stub] for stub in stubs]
    # Workers that a stub spawns through MPI are mpirun's children, and do not show whose they are.
    spawned = [each for each in readings.tree.processes if each.parent == ranks[0].parent and each not in ranks]
    return [] if spawned and _rivals_in_the_server(model, models) else [[*stubs, *spawned]]


def _of_stubs_by_growth(model: ServedModel, models: Sequence[ServedModel], readings: Readings) -> ModelMemory | None:
    rivals = _rivals_on_the_gpus(model, models)
    turns = [
        turn
        for turn in readings.turns
        if list(turn.models) == [model.name] or (turn.activity == "answering" and _is_its_own(turn, model, rivals))
    ]
    if all(turn.activity == "answering" for turn in turns) or not _has_totals(readings):
        return None
    gross, net = _growth(turns, readings, by_process=False), {}
    for number, gpu in enumerate(readings.gpus):
        contexts = max(list(model.gpus).count(number), 1)
        net[gpu] = max(gross[gpu] - contexts * (readings.idle.context_bytes or 0), 0)
    unclear = list(_unclear_memory(model, rivals, readings, by_process=False))
    return ModelMemory([OwnedMemory(model.name, net)], BY_GROWTH, gross_bytes=sum(gross.values()), unclear=unclear)


def _of_a_model_in_the_server(model: ServedModel, models: Sequence[ServedModel], readings: Readings) -> ModelMemory:
    tree, by_process = readings.tree, None
    if readings.lists_our_processes and not _rivals_in_the_server(model, models):
        roots = tree.ranks if tree.ranks[1:] else tree.processes[:1]  # workers that mpirun spawned are the server's
        by_process = _by_process(model, [[root] for root in roots], {stub.pid for stub in tree.all_stubs}, readings)
    return replace(_better_of(by_process, _by_turns(model, models, readings), readings), is_in_the_server=True)


def _rivals_in_the_server(model: ServedModel, models: Iterable[ServedModel]) -> list[ServedModel]:
    return [other for other in models if other is not model and other.is_in_the_server and other.may_use_a_gpu]


def _better_of(by_process: ModelMemory | None, by_growth: ModelMemory | None, readings: Readings) -> ModelMemory:
    if not by_process:
        return by_growth or ModelMemory([], "none: NVML does not list its processes, and it did not load by itself")
    # Memory under pids that match nothing may be the model's workers.
    has_strangers = any(readings.now[gpu].processes.keys() - readings.tree.pids for gpu in readings.gpus)
    is_small = by_process.total < (readings.idle.context_bytes or 0) // 2
    return by_growth if by_growth and has_strangers and is_small else by_process


def _by_process(
    model: ServedModel, roots: Sequence[Sequence[Process]], without: set[int], readings: Readings
) -> ModelMemory:
    is_by_rank, owners, gross = len(roots) == len(readings.tree.ranks) > 1, [], 0
    for number, own in enumerate(roots):
        name = f"{model.name} rank {number}" if is_by_rank else f"{model.name} (pid {own[0].pid})"
        family = readings.tree.family(own, without)
        owners.append(OwnedMemory(name if roots[1:] else model.name, _net(family, readings), is_by_rank))
        gross += sum(listed_bytes(readings.now, gpu, family) for gpu in readings.now)
    return ModelMemory(owners, BY_PROCESS, gross_bytes=gross)


def _net(pids: set[int], readings: Readings) -> dict[str, int]:
    ranks, context, net = {rank.pid for rank in readings.tree.ranks}, readings.idle.context_bytes or 0, {}
    for gpu, usage in readings.now.items():
        idle = readings.idle.gpu_bytes.get(gpu, context)
        sizes = [
            (usage.processes[pid] or 0) - (idle if pid in ranks else context) for pid in pids & usage.processes.keys()
        ]
        net[gpu] = sum(size for size in sizes if size > 0)
    return {gpu: size for gpu, size in net.items() if size or gpu in readings.gpus}


def _by_turns(model: ServedModel, models: Sequence[ServedModel], readings: Readings) -> ModelMemory | None:
    """Tells apart the models that share the server's process, by when it grew."""
    by_process = readings.lists_our_processes
    if not (by_process or _has_totals(readings)):
        return None
    rivals = _rivals_in_the_server(model, models) if by_process else _rivals_on_the_gpus(model, models)
    own = [turn for turn in readings.turns if _is_its_own(turn, model, rivals)]
    net = _growth(own, readings, by_process=by_process)
    unclear = list(_unclear_memory(model, rivals, readings, by_process=by_process))
    if all(turn.activity == "answering" for turn in own):
        return _together(model, rivals, net, unclear, readings)
    at_most = dict(net)
    for each in (each for each in unclear if each.may_be_its_first):
        at_most[each.gpu] += each.size
    return ModelMemory(
        [OwnedMemory(model.name, net)],
        BY_TURNS if by_process else BY_GROWTH,
        pooled_on=_pools_that_may_hold(model, at_most, rivals, readings),
        unclear=unclear,
    )


def _is_its_own(turn: Turn, model: ServedModel, rivals: Iterable[ServedModel]) -> bool:
    return model.name in turn.models and not any(rival.name in turn.models for rival in rivals)


def _unclear_memory(
    model: ServedModel, rivals: Sequence[ServedModel], readings: Readings, *, by_process: bool
) -> Iterator[UnclearMemory]:
    """Yields what was taken in the turns of others in which it may have answered, as a step or for business logic."""
    has_answered, everyone = False, sorted([model, *rivals], key=lambda each: each.name)
    for turn in (turn for turn in readings.turns if turn.activity == "answering"):
        if _is_its_own(turn, model, rivals):
            has_answered |= turn.was_served
            continue
        named = [each for each in everyone if each.name in turn.models]
        candidates = named or [each for each in everyone if each.is_in_the_server]
        grown = _growth([turn], readings, by_process=by_process)
        for number, gpu in enumerate(readings.gpus):
            if grown[gpu] and model in candidates:
                is_meant = any(number in each.gpus or not each.gpus for each in candidates)
                yield UnclearMemory(gpu, grown[gpu], [each.name for each in candidates], is_meant, not has_answered)


def _rivals_on_the_gpus(model: ServedModel, models: Iterable[ServedModel]) -> list[ServedModel]:
    return [other for other in models if other is not model and other.may_use_a_gpu]


def _together(
    model: ServedModel,
    rivals: Sequence[ServedModel],
    alone: Mapping[str, int],
    unclear: Sequence[UnclearMemory],
    readings: Readings,
) -> ModelMemory | None:
    """Gives the model all that they hold, but on a GPU where only the others belong just what it took `alone`."""
    if not (readings.lists_our_processes and rivals):
        return None
    net = _growth((turn for turn in readings.turns if model.name in turn.models), readings, by_process=True)
    numbers = range(len(readings.gpus))
    theirs = {number for rival in rivals for number in rival.gpus or numbers} - set(model.gpus)
    own = {gpu: alone[gpu] if number in theirs else net[gpu] for number, gpu in enumerate(readings.gpus)}
    others = [rival.name for rival in rivals]
    return ModelMemory([OwnedMemory(model.name, own)], TOGETHER, together_with=others, unclear=unclear)


def _pools_that_may_hold(
    model: ServedModel, net: Mapping[str, int], rivals: Sequence[ServedModel], readings: Readings
) -> list[str]:
    """Returns the GPUs on which the model may lie in memory that its backend had taken for other models."""
    if model.backend not in _LEAST_BESIDE_A_POOL:
        return []
    kin = {rival.name for rival in rivals if rival.backend == model.backend}
    turns = [turn for turn in readings.turns if kin.intersection(turn.models)]
    pools = _growth(turns, readings, by_process=readings.lists_our_processes)
    least = _LEAST_BESIDE_A_POOL[model.backend]
    return [gpu for gpu in readings.gpus if pools[gpu] >= LEAST_IN_THE_SERVER and net[gpu] >= least]


def _has_totals(readings: Readings) -> bool:
    return all(readings.now[gpu].used is not None for gpu in readings.gpus)


def _growth(turns: Iterable[Turn], readings: Readings, *, by_process: bool) -> dict[str, int]:
    """Returns what was taken on each GPU in these turns: by the server's own processes, or else by anyone."""
    grown, pids = Counter[str](), readings.tree.outside_stubs
    for turn in turns:
        for gpu in readings.gpus:
            if by_process:
                grown[gpu] += listed_bytes(turn.after, gpu, pids) - listed_bytes(turn.before, gpu, pids)
            else:
                grown[gpu] += turn.after[gpu].held - turn.before[gpu].held
            if turn.activity == "starting":
                grown[gpu] -= readings.idle_bytes(gpu)
    return {gpu: max(grown[gpu], 0) for gpu in readings.gpus}
