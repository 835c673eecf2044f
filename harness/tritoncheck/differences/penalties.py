"""Judges the penalties for repeating a token, from the replies that were asked for again with each at its strongest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.differences.pairing import Pair
from tritoncheck.differences.sampling import Both
from tritoncheck.judges.flaws import FEWEST_TO_BE_SURE, damage_in
from tritoncheck.judges.string_search import common_prefix
from tritoncheck.judges.text_requests import Replayed
from tritoncheck.support.failures import CutShort
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted, some_of

_PART = "penalties"


class _Loss(NamedTuple):
    text: str
    replies: int


def penalty_differences(pair: Pair, served: Sequence[Both]) -> Iterator[Difference]:
    on_both = [(was, now) for was, now in served if not now.reply.error]
    if unserved := [now for was, now in on_both if was.without_penalties and not now.without_penalties]:
        text = f"it has no reply to {counted(len(unserved), 'request')} sent again with no penalty, and production has"
        yield pair.difference(ANSWERS, "unknown", text, "repeated requests", "See its log, and compare again.")
    tried = [(name, was, now) for was, now in on_both if now.without_penalties for name in was.with_a_penalty]
    has_worked, losses = False, []
    for (name, route), group in grouped(tried, lambda each: (each[0], each[1].request.route)).items():
        alike = [(was, now) for _, was, now in group]
        telling = [now for was, now in alike if _is_changed_by(name, was)]
        signs = {
            "is refused for": [name not in now.with_a_penalty for _, now in alike],
            "damages": [_is_damaged_by(name, was, now) for was, now in alike],
        }
        if len(telling) > len(alike) / 2:
            has_worked = True
            signs["does nothing to"] = [now.with_a_penalty.get(name) in now.without_penalties for now in telling]
        else:
            text = f"it changes too few of production's replies to {route} to show whether it works"
            yield pair.difference(ANSWERS, "not_compared", text, name)
        losses += [
            _Loss(f"{name} {what} {sum(seen)} of {len(seen)} replies to {route}", sum(seen))
            for what, seen in signs.items()
            if sum(seen) > len(seen) / 2
        ]
    if losses:
        yield _of_losses(pair, losses)
    elif has_worked:
        yield pair.difference(ANSWERS, "same", "they work as on production", _PART)


def _of_losses(pair: Pair, losses: Sequence[_Loss]) -> Difference:
    if all(loss.replies < FEWEST_TO_BE_SURE for loss in losses):
        remedy = f"To tell that from drift, give at least {FEWEST_TO_BE_SURE} requests with it."
        return pair.difference(ANSWERS, "unknown", losses[0].text, _PART, remedy)
    found = pair.difference(ANSWERS, "worse", "they do not work as on production", _PART)
    found.evidence = some_of([loss.text for loss in losses])
    return found


def _is_changed_by(penalty: str, replayed: Replayed) -> bool:
    """Tells whether the reply with it parts from those without it sooner than they part from each other."""
    plain, penalised = replayed.without_penalties, replayed.with_a_penalty[penalty]
    if not plain or penalised in plain:
        return False
    return common_prefix(penalised, plain[0]) < common_prefix(plain[0], plain[-1])


def _is_damaged_by(penalty: str, was: Replayed, now: Replayed) -> bool:
    """A strong penalty makes a model end anywhere, and one that is ignored leaves the model's own loops."""
    text = now.with_a_penalty.get(penalty)
    if text is None or text in now.without_penalties:
        return False
    damage = damage_in(text, was.with_a_penalty[penalty], others=())
    return bool(damage and damage.kind is not CutShort)
