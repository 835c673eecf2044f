"""Where the model wrote the same, nothing else was drift. And a reply keeps each promise that production's keeps."""

import copy
import json
import math

import pytest
from judges.made_up_replies import reply

from tritoncheck.judges.completion import ToolCall
from tritoncheck.judges.flaws import flaw_in
from tritoncheck.judges.text_requests import TextRequest
from tritoncheck.support import privacy
from tritoncheck.text.openai_replies import completion_of

NOTE = "Please book a quiet room on the top floor, with a view of the lake"
ARGUMENTS = {"city": "St Gallen", "days": [3], "note": NOTE, "to": "Zürich"}
DRIFTED = " The* town that you mean was chosen long ago by one of its kings."
NO_TOKENS = {"has_logprobs": False}


def weight(now, was, **body):
    flaw = flaw_in(now, was, request=TextRequest(body))
    return flaw and ("certain" if flaw.is_certain else "doubtful")


def call(arguments=None, name="book", tokens=None, **fields):
    written = json.dumps(ARGUMENTS)
    calls = [ToolCall(name, arguments or written)]
    return reply("", tokens=tokens or written, tool_calls=calls, **{"finish_reason": "tool_calls", **fields})


def other(**changes):
    return json.dumps(ARGUMENTS | changes)


@pytest.mark.parametrize("body", [{}, {"stream": True}, {"tool_choice": "required"}])
@pytest.mark.parametrize(
    ("arguments", "with_tokens", "without"),
    [
        (other(city="Paris"), "certain", "doubtful"),
        (other(city="StGallen"), "certain", "doubtful"),
        (other(days=["3"]), "certain", "doubtful"),
        (other(days=[]), "certain", "doubtful"),
        (other(note=NOTE.replace("quiet ", "")), "certain", "doubtful"),
        (other(note="Please book us anything that is cheap", to="Bern"), "certain", None),
        (other(to="ZÃ¼rich"), "certain", "certain"),
        (json.dumps(ARGUMENTS, ensure_ascii=False, separators=(",", ":")), None, None),
        (json.dumps(dict(reversed(ARGUMENTS.items()))), None, None),
    ],
)
def test_arguments_are_compared_by_meaning(body, arguments, with_tokens, without):
    for fields, wanted in (({"counted_tokens": None}, with_tokens), (NO_TOKENS, without)):
        assert weight(call(arguments, **fields), call(**fields), tools=[{}], **body) == wanted


def test_what_a_stream_has_held_back_may_have_drifted():
    held = {"tokens": '{"city":', "counted_tokens": None}
    assert weight(call(other(city="Paris"), **held), call(**held), tools=[{}], stream=True) == "doubtful"
    was, now = (call(name=name, counted_tokens=None) for name in ("book", "hold"))
    assert weight(now, was, tools=[{}], stream=True) == "doubtful"


def test_arguments_may_part_at_a_near_tie():
    drifted = json.dumps(ARGUMENTS).replace('"St', '"St*')
    assert not weight(call(drifted, tokens=drifted, lead=0.1), call(lead=0.1), tools=[{}], stream=True)


@pytest.mark.parametrize("fields", [{}, NO_TOKENS])
@pytest.mark.parametrize(
    ("make", "was", "now", "limit", "wanted"),
    [
        (reply, "length", "stop", 12, "certain"),
        (reply, "stop", "length", 13, "certain"),
        (reply, "stop", "tool_calls", 13, "certain"),
        (reply, "stop", "content_filter", 13, "certain"),
        (call, "tool_calls", "stop", 99, "certain"),
        (reply, "stop", "length", 12, None),
        (call, "stop", "tool_calls", 99, None),
        (reply, "end_id", "stop", 13, None),
    ],
)
def test_the_same_output_ends_the_same_unless_production_was_wrong(make, was, now, limit, wanted, fields):
    assert weight(*(make(finish_reason=each, **fields) for each in (now, was)), max_tokens=limit) == wanted


def test_a_reply_that_has_drifted_may_end_otherwise():
    assert not weight(reply(DRIFTED, lead=0.1), reply(lead=0.1, finish_reason="length"))


@pytest.mark.parametrize(
    ("was", "now", "fields", "wanted"),
    [
        (12, 6, {}, "certain"),
        (12, 6, NO_TOKENS, "doubtful"),
        (12, 13, {}, None),
        (12, 13, {"finish_reason": "length"}, "certain"),
        (6, 12, {}, None),
        (24, 30, {"choices": 2}, None),
    ],
)
def test_the_same_output_is_counted_the_same_but_for_its_end_token(was, now, fields, wanted):
    assert weight(*(reply(counted_tokens=each, **fields) for each in (now, was))) == wanted


def test_reasoning_may_drift_but_not_be_lost():
    assert weight(reply(), reply(reasoning="The capital")) == "certain"
    assert not weight(*(reply(reasoning="so" * each, counted_tokens=20 + each, **NO_TOKENS) for each in (1, 9)))


STEP = {"token": "a", "logprob": -0.5, "top_logprobs": [{"token": "a", "logprob": -0.5}]}
CALLS = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "fg"]
CHAT = {
    **{"id": "1", "object": "chat.completion", "created": 1, "model": "m"},
    "choices": [{"message": {"tool_calls": CALLS}, "finish_reason": "tool_calls", "logprobs": {"content": [STEP]}}],
    "usage": {"prompt_tokens": 2, "completion_tokens": 1, "total_tokens": 3},
}
EMBEDDED = {"data": [{"index": 0, "embedding": [1.0]}, {"index": 1, "embedding": [2.0]}]}
SECOND_CALL = ("choices", 0, "message", "tool_calls", 1)


def read(event, media_type="application/json; charset=utf-8"):
    return completion_of([event], media_type, streamed=False)


@pytest.mark.parametrize(
    ("event", "place", "change", "said"),
    [
        (CHAT, SECOND_CALL, {"id": None}, "no `id`"),
        (CHAT, SECOND_CALL, {"type": None}, "no `type`"),
        (CHAT, SECOND_CALL, {"id": "f"}, "the same `id`"),
        (CHAT, (), {"model": None}, "lacks the field `model`"),
        (CHAT, ("usage",), {"total_tokens": 1}, "total_tokens"),
        (CHAT, ("choices", 0, "logprobs", "content", 0), {"logprob": 0.0}, "its chosen tokens"),
        (EMBEDDED, ("data", 1), {"index": 0}, "its own `index`"),
        (EMBEDDED, ("data", 1), {"embedding": [math.nan]}, "NaN"),
    ],
)
def test_a_promise_counts_only_if_production_keeps_it(event, place, change, said):
    part = broken = copy.deepcopy(event)
    for key in place:
        part = part[key]
    part |= change
    flaw = flaw_in(read(broken), read(event))
    assert flaw.is_certain and said in flaw.problem
    assert not flaw_in(read(broken), read(broken)) and not flaw_in(read(event), read(broken))


def test_a_stream_must_be_served_as_one():
    events = [CHAT, {"[DONE]": True}]
    now, was = (completion_of(events, each, streamed=True) for each in ("application/json", "text/event-stream"))
    assert flaw_in(now, was).problem == "is not served as text/event-stream"


def test_embeddings_are_read_by_their_index():
    assert read({"data": EMBEDDED["data"][::-1]}) == read(EMBEDDED)


@pytest.mark.parametrize(("role", "said"), [(None, "no role"), ("user", "the role 'user'"), ("Dear Ann", "private/]")])
def test_only_the_protocols_own_words_are_public(role, said):
    privacy.withhold()
    problem = privacy.public(flaw_in(reply(role=role), reply()).problem)
    privacy.reset()
    assert problem.endswith(f"{said}, and production's is 'assistant'")
