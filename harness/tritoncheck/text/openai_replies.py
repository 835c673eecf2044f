"""Reads all that a client can see in an OpenAI server's reply, whether it came whole or as a stream."""

import base64
from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tritoncheck.client.openai_api import read_events
from tritoncheck.judges.completion import Completion, Step, ToolCall
from tritoncheck.judges.logprobs import as_step, with_ties_settled
from tritoncheck.support.grouping import grouped

Event = Mapping[str, Any]


def completion_of(events: Sequence[Event], *, streamed: bool) -> Completion:
    try:
        return _read(events, streamed)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        return Completion("", error=f"the reply is not in OpenAI's form ({error!r})")


def _read(events: Sequence[Event], streamed: bool) -> Completion:
    whole = read_events(events, streamed=streamed)
    every_choice = [choice for event in events for choice in event.get("choices") or ()]
    by_index = grouped(every_choice, lambda choice: choice.get("index") or 0)
    choices = by_index.get(0, [])
    first, usage = read_events([{"choices": choices}], streamed=False), whole.usage or {}
    messages = [choice.get("delta") or choice.get("message") or {} for choice in choices]
    steps = (step for choice in choices for step in _steps(choice.get("logprobs") or {}))
    return Completion(
        "",
        first.text,
        counted_tokens=_count(usage.get("completion_tokens")),
        prompt_tokens=_count(usage.get("prompt_tokens")),
        finish_reason=first.finish_reason and str(first.finish_reason),
        logprobs=list(with_ties_settled(steps, first.text)),
        role=next((str(message["role"]) for message in messages if message.get("role")), None),
        tool_calls=list(_tool_calls(messages)),
        choices=len(by_index),
        embeddings=[_vector(each["embedding"]) for event in events for each in event.get("data") or ()],
        error=whole.error,
    )


def _count(tokens: Any) -> int | None:
    return None if tokens is None else int(tokens)


def _steps(logprobs: Event) -> Iterator[Step]:
    for chosen in logprobs.get("content") or ():  # as chat gives them
        rivals = [(each["token"], each["logprob"]) for each in chosen.get("top_logprobs") or ()]
        if rivals:
            yield as_step((chosen["token"], chosen["logprob"]), rivals)
    columns = (logprobs.get(name) or () for name in ("tokens", "token_logprobs", "top_logprobs"))
    for token, logprob, top in zip(*columns, strict=False):
        if top:  # the first token of an echoed prompt has none
            yield as_step((token, logprob), top.items())


def _tool_calls(messages: Sequence[Event]) -> Iterator[ToolCall]:
    """A stream gives each call in pieces, which share its index."""
    pieces = [
        (call.get("index", place), call.get("function") or {})
        for message in messages
        for place, call in enumerate(message.get("tool_calls") or ())
    ]
    pieces += [(-1, message["function_call"]) for message in messages if message.get("function_call")]
    for alike in grouped(pieces, lambda piece: piece[0]).values():
        yield ToolCall(*("".join(function.get(part) or "" for _, function in alike) for part in ToolCall._fields))


def _vector(embedding: Any) -> list[float]:
    return list(map(float, array("f", base64.b64decode(embedding)) if isinstance(embedding, str) else embedding))
