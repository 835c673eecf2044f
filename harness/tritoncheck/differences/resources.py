"""Holds a model's speed and memory to production's."""

from collections.abc import Iterator, Mapping, Sequence

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.differences.estimates import Estimate, judged, of_rounds
from tritoncheck.differences.measures import DEFAULT_LIMIT_PERCENT, GPU_MEMORY, LATENCY, MEASURES, Measure
from tritoncheck.differences.pairing import Pair
from tritoncheck.differences.server_memory import ON_A_GPU, has_left_the_gpu
from tritoncheck.record.model_facts import Answers
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SIDES, Round
from tritoncheck.support.wording import size

TIMED = [measure for measure in MEASURES if measure.load]
_UNDECIDED = "It is too near the limit to tell. Compare again on an idle node."


def timing_differences(pair: Pair, rounds: Sequence[Round], limits: Mapping[str, float]) -> Iterator[Difference]:
    troubles = [f"{each.side}: {said}" for each in rounds if (said := each.obstacle or each.flaw)]
    for measure in TIMED:
        if estimate := of_rounds(measure, rounds):
            found = judged(pair.compared, measure, estimate, measure.highest_ratio(limits, DEFAULT_LIMIT_PERCENT))
            found.text = _at_its_load(measure, rounds) + found.text
            if found.state == "unknown":
                found.remedy = f"It could not be timed to the end, on {troubles[-1]}" if troubles else _UNDECIDED
            yield found
        elif troubles or not rounds:
            why = f"it could not be timed on {troubles[-1]}" if troubles else "it was not timed"
            yield pair.difference(measure.aspect, "unknown", why.removesuffix("."), measure.part)
        else:
            yield pair.difference(measure.aspect, "not_compared", "the comparison did not measure it", measure.part)
    yield from _flaws_while_timed(pair, rounds)


def noted_speed(pair: Pair) -> Iterator[Difference]:
    """Names what is not compared with a running server, and gives the time of a request for what it is worth."""
    why = "a running server has its own traffic and hardware"
    times = [answers.seconds for side in (pair.production, pair.candidate) for _, answers in side.answers[-1:]]
    noted = " to ".join(f"{seconds * 1000:,.2f}" for seconds in times if seconds)
    for aspect in dict.fromkeys(measure.aspect for measure in MEASURES if measure.load or measure.in_a_model):
        has_times = aspect == LATENCY.aspect and len(times) == 2 and all(times)
        yield pair.difference(aspect, "not_compared", f"{noted} ms, but {why}" if has_times else why)


def _at_its_load(measure: Measure, rounds: Sequence[Round]) -> str:
    own = [each for each in rounds if each.load == measure.load and each.timings]
    if not own or own[0].at_once == 1:
        return ""
    before, after = (_requests_a_second([each for each in own if each.side == side]) for side in SIDES)
    return f"{before:,.1f} to {after:,.1f} requests a second at {own[0].at_once} at once, each taking "


def _requests_a_second(rounds: Sequence[Round]) -> float:
    served = sum(timing.served for each in rounds for timing in each.timings)
    return served / sum(max(timing.ended for timing in each.timings) for each in rounds)


def _flaws_while_timed(pair: Pair, rounds: Sequence[Round]) -> Iterator[Difference]:
    """Yields what only the candidate got wrong, unless its own check under load has already found that."""
    is_known = any(seen.failed for seen in pair.candidate.of_case("model_under_load"))
    excused = {each.load for each in rounds if each.flaw and each.side == PRODUCTION}
    for each in rounds:
        is_told = is_known and each.load == "saturated" and each.timings
        if each.flaw and each.side == CANDIDATE and each.load not in excused and not is_told:
            yield pair.difference(ANSWERS, "worse", each.flaw.removesuffix("."), "while timed")
            return


def memory_differences(pair: Pair, limits: Mapping[str, float], default_percent: float | None) -> Iterator[Difference]:
    there, here = (
        [answers for _, answers in model.answers if answers.outputs] for model in (pair.production, pair.candidate)
    )
    if not (there and here):  # the answers say why
        return
    for measure in MEASURES:
        if measure.in_a_model and (before := measure.in_a_model(there[-1])):
            after = measure.in_a_model(here[-1])
            if measure is GPU_MEMORY and before > ON_A_GPU and (lost := _off_the_gpu(pair, before, here[-1])):
                yield lost
            elif after:
                estimate = Estimate.of(before, after, "one reading, after the samples", measure.unit.noise)
                yield judged(pair.compared, measure, estimate, measure.highest_ratio(limits, default_percent))
            else:
                yield pair.difference(measure.aspect, "not_compared", "it was not measured on both", measure.part)


def _off_the_gpu(pair: Pair, before: float, after: Answers) -> Difference | None:
    held, aspect, part = f"it holds {size(before)} of GPU memory on production", GPU_MEMORY.aspect, GPU_MEMORY.part
    if after.gpu_bytes is None and after.server_gpu_bytes is None:
        has_a_gpu = any(seen.result.gpus for seen in pair.candidate.results)
        why = "here that could not be measured" if has_a_gpu else "the candidate's run had no GPU"
        return pair.difference(aspect, "unknown", f"{held}, and {why}", part)
    if after.gpu_bytes is not None and has_left_the_gpu(before, after.gpu_bytes):
        return pair.difference(aspect, "worse", f"it has fallen back to the CPU: {held}, and none here", part)
    return None
