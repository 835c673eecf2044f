"""Times a model on a server that has no room for a second one beside it, so that its sides cannot take turns."""

import time
from collections.abc import Iterator, Sequence
from itertools import count

from tritoncheck.own_models.budgets import LoadBudget
from tritoncheck.own_models.model_load import ModelLoad, Plan
from tritoncheck.record.rounds import Round

_FEWEST_TURNS, _USUAL_TURNS, _MOST_SECONDS = 12, 20, 60  # it stops short of the usual number after so long
_BUDGETS = {"alone": LoadBudget(requests=200, seconds=2), "saturated": LoadBudget(requests=2000, seconds=8)}


def plans_apart(load: ModelLoad) -> list[Plan]:
    """They depend on the config and hardly on a time, since each side's first start has to choose its own."""
    return [Plan("alone", 1, 1), load.plan("saturated")]


def turns_apart(load: ModelLoad, plans: Sequence[Plan], effort: int = 1) -> Iterator[Round]:
    """Nothing can be judged before the other side's start, so each plan gets a fixed budget, times `effort`."""
    for plan in plans:
        started = time.monotonic()
        for number in count(1):
            yield (turn := load.take(plan, number))
            turns, seconds = number // effort, (time.monotonic() - started) / effort
            if turns >= _FEWEST_TURNS and seconds > _MOST_SECONDS:
                break
            if turns >= _USUAL_TURNS and not _BUDGETS[plan.load].has_room(turns * plan.requests, seconds):
                break
    load.count_in(turn)
