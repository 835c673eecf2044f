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
_IGNORED = "does nothing to"


class _Loss(NamedTuple):
    text: str
    replies: int


def penalty_differences(pair: Pair, on_both: Sequence[Both]) -> Iterator[Difference]:
    if unserved := [now for was, now in on_both if was.without_penalties and not now.without_penalties]:
        text = f"it has no reply to {counted(len(unserved), 'request')} sent again with no penalty, and production has"
        yield pair.difference(ANSWERS, "unknown", text, "repeated requests", "See its log, and compare again.")
    tried = [(name, was, now) for was, now in on_both if now.without_penalties for name in was.with_a_penalty]
    has_worked, losses = False, []
    for (name, route), group in grouped(tried, lambda each: (each[0], each[1].request.route)).items():
        alike = [(was, now) for _, was, now in group]
        telling = [(was, now) for was, now in alike if _is_changed_by(name, was)]
        if works := len(telling) > len(alike) / 2:
            has_worked = True
        else:
            text = f"it changes too few of production's replies to {route} to show whether it works"
            yield pair.difference(ANSWERS, "not_compared", text, name)
        judged = telling if works else alike
        faults = [fault for each in judged if (fault := _fault_of(name, *each)) and (works or fault != _IGNORED)]
        if len(faults) > len(judged) / 2:
            what = " or ".join(dict.fromkeys(faults))
            losses.append(_Loss(f"{name} {what} {len(faults)} of {len(judged)} replies to {route}", len(faults)))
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


def _fault_of(penalty: str, was: Replayed, now: Replayed) -> str | None:
    if (text := now.with_a_penalty.get(penalty)) is None:
        return "is refused for"
    if text in now.without_penalties:
        return _IGNORED
    damage = damage_in(text, was.with_a_penalty[penalty], others=())
    # A strong penalty makes a model end anywhere, but that excuses no garbling.
    return "damages" if damage and (damage.is_certain or damage.kind is not CutShort) else None
