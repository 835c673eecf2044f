"""Holds what a model's served config promises to what production's does."""

from collections.abc import Iterator, Mapping

from tritoncheck.differences.deviations import Deviation, missing_record, summed_up
from tritoncheck.differences.difference import INTERFACE, Difference, State
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.client_view import DeclaredTensor, Interface

Tensors = Mapping[str, DeclaredTensor]


def interface_difference(pair: Pair) -> Difference:
    before, after = pair.production.interface, pair.candidate.interface
    if not (before and after):
        return missing_record(pair.compared, INTERFACE, (), has_the_candidate=bool(after))
    deviations = [
        *_of_tensors("input", before.inputs, after.inputs),
        *_of_tensors("output", before.outputs, after.outputs),
        *_of_the_model(before, after),
    ]
    return summed_up(pair.compared, INTERFACE, deviations, "the same tensors and scheduling")


def _of_tensors(role: str, before: Tensors, after: Tensors) -> Iterator[Deviation]:
    for name in dict.fromkeys([*before, *after]):
        subject = f"the {role} {name}"
        if name not in after:
            yield Deviation("worse", subject, "is gone")
        elif name in before:
            yield from _of_a_tensor(subject, before[name], after[name])
        elif role == "input" and not after[name].optional:
            yield Deviation("worse", subject, "is new, and clients have to send it")
        else:
            yield Deviation("changed", subject, "is new")


def _of_a_tensor(subject: str, was: DeclaredTensor, now: DeclaredTensor) -> Iterator[Deviation]:
    if was.datatype != now.datatype:
        yield Deviation("worse", subject, f"is {now.datatype}, and on production {was.datatype}")
    if was.shape != now.shape:
        is_wider = len(was.shape) == len(now.shape) and all(
            size in (-1, earlier) for earlier, size in zip(was.shape, now.shape, strict=True)
        )
        yield Deviation(_state(is_wider), subject, f"has the shape {now.shape}, and on production {was.shape}")
    if was.optional != now.optional:
        yield Deviation(
            _state(now.optional), subject, "has become optional" if now.optional else "is no longer optional"
        )


def _of_the_model(before: Interface, after: Interface) -> Iterator[Deviation]:
    was, now = before.max_batch_size, after.max_batch_size
    if was != now:
        # With 0, Triton sets no limit, and the shapes tell what a client may send.
        is_wider = now == 0 or 0 < was < now or (was == 0 and not _has_its_own_batches(before))
        yield Deviation(_state(is_wider), "its max_batch_size", f"is {now}, and on production {was}")
    if before.is_decoupled != after.is_decoupled:
        yield Deviation("worse", "it", "has become decoupled" if after.is_decoupled else "is no longer decoupled")
    if before.takes_sequences != after.takes_sequences:
        yield Deviation(
            "worse", "it", "now takes only sequences" if after.takes_sequences else "no longer takes sequences"
        )
    for topic in (topic for topic in before.scheduling if topic in after.scheduling):
        if (there := before.scheduling[topic]) != (here := after.scheduling[topic]):
            yield Deviation("changed", topic, f"is {here}, and on production {there}")


def _has_its_own_batches(interface: Interface) -> bool:
    return any(tensor.shape[:1] == [-1] for tensor in interface.inputs.values())


def _state(is_harmless: bool) -> State:
    return "changed" if is_harmless else "worse"
