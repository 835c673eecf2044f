"""Holds the time from a server's launch to its models' first answers to production's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tritoncheck.differences.difference import Compared, Difference
from tritoncheck.differences.estimates import Estimate, judged
from tritoncheck.differences.measures import START
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SideName

_USUAL_LIMIT, _FEWEST_SECONDS_MORE = 2, 10

Timed = Sequence[tuple[Pair, ModelRounds]]


class _Start(NamedTuple):
    """The better of a side's starts. A first one may have had to compile, or to read its weights from a disk."""

    ready: float
    first_answers: dict[str, float]  # by model

    @property
    def seconds(self) -> float:
        return self.ready + max(self.first_answers.values(), default=0)


def start_differences(server: Compared, timed: Timed, limits: Mapping[str, float]) -> Iterator[Difference]:
    before, after = _start_of(PRODUCTION, timed), _start_of(CANDIDATE, timed)
    if not (before and after):
        yield Difference(of=server, aspect=START.aspect, state="not_compared", text="it was not timed")
        return
    is_busy = not all(_was_on_an_idle_node(pair, rounds) for pair, rounds in timed)
    found = _judged(server, "to the first answers", before.seconds, after.seconds, limits, is_busy=is_busy)
    # Many models' loading must not hide one whose first answer has become slow.
    for model, seconds in after.first_answers.items():
        own = _judged(server, "to a first answer", before.first_answers.get(model, seconds), seconds, {}, is_busy=False)
        has_its_own_limit = START.highest_ratio(limits, None) is not None
        if own.state == "worse" and found.state != "worse" and not has_its_own_limit:
            found = own
    if found.state == "unknown":
        found.remedy = "The machine was too busy to tell. Compare again on an idle node."
    if found.state != "same":
        found.evidence = list(_parts(before, after))
    yield found


def _judged(
    server: Compared, what: str, before: float, after: float, limits: Mapping[str, float], *, is_busy: bool
) -> Difference:
    usual = max(_USUAL_LIMIT, 1 + _FEWEST_SECONDS_MORE / before)
    estimate = Estimate.of(before, after, "each side's better start", START.unit.noise)
    if is_busy and 1 < estimate.ratio <= usual and START.highest_ratio(limits, None):
        estimate = replace(estimate, least=1)  # a limit that is tighter than the usual one needs an idle node
    found = judged(server, START, estimate, START.highest_ratio(limits, None) or usual)
    found.text = f"{what}, {found.text}"
    return found


def _was_on_an_idle_node(pair: Pair, rounds: ModelRounds) -> bool:
    if rounds.rounds:
        return not rounds.was_busy("alone")
    return all(seen.result.measurements.node_idle for seen in (*pair.production.results, *pair.candidate.results))


def _start_of(side: SideName, timed: Timed) -> _Start | None:
    ready, first_answers = [], {}
    for pair, rounds in timed:
        ready += _starts_in_its_run(pair.production if side == PRODUCTION else pair.candidate)
        if firsts := rounds.of(side, "first"):
            ready += [first.ready_seconds for first in firsts]
            first_answers[str(pair.compared)] = min(first.seconds for first in firsts)
    known = list(filter(None, ready))
    return _Start(min(known), first_answers) if known else None


def _starts_in_its_run(model: ModelVersion) -> list[float | None]:
    """A comparison of format 1 had no default limit on the start, and signs off as it did."""
    return [seen.result.measurements.start_seconds for seen in model.results if seen.run.format > 1]


def _parts(before: _Start, after: _Start) -> Iterator[str]:
    yield f"It is ready after {after.ready:,.1f} s, and production after {before.ready:,.1f} s."
    for model, seconds in after.first_answers.items():
        if seconds > (was := before.first_answers.get(model, 0)) + START.unit.noise:
            yield f"The first answer of {model} takes {seconds:,.1f} s, and production's {was:,.1f} s."
