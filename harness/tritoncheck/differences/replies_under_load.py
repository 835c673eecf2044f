"""Holds the errors, wrong replies and refusals that came during a model's timing to production's."""

from collections.abc import Callable, Iterator

from tritoncheck.differences.difference import ANSWERS, Difference, State
from tritoncheck.differences.estimates import wins_needed
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SIDES, Round

_PART = "under load"
Count = Callable[[Round], int]


def state_of_replies(rounds: ModelRounds) -> State:
    states = {
        _state(rounds, lambda turn: turn.wrong_replies, excused=0),
        _state(rounds, lambda turn: turn.errors, excused=1),  # unless it comes again, it may be the machine's fault
    }
    ending = rounds.ending
    if "worse" in states or (ending and ending.flaw and ending.side == CANDIDATE):
        return "worse"
    return "changed" if "changed" in states else "same"


def awaits_another_error(rounds: ModelRounds) -> bool:
    return [_total(rounds, side, lambda turn: turn.errors) for side in SIDES] == [0, 1]


def reply_differences(pair: Pair, rounds: ModelRounds) -> Iterator[Difference]:
    """A model whose own check under load has failed is not told of again, so that one waiver is enough."""
    state, ending = state_of_replies(rounds), rounds.ending
    is_told = not ending and any(seen.failed for seen in pair.candidate.of_case("model_under_load"))
    if state != "same" and not is_told:
        first = next(each.flaw for each in rounds.rounds if each.flaw and each.side == CANDIDATE)
        found = pair.difference(ANSWERS, state, first.removesuffix("."), _PART)
        before, after = (_share(rounds, side, lambda turn: turn.errors + turn.wrong_replies) for side in SIDES)
        found.evidence = [f"Errors and wrong replies: {before} on production, and {after} here."]
        found.evidence += [ending.flaw] if ending and ending.flaw and ending.flaw != first else []
        yield found
    if _state(rounds, lambda turn: turn.turned_away, excused=0) == "worse":
        before, after = (_share(rounds, side, lambda turn: turn.turned_away) for side in SIDES)
        yield pair.difference(ANSWERS, "changed", f"its queue turns away {after}, and production's {before}", "queue")


def _state(rounds: ModelRounds, count: Count, excused: int) -> State:
    there, here = (_total(rounds, side, count) for side in SIDES)
    if not here:
        return "same"
    if not there:
        return "worse" if here > excused else "changed"
    # Both have some. Each pair of turns then bets on which has more, and the difference must be large too.
    before = {(turn.load, turn.number): count(turn) for turn in rounds.rounds if turn.side == PRODUCTION}
    rises = [count(turn) - before.get((turn.load, turn.number), 0) for turn in rounds.rounds if turn.side == CANDIDATE]
    needed = wins_needed(sum(map(bool, rises)))
    return "worse" if needed and sum(rise > 0 for rise in rises) >= needed and here > 2 * there else "changed"


def _total(rounds: ModelRounds, side: str, count: Count) -> int:
    return sum(count(turn) for turn in rounds.rounds if turn.side == side)


def _share(rounds: ModelRounds, side: str, count: Count) -> str:
    return f"{_total(rounds, side, count):,} of {_total(rounds, side, lambda turn: turn.requests):,} requests"
