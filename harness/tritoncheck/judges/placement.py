"""Judges whether each model's memory is on the GPUs where it was wanted."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tritoncheck.judges.findings import Findings
from tritoncheck.judges.placement_evidence import GpuMemory, ModelMemory, OwnedMemory
from tritoncheck.record.schema import Placement
from tritoncheck.support.failures import Misplaced, NotOnGpu
from tritoncheck.support.wording import size

LEAST_PART_OF_A_FAIR_SHARE = 0.6


def judge_placement(memory: GpuMemory, wanted: Mapping[str, Sequence[int]]) -> tuple[Findings, list[Placement]]:
    """Judges where each model's memory is. `wanted` has, for each model, the GPU of each of its instances or ranks."""
    findings, placements = Findings(), []
    for name, gpus in wanted.items():
        model, problems_before = memory.models[name], len(findings.problems)
        if not model.owners:
            findings.unknowns.append(f"{name}: its GPU memory cannot be measured (method {model.method}).")
            continue
        findings.notes.append(f"{name}: measured by {model.method}, less {size(model.context_bytes)} a context.")
        # A GPU outside the check's own gets one of the numbers after them.
        uuids = list(dict.fromkeys([*memory.gpus, *(uuid for owned in model.owners for uuid in owned.net)]))
        names = [_name(number, uuid, memory.gpus) for number, uuid in enumerate(uuids)]
        nets = [{uuids.index(uuid): amount for uuid, amount in owned.net.items()} for owned in model.owners]
        homes = _homes(model.owners, nets, gpus)
        for owned, net, home in zip(model.owners, nets, homes, strict=True):
            placements.append(Placement(owner=owned.owner, wanted=home, net_bytes=net, method=model.method))
            _judge_owner(placements[-1], model, names, findings)
        if len(findings.problems) == problems_before and model.total >= model.smallest_measurable:
            _judge_spread(name, nets, gpus, names, findings)
        if len(findings.problems) > problems_before:
            last = findings.problems.pop()
            findings.problems.append(type(last)("\n".join([str(last), *model.advice])))
    return findings, placements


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


def _judge_owner(placement: Placement, model: ModelMemory, names: Sequence[str], findings: Findings) -> None:
    owner, net, home = placement.owner, placement.net_bytes, placement.wanted
    total, wanted = sum(net.values()), " and ".join(names[gpu] for gpu in home)
    away = {gpu: amount for gpu, amount in net.items() if gpu not in home and amount}
    if model.least_bytes and total < max(model.least_bytes // len(model.owners), 1):
        findings.problems.append(
            NotOnGpu(f"{owner}: wanted its weights on {wanted}, but it holds only {size(total)} of GPU memory.")
        )
    elif total < model.smallest_measurable and len(names) == 1 and model.gross_bytes:
        findings.notes.append(f"{owner}: it holds {size(model.gross_bytes)} on the server's only GPU.")
    elif total < model.smallest_measurable and model.gross_bytes == 0:
        findings.unknowns.append(f"{owner}: its config puts it on {wanted}, but it holds no GPU memory at all.")
    elif total < model.smallest_measurable:
        findings.unknowns.append(
            f"{owner}: too small to place. It holds {size(total)} beyond a context of {size(model.context_bytes)}."
        )
    elif placement.is_astray():
        worst = max(away, key=away.__getitem__)
        findings.problems.append(
            Misplaced(f"{owner}: wanted {wanted}, but {size(away[worst])} of {size(total)} is on {names[worst]}.")
        )
    else:
        findings.notes += [
            f"{owner}: {size(amount)} of {size(total)} is on {names[gpu]}." for gpu, amount in away.items()
        ]


def _judge_spread(
    model: str, nets: Sequence[Mapping[int, int]], gpus: Sequence[int], names: Sequence[str], findings: Findings
) -> None:
    """Checks that each GPU holds about its share, where instances or ranks cannot be told apart."""
    if len(nets) == len(gpus):
        return
    total = sum(sum(net.values()) for net in nets)
    for gpu, count in Counter(gpus).items():
        held, fair = sum(net.get(gpu, 0) for net in nets), total * count / len(gpus)
        if held < fair * LEAST_PART_OF_A_FAIR_SHARE:
            wanted = f"about {size(fair)} of {size(total)} on {names[gpu]}"
            findings.problems.append(Misplaced(f"{model}: wanted {wanted}, but {size(held)} is there."))
