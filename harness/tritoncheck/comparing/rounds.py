"""Starts both sides once more and times each model on them: in turns if they fit together, or else start by start."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from tritoncheck.comparing.model_timing import ModelTiming
from tritoncheck.comparing.servers import SideServer, servers_of
from tritoncheck.comparing.sides import Side
from tritoncheck.differences.measures import LATENCY
from tritoncheck.differences.pairing import ANSWERS_CASE, ModelVersion, Pair, pair_models
from tritoncheck.own_models.model_load import for_the_record
from tritoncheck.record.comparisons import Terms
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.rounds import CANDIDATE, Round
from tritoncheck.signoff.target_results import gather
from tritoncheck.support import progress
from tritoncheck.support.errors import NotRun, TritoncheckError

_EFFORT_OF_A_SECOND_TRY = 3


def pairs_to_time(sides: Sequence[Side], runs: Sequence[RecordedRun], terms: Terms) -> list[Pair]:
    """Returns the models that have answered on the candidate, and are not known to have failed to on production."""
    if not all(side.settings.model_repository for side in sides):
        return []
    production, candidate = (gather([recorded], is_a_side=True).models for recorded in runs)
    return [
        pair
        for pair in pair_models(production, candidate, terms.names).pairs
        if _has_answered(pair.candidate) and pair.production.is_asked
        if not (pair.production.embeds_through_a_frontend or pair.candidate.embeds_through_a_frontend)
        if _has_answered(pair.production) or not pair.production.of_case(ANSWERS_CASE)
        if not sides[1].settings.signoff.leaves_out(pair.compared, LATENCY.aspect)
    ]


def _has_answered(model: ModelVersion) -> bool:
    return any(answers.can_be_compared for _, answers in model.answers)


@progress.step("timing")
def time_both(sides: Sequence[Side], pairs: Sequence[Pair], folder: Path) -> list[Round]:
    timings = [ModelTiming(pair, sides[1].settings.signoff.limits) for pair in pairs]
    try:
        with servers_of(sides, folder) as (production, candidate):
            if any(timing.began_in_the_runs for timing in timings):
                _second_starts(timings, production, candidate)
            elif _start_together(production, candidate):
                for timing in timings:
                    with _step_of(timing, timings):
                        timing.in_turns(production, candidate)
            else:
                _four_starts(timings, production, candidate)
    except TritoncheckError as problem:
        for timing in timings:
            timing.add(CANDIDATE, Round(obstacle=for_the_record(problem)))
    return [each for timing in timings for each in timing.rounds]


def _step_of(timing: ModelTiming, timings: Sequence[ModelTiming]) -> AbstractContextManager[progress.Activity]:
    return progress.step(f"{timing.label}, model {timings.index(timing) + 1} of {len(timings)}")


def _start_together(production: SideServer, candidate: SideServer) -> bool:
    if production.deployment().require_gpu_watch().has_room_for_as_much_again():
        with suppress(NotRun):  # the candidate may need more than production does
            return not candidate.deployment().not_loaded or not candidate.lease
    candidate.stop()
    return False


def _second_starts(timings: Sequence[ModelTiming], production: SideServer, candidate: SideServer) -> None:
    """Each side's run was its first start. Production was first, so it is last, and drift favours neither side."""
    if all(timing.began_in_the_runs for timing in timings):
        _start_by_start(timings, [(candidate, 2), (production, 2)], effort=1)
        timings = [timing for timing in timings if timing.is_undecided]
    if timings:
        _four_starts(timings, production, candidate)


def _four_starts(timings: Sequence[ModelTiming], production: SideServer, candidate: SideServer) -> None:
    starts = [(production, 3), (candidate, 3), (candidate, 4), (production, 4)]
    _start_by_start(timings, starts, _EFFORT_OF_A_SECOND_TRY)


def _start_by_start(timings: Sequence[ModelTiming], starts: Sequence[tuple[SideServer, int]], effort: int) -> None:
    for server, start in starts:
        for timing in timings:
            with _step_of(timing, timings), progress.step(f"{server.side.name} alone"):
                timing.apart(server, start, effort)
        server.stop()
        if server.lease:
            server.lease.drain()
