"""Holds the whole server's memory to production's, which covers the models that have no figure of their own."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tritoncheck.differences.difference import Compared, Difference
from tritoncheck.differences.estimates import Estimate, judged
from tritoncheck.differences.measures import GPU_MEMORY, HOST_MEMORY, Measure
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.model_facts import Answers
from tritoncheck.support.wording import size

SERVER = Compared(name="the server", is_a_model=False)
ON_A_GPU = 32 << 20  # less than any context, and more than what a model that is on the CPU moves
_OF_THE_SERVER: dict[Measure, Callable[[Answers], int | None]] = {
    HOST_MEMORY: lambda answers: answers.server_host_bytes,
    GPU_MEMORY: lambda answers: answers.server_gpu_bytes,
}


def server_memory_differences(
    pairs: Sequence[Pair], limits: Mapping[str, float], default_percent: float | None
) -> Iterator[Difference]:
    there = [answers for pair in pairs for _, answers in pair.production.answers if answers.outputs]
    here = [answers for pair in pairs for _, answers in pair.candidate.answers if answers.outputs]
    for measure, read in _OF_THE_SERVER.items():
        assert measure.in_a_model
        before, after = ([held for held in map(read, side) if held is not None] for side in (there, here))
        if not (before and after) or None not in map(measure.in_a_model, [*there, *here]):
            continue
        if measure is GPU_MEMORY and has_left_the_gpu(max(before), max(after)):
            text = f"its models have fallen back to the CPU: they hold {size(max(before))} on production, and none here"
            yield Difference(of=SERVER, aspect=measure.aspect, part=measure.part, state="worse", text=text)
        elif max(after):
            estimate = Estimate.of(
                max(*before, 1), max(after), "the most after any model's samples", measure.unit.noise
            )
            yield judged(SERVER, measure, estimate, measure.highest_ratio(limits, default_percent))


def has_left_the_gpu(before: float, after: float) -> bool:
    return before > ON_A_GPU and after < min(ON_A_GPU, before / 10)
