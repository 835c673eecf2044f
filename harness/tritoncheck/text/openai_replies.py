"""Reads all that a client can see in an OpenAI server's reply, whether it came whole or as a stream."""

import base64
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

from tritoncheck.client.openai_api import read_events
from tritoncheck.judges.completion import Completion, ToolCall
from tritoncheck.judges.logprobs import as_step, with_ties_settled
from tritoncheck.support.grouping import grouped
from tritoncheck.text import openai_promises as promises
from tritoncheck.text.openai_promises import Event, Listed


def completion_of(events: Sequence[Event], media_type: str, *, streamed: bool) -> Completion:
    try:
        return _read(events, media_type, streamed)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        return Completion("", error=f"the reply is not in OpenAI's form ({error!r})")


def _read(events: Sequence[Event], media_type: str, streamed: bool) -> Completion:
    whole = read_events(events, streamed=streamed)
    every_choice = [choice for event in events for choice in event.get("choices") or ()]
    by_index = grouped(every_choice, lambda choice: choice.get("index") or 0)
    choices = by_index.get(0, [])
    first, usage = read_events([{"choices": choices}], streamed=False), whole.usage or {}
    messages = [choice.get("delta") or choice.get("message") or {} for choice in choices]
    steps = [step for choice in choices for step in _steps(choice.get("logprobs") or {})]
    calls, data = _pieces_of_calls(messages), [each for event in events for each in event.get("data") or ()]
    in_order = sorted(data, key=lambda each: each["index"]) if promises.are_numbered(data) else data
    vectors = [_vector(each["embedding"]) for each in in_order]
    kept = [
        *promises.of_the_events(events, media_type, streamed=streamed),
        *promises.of_the_usage(usage),
        *promises.of_the_calls(calls),
        *promises.of_the_logprobs(steps),
        *promises.of_the_embeddings(data, vectors),
    ]
    if in_the_old_form := [each["function_call"] for each in messages if each.get("function_call")]:  # it has no id
        calls.append([{"function": piece} for piece in in_the_old_form])
    return Completion(
        "",
        first.text,
        counted_tokens=_count(usage.get("completion_tokens")),
        prompt_tokens=_count(usage.get("prompt_tokens")),
        finish_reason=first.finish_reason and str(first.finish_reason),
        logprobs=list(with_ties_settled((as_step(*step) for step in steps), first.text)),
        reasoning="".join(each.get("reasoning_content") or each.get("reasoning") or "" for each in messages),
        role=next((str(message["role"]) for message in messages if message.get("role")), None),
        tool_calls=list(map(_tool_call, calls)),
        choices=len(by_index),
        embeddings=vectors,
        promises=dict(kept),
        error=whole.error,
    )


def _count(tokens: Any) -> int | None:
    return None if tokens is None else int(tokens)


def _steps(logprobs: Event) -> Iterator[Listed]:
    for chosen in logprobs.get("content") or ():  # as chat gives them
        rivals = [(each["token"], each["logprob"]) for each in chosen.get("top_logprobs") or ()]
        if rivals:
            yield (chosen["token"], chosen["logprob"]), rivals
    columns = (logprobs.get(name) or () for name in ("tokens", "token_logprobs", "top_logprobs"))
    for token, logprob, top in zip(*columns, strict=False):
        if top:  # the first token of an echoed prompt has none
            yield (token, logprob), list(top.items())


def _pieces_of_calls(messages: Sequence[Event]) -> list[list[Event]]:
    """A stream gives each call in pieces, which share its index."""
    pieces = [
        (call.get("index", place), call)
        for message in messages
        for place, call in enumerate(message.get("tool_calls") or ())
    ]
    return [[call for _, call in alike] for alike in grouped(pieces, lambda piece: piece[0]).values()]


def _tool_call(pieces: Sequence[Event]) -> ToolCall:
    functions = [piece.get("function") or {} for piece in pieces]
    return ToolCall(*("".join(function.get(part) or "" for function in functions) for part in ToolCall._fields))


def _vector(embedding: Any) -> list[float]:
    return list(map(float, array("f", base64.b64decode(embedding)) if isinstance(embedding, str) else embedding))
