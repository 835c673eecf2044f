"""Finds what a client's code relies on in one reply, and would not find in another to the same request."""

import json
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.text_requests import TextRequest, field_in
from tritoncheck.support.wording import quoted

FINISH_REASONS = ("stop", "length", "tool_calls", "function_call", "content_filter", "end_id", "stop_words")
_PROTOCOL_WORDS = (*FINISH_REASONS, "abort", "error", "cancelled", "assistant", "user", "system", "developer", "tool")
_TYPES = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": Real, "number": Real}


class Breach(NamedTuple):
    problem: str  # it completes "it ..."
    may_be_drift: bool = False  # a reply that has merely gone another way could have it too


def breaches(
    reply: Completion, reference: Completion, request: TextRequest, *, is_a_near_tie: bool
) -> Iterator[Breach]:
    yield from map(Breach, _of_the_envelope(reply, reference, request))
    if _passes_a_stop(reply, request) and not _passes_a_stop(reference, request):
        yield Breach("goes on past `stop`")
    if _is_too_long(reply, request) and not _is_too_long(reference, request):
        yield Breach(f"is longer than its max_tokens of {request.max_tokens}")
    yield from _of_tools(reply, reference, request)
    # A frontend may ignore a built-in request's schema, and a weak model then writes JSON only by luck.
    if is_whole_json(reference.text) and not (reply.tool_calls or (request.is_built_in and is_a_near_tie)):
        yield from _of_json(reply, reference, request)


def protocol_word(word: str | None) -> str:
    """Any other word that a server puts in such a field may be from a sample."""
    if not word:
        return "missing"
    return repr(word) if word in _PROTOCOL_WORDS else quoted(word)


def _of_the_envelope(reply: Completion, reference: Completion, request: TextRequest) -> Iterator[str]:
    if reply.choices != reference.choices:
        yield f"has {reply.choices} choices, not {reference.choices}"
    if reference.role and reply.role != reference.role:
        role = f"the role {protocol_word(reply.role)}" if reply.role else "no role"
        yield f"has {role}, and production's is {protocol_word(reference.role)}"
    if reference.finish_reason in FINISH_REASONS and reply.finish_reason not in FINISH_REASONS:
        yield f"has the finish reason {protocol_word(reply.finish_reason)}"
    if reference.ending == "tool_calls" and reference.tool_calls and reply.tool_calls and reply.ended_by_itself:
        yield "calls a tool, but has the finish reason 'stop', not 'tool_calls'"
    if reference.prompt_tokens is not None and reply.prompt_tokens is None:
        yield "has no `usage`"
    elif reference.prompt_tokens not in (None, reply.prompt_tokens):
        yield f"counts {reply.prompt_tokens} tokens in the prompt, not {reference.prompt_tokens}"
    elif reference.counted_tokens and not reply.counted_tokens:
        yield "has no count of its tokens in `usage`"
    if request.body.get("logprobs") and reference.logprobs and not reply.logprobs:
        yield "lacks the log-probabilities that the request asks for"
    if len(reply.embeddings) != len(reference.embeddings):
        yield f"has {len(reply.embeddings)} embeddings, not {len(reference.embeddings)}"
    yield from (breach for breach, is_kept in reply.promises.items() if reference.promises.get(breach) and not is_kept)


def _passes_a_stop(reply: Completion, request: TextRequest) -> bool:
    """Some engines leave the token with the stop word at the end."""
    return any(len(reply.text.partition(stop)[2].split()) > 1 for stop in request.stops)


def tokens_at_least(reply: Completion) -> int:
    return max(reply.counted_tokens or 0, len(reply.logprobs), len(reply.text.split()))


def _is_too_long(reply: Completion, request: TextRequest) -> bool:
    return request.max_tokens is not None and tokens_at_least(reply) > request.max_tokens


def _may_be_cut(reply: Completion, written: str, request: TextRequest) -> bool:
    """Triton's frontend says `stop` however a reply ended, and before 25.11 it may count no tokens."""
    if reply.finish_reason == "length":
        return True
    if request.max_tokens and (reply.counted_tokens or reply.logprobs):
        return tokens_at_least(reply) >= request.max_tokens
    return _is_unfinished_json(written)


def _of_tools(reply: Completion, reference: Completion, request: TextRequest) -> Iterator[Breach]:
    before, after = ([call.name for call in each.tool_calls] for each in (reference, reply))
    if before and not after and any(f'"{name}"' in reply.text for name in before):
        written = reply.text[max(reply.text.find("{"), 0) :]
        yield Breach("has its call of a tool as plain text", _may_be_cut(reply, written, request))
    elif before != after:
        was, now = (quoted(", ".join(names)) if names else "no tool" for names in (before, after))
        yield Breach(f"calls {now} in place of {was}", may_be_drift=True)
    if before and all(is_whole_json(call.arguments) for call in reference.tool_calls):
        for call in (call for call in reply.tool_calls if not is_whole_json(call.arguments)):
            yield Breach("calls a tool with arguments that are not JSON", _may_be_cut(reply, call.arguments, request))


def _of_json(reply: Completion, reference: Completion, request: TextRequest) -> Iterator[Breach]:
    """A prompt may ask for JSON in words. Nothing then holds the model to it."""
    if not is_whole_json(reply.text):
        is_cut = _may_be_cut(reply, reply.text, request) and _is_unfinished_json(reply.text)
        yield Breach("is JSON that was cut off" if is_cut else "is not JSON", is_cut or not request.wants_json)
        return
    was, now = json.loads(reference.text), json.loads(reply.text)
    if _keeps_to(was, request.schema) and not _keeps_to(now, request.schema):
        yield Breach("lacks a key or a type that its schema requires")


def _keeps_to(value: Any, schema: Any) -> bool:
    if not isinstance(schema, dict):
        return True
    if not isinstance(value, _TYPES.get(str(schema.get("type")), object)):
        return False
    if isinstance(value, list):
        return all(_keeps_to(each, schema.get("items")) for each in value)
    if not isinstance(value, dict):
        return True
    has_its_keys = not isinstance(required := schema.get("required"), list) or all(key in value for key in required)
    return has_its_keys and all(_keeps_to(each, field_in(schema, "properties", key)) for key, each in value.items())


def is_whole_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_unfinished_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) and text.count("{") + text.count("[") > sum(map(text.count, "}]"))
