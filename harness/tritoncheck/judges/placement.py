"""Judges whether each model's memory is on the GPUs where it was wanted."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set

from tritoncheck.judges.findings import Findings
from tritoncheck.judges.placement_evidence import (
    LEAST_IN_THE_SERVER,
    GpuMemory,
    ModelMemory,
    OwnedMemory,
    UnclearMemory,
)
from tritoncheck.record.schema import Placement
from tritoncheck.support.failures import Misplaced, NotOnGpu
from tritoncheck.support.wording import size

LEAST_PART_OF_A_FAIR_SHARE = 0.6
_ASK_IT_ALONE = (
    "Give it samples of its own under [requests], so that it is asked alone first. If it has some, run its check by "
    "itself with -k."
)


def judge_placement(memory: GpuMemory, wanted: Mapping[str, Sequence[int]]) -> tuple[Findings, list[Placement]]:
    """Judges where each model's memory is. `wanted` has, for each model, the GPU of each of its instances or ranks."""
    findings, placements = Findings(), []
    for name, gpus in wanted.items():
        model, problems_before = memory.models[name], len(findings.problems)
        if not model.owners:
            findings.unknowns.append(f"{name}: its GPU memory cannot be measured (method {model.method}).")
            continue
        findings.notes.append(_how_it_was_measured(name, model))
        # A GPU outside the check's own gets one of the numbers after them.
        uuids = list(dict.fromkeys([*memory.gpus, *(uuid for owned in model.owners for uuid in owned.net)]))
        names = [_name(number, uuid, memory.gpus) for number, uuid in enumerate(uuids)]
        pooled = {uuids.index(uuid) for uuid in model.pooled_on}
        nets = [{uuids.index(uuid): amount for uuid, amount in owned.net.items()} for owned in model.owners]
        homes = _homes(model.owners, nets, gpus)
        for owned, net, home in zip(model.owners, nets, homes, strict=True):
            weights = _without_kernels(net, home, model)
            placements.append(Placement(owner=owned.owner, wanted=home, net_bytes=weights, method=model.method))
            _judge_owner(placements[-1], model, names, pooled, findings)
        if len(findings.problems) == problems_before and model.total >= model.smallest_measurable:
            findings.problems += _lacking_their_share(name, model, nets, gpus, names, pooled)
        if len(findings.problems) == problems_before:
            _judge_unclear_memory(name, model, gpus, memory.gpus, findings)
        if len(findings.problems) > problems_before:
            last = findings.problems.pop()
            findings.problems.append(type(last)("\n".join([str(last), *model.advice])))
    return findings, placements


def _how_it_was_measured(name: str, model: ModelMemory) -> str:
    if model.together_with:
        others = ", ".join(model.together_with)
        return f"{name}: measured by {model.method}. Memory of {others} on its GPU would be taken for its own."
    overhead = "what an idle server holds" if model.is_in_the_server else f"{size(model.context_bytes)} a context"
    return f"{name}: measured by {model.method}, less {overhead}."


def _without_kernels(net: Mapping[int, int], home: Sequence[int], model: ModelMemory) -> dict[int, int]:
    """Leaves out what a backend may have left elsewhere. ONNX Runtime's completes a config on GPU 0, for one."""
    allowed = min(model.kernels_bytes, *(net.get(gpu, 0) for gpu in home))
    return {gpu: amount if gpu in home else max(amount - allowed, 0) for gpu, amount in net.items()}


def _name(number: int, uuid: str, leased: Sequence[str]) -> str:
    if uuid not in leased:
        return f"{uuid}, which is not this check's"
    return f"MIG slice {number}" if uuid.startswith("MIG-") else f"GPU {number}"


def _homes(owners: Sequence[OwnedMemory], nets: Sequence[Mapping[int, int]], gpus: Sequence[int]) -> list[list[int]]:
    """Returns the GPUs on which each owner belongs.

    Ranks are told apart by number. Instances are alike, so each may claim any GPU that is still unclaimed.
    """
    if len(owners) != len(gpus):
        return [sorted(set(gpus))] * len(owners)
    if owners[0].is_rank:
        return [[gpu] for gpu in gpus]
    unclaimed = list(gpus)
    claims: list[int | None] = []
    for net in nets:
        main = max(net, key=net.__getitem__)
        claims.append(unclaimed.pop(unclaimed.index(main)) if main in unclaimed else None)
    return [[unclaimed.pop(0) if claim is None else claim] for claim in claims]


def _judge_owner(
    placement: Placement, model: ModelMemory, names: Sequence[str], pooled: Set[int], findings: Findings
) -> None:
    owner, net, home = placement.owner, placement.net_bytes, placement.wanted
    total, wanted = sum(net.values()), " and ".join(names[gpu] for gpu in home)
    away = {gpu: amount for gpu, amount in net.items() if gpu not in home and amount}
    if model.least_bytes and total < max(model.least_bytes // len(model.owners), 1):
        findings.problems.append(
            NotOnGpu(f"{owner}: wanted its weights on {wanted}, but it holds only {size(total)} of GPU memory.")
        )
    elif total < model.smallest_measurable and model.is_in_the_server:
        _judge_taking_nothing(owner, wanted, model, findings, is_pooled=pooled >= set(home))
    elif total < model.smallest_measurable:
        _judge_a_small_process(placement, wanted, model, findings, has_one_gpu=len(names) == 1)
    elif placement.is_astray():
        worst = max(away, key=away.__getitem__)
        findings.problems.append(
            Misplaced(f"{owner}: wanted {wanted}, but {size(away[worst])} of {size(total)} is on {names[worst]}.")
        )
    else:
        findings.notes += [
            f"{owner}: {size(amount)} of {size(total)} is on {names[gpu]}." for gpu, amount in away.items()
        ]


def _judge_taking_nothing(owner: str, wanted: str, model: ModelMemory, findings: Findings, *, is_pooled: bool) -> None:
    if is_pooled:
        findings.notes.append(
            f"{owner}: it took almost no memory, so it presumably lies in its backend's pool on {wanted}."
        )
    elif model.unclear_bytes >= model.smallest_measurable:
        findings.unknowns.append(
            f"{owner}: it took no GPU memory by itself, and {size(model.unclear_bytes)} was taken while other models "
            f"answered. {_ASK_IT_ALONE}"
        )
    elif model.total:
        findings.unknowns.append(f"{owner}: too small to place. It took only {size(model.total)} of GPU memory.")
    else:
        findings.problems.append(_on_the_cpu(owner, wanted))


def _judge_unclear_memory(
    name: str, model: ModelMemory, home: Sequence[int], leased: Sequence[str], findings: Findings
) -> None:
    """Says what became of memory on other GPUs that may be this model's. It counts if it would put the model astray."""
    wanted = " and ".join(_name(gpu, leased[gpu], leased) for gpu in sorted(set(home)))

    def would_be_astray(taken: Sequence[UnclearMemory]) -> bool:
        net = Counter({home[0]: model.total})
        for each in taken:
            net[leased.index(each.gpu)] += each.size
        weights = _without_kernels(net, home[:1], model)
        return Placement(owner=name, wanted=list(home), net_bytes=weights, method=model.method).is_astray()

    def described(taken: Sequence[UnclearMemory]) -> str:
        where = " and ".join(dict.fromkeys(_name(leased.index(each.gpu), each.gpu, leased) for each in taken))
        who = " or ".join(dict.fromkeys(candidate for each in taken for candidate in each.candidates))
        return f"{size(sum(each.size for each in taken))} was taken on {where} by {who}"

    away = [each for each in model.unclear if leased.index(each.gpu) not in home]
    strays = [each for each in away if not each.is_meant]
    doubtful = [each for each in away if each.may_be_its_first or not each.is_meant]
    if would_be_astray(strays):
        findings.problems.append(Misplaced(f"{name}: wanted {wanted}, but {described(strays)}. None belongs there."))
    elif would_be_astray(doubtful):
        findings.unknowns.append(f"{name}: wanted {wanted}, and {described(doubtful)}. {_ASK_IT_ALONE}")
    elif away:
        findings.notes.append(f"{name}: {described(away)}, which was not counted as its own.")


def _judge_a_small_process(
    placement: Placement, wanted: str, model: ModelMemory, findings: Findings, *, has_one_gpu: bool
) -> None:
    owner, total = placement.owner, sum(placement.net_bytes.values())
    if model.gross_bytes is not None and model.gross_bytes < LEAST_IN_THE_SERVER:
        findings.problems.append(_on_the_cpu(owner, wanted))
    elif model.gross_bytes and has_one_gpu:
        findings.notes.append(f"{owner}: it holds {size(model.gross_bytes)} on the server's only GPU.")
    else:
        findings.unknowns.append(
            f"{owner}: too small to place. It holds {size(total)} beyond a context of {size(model.context_bytes)}."
        )


def _on_the_cpu(owner: str, wanted: str) -> NotOnGpu:
    return NotOnGpu(
        f"{owner}: wanted {wanted}, but it holds no GPU memory, so it runs on the CPU. "
        "If it is meant to, give it KIND_CPU."
    )


def _lacking_their_share(
    name: str,
    model: ModelMemory,
    nets: Sequence[Mapping[int, int]],
    gpus: Sequence[int],
    names: Sequence[str],
    pooled: Set[int],
) -> Iterator[Misplaced]:
    """Checks that each GPU holds about its share, where instances or ranks cannot be told apart."""
    if len(nets) == len(gpus):
        return
    at_home = {gpu: sum(net.get(gpu, 0) for net in nets) for gpu in gpus}
    total = sum(at_home.values()) if model.is_in_the_server else model.total
    for gpu, count in Counter(gpus).items():
        held, fair = at_home[gpu], total * count / len(gpus)
        is_absent = model.is_in_the_server and held < model.smallest_measurable and gpu not in pooled
        is_short = held + model.kernels_bytes < fair * LEAST_PART_OF_A_FAIR_SHARE and not model.together_with
        if is_absent or is_short:
            wanted = f"about {size(fair)} of {size(total)} on {names[gpu]}"
            yield Misplaced(f"{name}: wanted {wanted}, but {size(held)} is there.")
