"""Holds the memory of each model, and of the whole server, to production's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tritoncheck.differences.difference import Compared, Difference
from tritoncheck.differences.estimates import Estimate, judged
from tritoncheck.differences.measures import GPU_MEMORY, HOST_MEMORY, Measure
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.record.holdings import Memory
from tritoncheck.record.rounds import SIDES
from tritoncheck.support.wording import size

_ON_A_GPU = 32 << 20  # less than any context, and more than what a model that is on the CPU moves
_OF_THE_SERVER: dict[Measure, Callable[[Memory], int | None]] = {
    HOST_MEMORY: lambda memory: memory.server_host_bytes,
    GPU_MEMORY: lambda memory: memory.server_gpu_bytes,
}


class Weighed(NamedTuple):
    before: Memory
    after: Memory
    when: str


def weighed(pair: Pair, rounds: ModelRounds) -> Weighed | None:
    """Returns the readings after full load, or else those after the samples. Without any, the answers say why."""
    there, here = ([each.memory for each in rounds.of(side, "saturated") if each.memory] for side in SIDES)
    if there and here:
        return Weighed(there[-1], here[-1], "after full load")
    before, after = _after_its_samples(pair.production), _after_its_samples(pair.candidate)
    return Weighed(before, after, "after the samples") if before and after else None


def memory_differences(
    pair: Pair, held: Weighed, limits: Mapping[str, float], default_percent: float | None
) -> Iterator[Difference]:
    for measure in _OF_THE_SERVER:
        if before := _own(measure, held.before):
            after = _own(measure, held.after)
            if measure is GPU_MEMORY and before > _ON_A_GPU and (lost := _off_the_gpu(pair, before, held.after)):
                yield lost
            elif after:
                estimate = Estimate.of(before, after, f"one reading, {held.when}", measure.unit.noise)
                yield judged(pair.compared, measure, estimate, measure.highest_ratio(limits, default_percent))
            else:
                yield pair.difference(measure.aspect, "not_compared", "it was not measured on both", measure.part)


def server_memory_differences(
    server: Compared,
    models: Sequence[Weighed],
    added: Sequence[ModelVersion],
    limits: Mapping[str, float],
    default_percent: float | None,
) -> Iterator[Difference]:
    """Covers the server's own process, and the models that have no figure. `added` are only on the candidate."""
    for measure, read in _OF_THE_SERVER.items():
        totals = [(read(model.before), read(model.after)) for model in models]
        known = [(before, after) for before, after in totals if before is not None and after is not None]
        if not known:
            continue
        before, after = map(max, zip(*known, strict=True))
        has_all_figures = all(None not in (_own(measure, each.before), _own(measure, each.after)) for each in models)
        if measure is GPU_MEMORY and _has_left_the_gpu(before, after) and not has_all_figures:
            text = f"its models have fallen back to the CPU: they hold {size(before)} on production, and none here"
            yield Difference(of=server, aspect=measure.aspect, part=measure.part, state="worse", text=text)
        elif after:
            highest = measure.highest_ratio(limits, default_percent)
            estimate = Estimate.of(max(before, 1), after, f"the most, {models[0].when}", measure.unit.noise)
            found = judged(server, measure, estimate, highest)
            rest = max(after - _told_by_model(measure, models, added), 1)
            if (
                found.state == "worse"
                and Estimate.of(max(before, 1), rest, "", estimate.noise).state(highest) != "worse"
            ):
                found.state, found.text = "changed", f"{found.text}, which its models' own figures account for"
            yield found


def _told_by_model(measure: Measure, models: Sequence[Weighed], added: Sequence[ModelVersion]) -> float:
    """Returns the bytes that are judged model by model, or that are a new model's, so that none blocks twice."""
    figures = [(_own(measure, model.before), _own(measure, model.after)) for model in models]
    rises = [max(after - before, 0) for before, after in figures if before is not None and after is not None]
    new = [_own(measure, memory) or 0 for model in added if (memory := _after_its_samples(model))]
    return sum(rises) + sum(new)


def _own(measure: Measure, memory: Memory) -> float | None:
    assert measure.in_a_model
    return measure.in_a_model(memory)


def _after_its_samples(model: ModelVersion) -> Memory | None:
    return next((answers for _, answers in reversed(model.answers) if answers.outputs), None)


def _off_the_gpu(pair: Pair, before: float, after: Memory) -> Difference | None:
    held, aspect, part = f"it holds {size(before)} of GPU memory on production", GPU_MEMORY.aspect, GPU_MEMORY.part
    if after.gpu_bytes is None and after.server_gpu_bytes is None:
        has_a_gpu = any(seen.result.gpus for seen in pair.candidate.results)
        why = "here that could not be measured" if has_a_gpu else "the candidate's run had no GPU"
        return pair.difference(aspect, "unknown", f"{held}, and {why}", part)
    if after.gpu_bytes is not None and _has_left_the_gpu(before, after.gpu_bytes):
        return pair.difference(aspect, "worse", f"it has fallen back to the CPU: {held}, and none here", part)
    return None


def _has_left_the_gpu(before: float, after: float) -> bool:
    return before > _ON_A_GPU and after < min(_ON_A_GPU, before / 10)
