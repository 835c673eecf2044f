"""Holds the errors, wrong replies and refusals that came during a model's timing to production's."""

from collections.abc import Callable, Iterator

from tritoncheck.differences.difference import ANSWERS, Difference, State
from tritoncheck.differences.estimates import wins_needed
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SIDES, Round

Count = Callable[[Round], int]
# By part: what is counted, and how many are excused. An error that does not come again may be the machine's fault.
_FLAWS: dict[str, tuple[Count, int]] = {
    "wrong under load": (lambda turn: turn.wrong_replies, 0),
    "errors under load": (lambda turn: turn.errors, 1),
}


def state_of_replies(rounds: ModelRounds) -> State:
    states = {_state(rounds, count, excused) for count, excused in _FLAWS.values()}
    return "worse" if "worse" in states else "changed" if "changed" in states else "same"


def awaits_another_error(rounds: ModelRounds) -> bool:
    return [_total(rounds, side, lambda turn: turn.errors) for side in SIDES] == [0, 1]


def reply_differences(pair: Pair, rounds: ModelRounds) -> Iterator[Difference]:
    """A model whose own check under load has failed is not told of again, so that one waiver is enough."""
    if (ending := rounds.ending) and ending.flaw and ending.side == CANDIDATE:
        yield pair.malfunction(ANSWERS, ending.flaw.removesuffix("."), "broke down")
    is_told = any(seen.failed for seen in pair.candidate.of_case("model_under_load"))
    for part, (count, excused) in _FLAWS.items():
        if (state := _state(rounds, count, excused)) != "same" and not is_told:
            before, after = (_share(rounds, side, count) for side in SIDES)
            found = pair.malfunction(ANSWERS, f"{after}, and on production {before}", part)
            first = next(turn.flaw for turn in rounds.rounds if turn.side == CANDIDATE and count(turn))
            yield found.model_copy(update={"state": state, "evidence": [f"The first: {first}"]})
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
