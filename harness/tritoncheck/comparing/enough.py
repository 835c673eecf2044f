"""Says when a load has gone on for long enough. A limit only decides that here: the sign-off does the judging."""

from collections.abc import Iterator, Mapping, Sequence

from tritoncheck.differences.difference import State
from tritoncheck.differences.estimates import NOTABLE, of_rounds
from tritoncheck.differences.leaks import may_leak, runs_away
from tritoncheck.differences.measures import DEFAULT_LIMIT_PERCENT, IN_TURNS, Measure
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.replies_under_load import awaits_another_error, state_of_replies
from tritoncheck.differences.stalls import weigh_stalls
from tritoncheck.own_models.budgets import ON_A_SIGN, USUAL
from tritoncheck.record.rounds import CANDIDATE, Load

FEWEST_PAIRS = 10  # that can decide anything
_PAIRS_TO_BE_CLEAR, _SECONDS_TO_DECIDE = 30, 60  # a measure is left undecided only after both
_PAIRS_WHEN_BUSY = 60  # so that some requests have run undisturbed

Limits = Mapping[str, float]


def goes_on(load: Load, rounds: ModelRounds, seconds: float, limits: Limits) -> bool:
    turns = rounds.of(CANDIDATE, load)
    if len(turns) < FEWEST_PAIRS:
        return not runs_away(rounds)
    if runs_away(rounds) or state_of_replies(rounds) == "worse":
        return False
    is_worse = "worse" in _states(rounds, limits)
    if seconds < _SECONDS_TO_DECIDE or (len(turns) < _PAIRS_TO_BE_CLEAR and not is_worse):
        measures = (measure for measure in IN_TURNS if measure.load == load)
        if not all(_is_settled(measure, rounds, len(turns), limits) for measure in measures):
            return True
    if load != "saturated":
        return False
    requests, stalls = sum(turn.requests for turn in turns), weigh_stalls(rounds, limits)
    if is_worse and seconds > _SECONDS_TO_DECIDE:
        stalls = None  # the answer is settled, and a slower model's turns take long
    if stalls and stalls.state == "unknown":  # a stall may come by the clock, however many requests fit in between
        return seconds < ON_A_SIGN.seconds
    has_a_sign = (stalls and stalls.has_a_sign) or may_leak(rounds, limits) or awaits_another_error(rounds)
    return (ON_A_SIGN if has_a_sign else USUAL).has_room(requests, seconds)


def is_undecided(rounds: ModelRounds, limits: Limits) -> bool:
    stalls = weigh_stalls(rounds, limits)
    states = [*_states(rounds, limits), *([stalls.state] if stalls else [])]
    return "unknown" in states and "worse" not in states


def is_worse_alone(rounds: ModelRounds, limits: Limits) -> bool:
    return "worse" in _states(rounds, limits, [measure for measure in IN_TURNS if measure.load == "alone"])


def _states(rounds: ModelRounds, limits: Limits, measures: Sequence[Measure] = IN_TURNS) -> Iterator[State]:
    for measure in measures:
        if estimate := of_rounds(measure, rounds):
            yield estimate.state(measure.highest_ratio(limits, DEFAULT_LIMIT_PERCENT))


def _is_settled(measure: Measure, rounds: ModelRounds, pairs: int, limits: Limits) -> bool:
    if not (estimate := of_rounds(measure, rounds)):
        return True  # it does not apply to this model, or nothing is served
    state = estimate.state(measure.highest_ratio(limits, DEFAULT_LIMIT_PERCENT))
    if state in ("worse", "unknown"):
        return state == "worse"
    if estimate.dilution > NOTABLE:
        return pairs >= _PAIRS_WHEN_BUSY
    may_have_changed = state == "same" and estimate.ratio > estimate.allowed(NOTABLE)
    return pairs >= _PAIRS_TO_BE_CLEAR or not may_have_changed
