"""Knows the penalties for repeating a token. vLLM's V1 engine gives log-probabilities from before they apply."""

from collections.abc import Mapping
from typing import Any

NEUTRAL = {"frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1}  # each penalty when it is off
OPENAIS = ("frequency_penalty", "presence_penalty")
STRONGEST = 2  # the most that OpenAI's API takes
_LARGE_LOGIT = 30  # repetition_penalty scales a logit, and no reply shows that


def penalties_in(body: Mapping[str, Any]) -> dict[str, float]:
    given = {name: body[name] for name in NEUTRAL if isinstance(body.get(name), int | float)}
    return {name: value for name, value in given.items() if value != NEUTRAL[name]}


def most_shift(body: Mapping[str, Any], repeats: int) -> float:
    """Returns how far the body can move the score of a token that the reply has had so many times."""
    given = NEUTRAL | penalties_in(body)
    return (
        abs(given["frequency_penalty"]) * repeats
        + abs(given["presence_penalty"]) * bool(repeats)
        + abs(given["repetition_penalty"] - 1) * _LARGE_LOGIT  # the prompt's tokens count too
    )
