"""Finds which of the OpenAI API's promises one reply keeps. None of them depends on what the model wrote."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Event = Mapping[str, Any]
Listed = tuple[tuple[str, float], Sequence[tuple[str, float]]]  # a chosen token, and the likeliest ones at its place
Promise = tuple[str, bool]  # what "it ..." does if it breaks the promise, and whether it is kept

_ROUNDING = 1e-4


def of_the_events(events: Sequence[Event], media_type: str, *, streamed: bool) -> Iterator[Promise]:
    due = "text/event-stream" if streamed else "application/json"
    yield f"is not served as {due}", media_type.partition(";")[0].strip().lower() == due
    if with_choices := [event for event in events if event.get("choices")]:
        for name in ("id", "object", "created", "model"):
            yield f"lacks the field `{name}`", all(event.get(name) is not None for event in with_choices)


def of_the_usage(usage: Event) -> Iterator[Promise]:
    if usage.get("prompt_tokens") is not None:
        total = usage["prompt_tokens"] + (usage.get("completion_tokens") or 0)
        yield "has a total_tokens that is not the sum of its counts", usage.get("total_tokens") == total


def of_the_calls(calls: Sequence[Sequence[Event]]) -> Iterator[Promise]:
    """Takes the pieces of each call. A client answers a call by its id."""
    for name in ("id", "type") if calls else ():
        yield f"has a call of a tool with no `{name}`", all(any(piece.get(name) for piece in call) for call in calls)
    ids = [next((piece["id"] for piece in call if piece.get("id")), place) for place, call in enumerate(calls)]
    if ids[1:]:
        yield "gives two calls of tools the same `id`", len(set(ids)) == len(ids)


def of_the_logprobs(steps: Sequence[Listed]) -> Iterator[Promise]:
    """Two tokens may be spelled alike, and completions then list only one. So a few that disagree prove nothing."""
    agree = [
        any(math.isclose(logprob, each, abs_tol=_ROUNDING) for each in listed)
        for (token, logprob), likeliest in steps
        if (listed := [each for name, each in likeliest if name == token])
    ]
    if agree and (all(agree) or sum(agree) < len(agree) / 2):
        yield "gives its chosen tokens other log-probabilities than top_logprobs does", all(agree)


def of_the_embeddings(data: Sequence[Event], vectors: Sequence[Sequence[float]]) -> Iterator[Promise]:
    if data:
        yield "does not give each embedding its own `index`", are_numbered(data)
        yield "has NaN or infinity in an embedding", all(math.isfinite(each) for vector in vectors for each in vector)


def are_numbered(data: Sequence[Event]) -> bool:
    return {each.get("index") for each in data} == set(range(len(data)))
