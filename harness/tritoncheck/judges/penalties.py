"""Knows the fields that change tokens' scores. Most engines give log-probabilities from before they have done so."""

from collections.abc import Mapping
from typing import Any

NEUTRAL = {"frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1}  # each penalty when it is off
OPENAIS = ("frequency_penalty", "presence_penalty")
STRONGEST = 2  # the most that OpenAI's API takes
_LARGE_LOGIT = 30  # repetition_penalty scales a logit, and no reply shows that


def penalties_in(body: Mapping[str, Any]) -> dict[str, float]:
    return {name: body[name] for name, off in NEUTRAL.items() if _is_a_number(body.get(name)) and body[name] != off}


def most_shift(body: Mapping[str, Any], repeats: int) -> float:
    """Returns how far the body can move the score of a token that the reply has had so many times."""
    given = NEUTRAL | penalties_in(body)
    biases = body["logit_bias"].values() if isinstance(body.get("logit_bias"), dict) else ()
    return (
        abs(given["frequency_penalty"]) * repeats
        + abs(given["presence_penalty"]) * bool(repeats)
        + abs(given["repetition_penalty"] - 1) * _LARGE_LOGIT  # the prompt's tokens count too
        + max(map(abs, filter(_is_a_number, biases)), default=0)
    )


def _is_a_number(value: object) -> bool:
    return isinstance(value, int | float)
