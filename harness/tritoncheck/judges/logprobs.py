"""Measures how far two greedy replies are apart, by the log-probabilities of their tokens.

Text cannot tell damage from drift, since rounding alone changes a third of all replies. But rounding moves each
log-probability only a little, so it can make two replies part only where two tokens were nearly tied.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean
from typing import Any

from tritoncheck.judges.completion import Step
from tritoncheck.judges.degeneration import HALF_CHARACTER
from tritoncheck.judges.penalties import most_shift

TOP_TOKENS = 5
NEAR_TIE, NO_TIE = 1.0, 3.0  # gaps
NOTABLE_DISTANCE, HARMFUL_DISTANCE = 0.1, 0.25  # for the mean of many replies
FEWEST_FOR_A_MEAN = 8
FAR_FOR_ONE_REPLY = 1.0
_FLOOR = -20.0
_MARKERS = str.maketrans(
    "\u0120\u2581\u010a", "  \n"
)  # for a space and a new line, which some releases leave in a token


@dataclass(frozen=True)
class Parting:
    distance: float  # the mean change in the reference's likeliest tokens, as far as both replies have one context
    place: int | None = None  # of the first token that differs
    gap: float = 0  # how far either side prefers its own token there to the other's
    is_a_near_tie: bool = False
    has_the_same_tokens: bool = False


def with_ties_settled(steps: Iterable[Step], text: str) -> Iterator[Step]:
    """Of two tokens that are exactly as likely, Triton's frontend may name the other one as chosen. The text tells."""
    rest = text
    for step in steps:
        tied = [each for each in step if each[1] == step[0][1]]
        written = [each for each in tied if rest.startswith(each[0])] if tied[1:] else tied
        chosen = max(written, key=lambda each: len(each[0]), default=(HALF_CHARACTER, step[0][1]))
        rest = rest.removeprefix(chosen[0])
        yield [chosen, *(each for each in step if each is not chosen)]


def as_step(chosen: tuple[str, float], likeliest: Iterable[tuple[str, float]]) -> Step:
    """A value that is no number counts as the least that there is."""
    rivals = sorted((each for each in likeliest if each != chosen), key=lambda each: -each[1])[:TOP_TOKENS]
    return [
        (token.translate(_MARKERS), round(each, 4) if _FLOOR < each < inf else _FLOOR)
        for token, each in (chosen, *rivals)
    ]


def parting(reference: Sequence[Step], reply: Sequence[Step], body: Mapping[str, Any] | None = None) -> Parting | None:
    """Returns None unless both have log-probabilities. A gap is what the penalties in `body` do not account for."""
    if not (reference and reply):
        return None
    changes: list[float] = []
    for place, (was, now) in enumerate(zip(reference, reply, strict=False)):
        if HALF_CHARACTER in was[0][0] + now[0][0]:  # all such tokens look alike
            return Parting(fmean(changes)) if changes else None
        changes += [_change(token, logprob, now) for token, logprob in was[:TOP_TOKENS]]
        in_the_reply, in_the_reference = _rank(was[0][0], now), _rank(now[0][0], was)
        if in_the_reply != 0:
            gap = max(_lead(now, in_the_reply), _lead(was, in_the_reference))
            if any(map(_passes_over_the_likeliest, (was, now))):
                gap = _beyond_penalties(gap, body or {}, reference[:place], [was[0][0], now[0][0]])
            are_rivals = in_the_reply is not None and in_the_reference is not None
            return Parting(fmean(changes), place, gap, are_rivals and gap <= NEAR_TIE)
    if len(reference) == len(reply):
        return Parting(fmean(changes), has_the_same_tokens=True)
    # One has ended. If a server leaves its end token out, that was at best the runner-up in the other.
    place = min(len(reference), len(reply))
    next_step = max(reference, reply, key=len)[place]
    gap = _lead(next_step, min(1, len(next_step) - 1))
    gap = _beyond_penalties(gap, body or {}, reference[:place], [token for token, _ in next_step[:2]])
    return Parting(fmean(changes), place, gap, gap <= NEAR_TIE)


def _passes_over_the_likeliest(step: Step) -> bool:
    return step[0][1] < max(logprob for _, logprob in step)


def _beyond_penalties(gap: float, body: Mapping[str, Any], earlier: Sequence[Step], rivals: Sequence[str]) -> float:
    chosen = [step[0][0] for step in earlier]
    return max(gap - most_shift(body, max(map(chosen.count, rivals))), 0)


def _rank(token: str, step: Step) -> int | None:
    """Some releases leave out a token's leading space."""
    tokens = [each for each, _ in step]
    if token in tokens:
        return tokens.index(token)
    bare = [each.removeprefix(" ") for each in tokens]
    return bare.index(token.removeprefix(" ")) if token.removeprefix(" ") in bare else None


def _logprob(step: Step, rank: int | None) -> float:
    """A token that is not listed is at most as likely as the least likely one that is."""
    return min(logprob for _, logprob in step) if rank is None else step[rank][1]


def _lead(step: Step, rival: int | None) -> float:
    return abs(_logprob(step, 0) - _logprob(step, rival))


def _change(token: str, logprob: float, step: Step) -> float:
    namesakes = [each for name, each in step if name == token] or [_logprob(step, _rank(token, step))]
    return min(abs(logprob - each) for each in namesakes)
