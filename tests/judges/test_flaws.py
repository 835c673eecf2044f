"""The one judge of a reply: its structure, and its log-probabilities."""

import math

import pytest
from hypothesis import given, settings, strategies as st
from judges.made_up_replies import USUAL, reply

from tritoncheck.judges.completion import ToolCall
from tritoncheck.judges.flaws import Flaw, flaw_in, parting_of, weigh
from tritoncheck.judges.logprobs import Parting, as_step, parting, with_ties_settled
from tritoncheck.judges.text_requests import TextRequest

DRIFTED = " The* town that you mean was chosen long ago by one of its kings."
PROPERTIES = {"city": {"type": "string"}, "days": {"type": "array", "items": {"type": "integer"}}}
PLACE = {"required": ["city"], "properties": PROPERTIES}
SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"schema": PLACE}}}
TOOLS = {"tools": [{"type": "function"}], "max_tokens": 30}
WHOLE, CUT, RAW_CALL = ' {"city": "Oslo" }', ' {"city": "Oslo"* and', ' {"name": "weather", "city": "Oslo" }'


def verdict(now, was=None, *, is_built_in=False, **body):
    flaw = flaw_in(now, was or reply(), request=TextRequest(body, is_built_in=is_built_in))
    return flaw and ("certain" if flaw.is_certain else "doubtful", flaw.problem)


def steered(text):
    """Its last token is the runner-up."""
    made = reply(text, tokens=text.removesuffix("*"))
    likeliest, runner_up, *others = made.logprobs[-1]
    made.logprobs[-1] = [runner_up, likeliest, *others]
    return made


def call(name="weather", arguments=WHOLE, tokens=RAW_CALL, **fields):
    return reply("", tokens=tokens, tool_calls=[ToolCall(name, arguments)], **fields)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"error": "500"}, "got the error"),
        ({"role": "user"}, "has the role 'user'"),
        ({"finish_reason": "error"}, "has the finish reason 'error'"),
        ({"finish_reason": None}, "the finish reason missing"),
        ({"finish_reason": "length", "counted_tokens": 3}, "with 3 of 12 tokens"),
        ({"prompt_tokens": None}, "has no `usage`"),
        ({"prompt_tokens": 19}, "counts 19 tokens in the prompt, not 20"),
        ({"counted_tokens": 0}, "has no count of its tokens"),
        ({"choices": 2}, "has 2 choices"),
        ({"embeddings": [[1.0]]}, "has 1 embeddings, not 0"),
        ({"has_logprobs": False}, "lacks the log-probabilities"),
        ({"counted_tokens": 13}, "longer than its max_tokens of 12"),
    ],
)
def test_one_breach_of_structure_is_certain(change, said):
    weight, problem = verdict(reply(**change), logprobs=True, max_tokens=12)
    assert weight == "certain" and said in problem


def test_what_production_lacks_too_is_no_flaw():
    lacking = reply(role=None, finish_reason=None, prompt_tokens=None, counted_tokens=None, has_logprobs=False)
    assert not verdict(reply(), lacking) and not verdict(lacking, lacking, logprobs=True, max_tokens=2, stop="capital")
    assert not verdict(reply(finish_reason="length"))


@pytest.mark.parametrize("stop", [" is", [" is", None]])
def test_a_stop_must_be_kept_however_the_replies_parted(stop):
    stopped = reply(" The capital of France", lead=0.1)
    assert verdict(reply(" The* city that is the capital", lead=0.1), stopped, stop=stop) == (
        "certain",
        "goes on past `stop`",
    )


@pytest.mark.parametrize(("lead", "weight"), [(1, None), (1.1, "doubtful"), (3, "doubtful"), (3.1, "certain")])
def test_replies_may_part_only_at_a_near_tie(lead, weight):
    found = verdict(reply(DRIFTED, lead=lead), reply(lead=lead))
    assert (found and found[0]) == weight


def test_a_token_that_was_no_rival_is_no_tie_however_flat_the_rest():
    flat = [[(word, -2.0) for word in words] for words in ("abcde", "vwxyz")]
    assert not parting(flat[:1], flat[1:]).is_a_near_tie


@pytest.mark.parametrize(("lead", "is_certain"), [(0.5, False), (5, True)])
def test_an_earlier_end_is_a_parting_too(lead, is_certain):
    found = verdict(reply(USUAL.removesuffix(" Seine."), lead=lead), reply(lead=lead))
    assert (found == ("certain", "parts at token 12, by a gap of 5.0")) if is_certain else found[0] == "doubtful"


def test_the_same_tokens_must_make_the_same_text():
    assert "though its tokens are the same" in verdict(reply(USUAL.replace("river", "rover"), tokens=USUAL))[1]
    assert not verdict(reply(USUAL.strip()))


def test_a_weak_model_that_loops_after_a_near_tie_is_only_doubtful():
    assert verdict(reply(" The*" + " la" * 40, lead=0.1), reply(lead=0.1))[0] == "doubtful"


def test_the_distance_is_the_mean_change_of_productions_five_tokens_up_to_the_parting():
    assert parting(reply().logprobs, reply(shift=0.5).logprobs).distance == pytest.approx(0.4)
    assert parting(reply(lead=1).logprobs, reply(DRIFTED, lead=1).logprobs).distance == pytest.approx(0.4)
    assert verdict(reply(shift=2)) == ("doubtful", "has log-probabilities that are 1.60 away")


def test_tokens_are_known_however_a_release_spells_them():
    spaced = as_step((" a", -0.1), [(" b", -30), ("\n", math.nan), (" a", -0.1)])
    assert sorted(spaced) == [("\n", -20), (" a", -0.1), (" b", -20)]
    for spelled in ("\u0120a", "\u2581a", "a"):
        assert parting([spaced], [as_step((spelled, -0.1), [("b", -25), ("\u010a", -math.inf)])]).has_the_same_tokens


def test_nothing_is_concluded_after_half_a_character():
    one, other = ([[("a", -0.1)], [("\ufffd", -0.1)], [(token, -0.1), ("z", -9)]] for token in "xy")
    assert parting(one, other) == Parting(0) and not parting(one[1:], other[1:])


@pytest.mark.parametrize(("text", "chosen"), [("It two", " two"), ("It 2", " "), ("", "\ufffd")])
def test_the_text_tells_which_of_two_tied_tokens_was_chosen(text, chosen):
    steps = [[("It", -0.1), ("We", -3)], [(" ", -1.0), (" two", -1.0), (" few", -2)]]
    assert [step[0][0] for step in with_ties_settled(steps, text)] == ["It", chosen]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.tuples(st.text(max_size=2), st.floats(max_value=0)), min_size=1, max_size=6), min_size=1))
def test_any_reply_is_no_distance_from_itself(listed):
    steps = [as_step(step[0], step[1:]) for step in listed]
    assert (parting(steps, steps).distance, parting(steps, steps).place) == (0, None)


@pytest.mark.parametrize(
    ("now", "lead", "has_logprobs", "weight"),
    [
        (lambda **both: call("clock", tokens=RAW_CALL.replace('",', '",*'), **both), 0.5, True, None),
        (lambda **both: call("clock", tokens=RAW_CALL.replace('",', '",*'), **both), 2, True, "certain"),
        (lambda **both: call("clock", **both), 0, False, "doubtful"),
        (lambda **both: reply(RAW_CALL, **both), 0.5, True, "certain"),
        (lambda **both: reply(RAW_CALL, **both), 0, False, "certain"),
        (
            lambda **both: reply(' {"name": "weather", "c": "the ci', finish_reason="length", **both),
            0,
            False,
            "doubtful",
        ),
        (lambda **both: reply("", tokens=RAW_CALL, **both), 0, False, "certain"),
        (lambda **both: call(arguments="{'city': 'Oslo'}", **both), 0, False, "certain"),
        (lambda **both: call(arguments='{"city": "Rome"}', **both), 0.5, True, "certain"),
        (lambda **both: call(arguments='{"city":"Oslo"}', **both), 0.5, True, None),
    ],
)
def test_a_call_of_a_tool_changes_only_by_drift(now, lead, has_logprobs, weight):
    both = {"lead": lead, "has_logprobs": has_logprobs}
    found = verdict(now(**both), call(**both), **TOOLS)
    assert (found and found[0]) == weight


@pytest.mark.parametrize(
    ("text", "fields", "weight"),
    [
        (CUT, {"lead": 0.5, "finish_reason": "length"}, None),
        (CUT, {"lead": 2, "finish_reason": "length"}, "certain"),
        (CUT, {"has_logprobs": False, "counted_tokens": 8}, "doubtful"),
        (CUT, {"has_logprobs": False, "counted_tokens": None}, "doubtful"),
        (CUT, {"has_logprobs": False, "counted_tokens": 7}, "certain"),
        (WHOLE[:-1], {"has_logprobs": False, "counted_tokens": None}, "certain"),
        (' {"city":* Oslo }', {"lead": 0.5}, "certain"),
        (' {"town": "Oslo" }', {"has_logprobs": False}, "certain"),
        (' {"city": ["Oslo"] }', {"has_logprobs": False}, "certain"),
        (' {"city": "Oslo", "days": [1, "2"] }', {"has_logprobs": False}, "certain"),
        (' {"city": "Oslo", "days": [1, 2], "more": 1 }', {"has_logprobs": False}, None),
        (' {"city": "Rome" }', {"has_logprobs": False}, None),
    ],
)
def test_json_may_only_be_cut_off_and_only_by_drift(text, fields, weight):
    alike = {name: value for name, value in fields.items() if name != "finish_reason"}
    found = verdict(reply(text, **fields), reply(WHOLE, **alike), max_tokens=8, **SCHEMA)
    assert (found and found[0]) == weight


def test_json_that_nothing_enforces_may_drift():
    was, now = reply(WHOLE, lead=0.5), reply(' {"city":* Oslo }', lead=0.5)
    assert not verdict(now, was) and not verdict(now, was, is_built_in=True, **SCHEMA)


@pytest.mark.parametrize(
    "body", [SCHEMA, {"frequency_penalty": 1}, {"tool_choice": "required"}, {**TOOLS, "stream": True}]
)
def test_tokens_that_the_frontend_may_have_got_wrong_are_not_used(body):
    assert not parting_of(reply(tokens=DRIFTED, counted_tokens=20), reply(), TextRequest(body))
    assert parting_of(reply(), reply(), TextRequest(body)) and parting_of(reply(DRIFTED), reply(), TextRequest(body))


@pytest.mark.parametrize(
    ("body", "gap"),
    [
        ({"frequency_penalty": 1.5}, 2),
        ({"frequency_penalty": 3}, 0),
        ({"presence_penalty": -1.5}, 3.5),
        ({"repetition_penalty": 1.1}, 2),
        ({"frequency_penalty": "1", "repetition_penalty": 1, "logit_bias": {"7": -100}}, 5),
    ],
)
def test_a_gap_is_what_the_penalties_do_not_account_for(body, gap):
    assert parting_of(steered(" a a a*"), reply(" a a a"), TextRequest(body)).gap == pytest.approx(gap)
    assert parting_of(reply(" a a"), reply(" a a a"), TextRequest(body)).gap == pytest.approx(gap)


@pytest.mark.parametrize(("now", "was"), [(steered(" a a b*"), " a a b"), (reply(" a a a*"), " a a a")])
def test_a_penalty_excuses_no_new_token_and_none_that_was_the_likeliest_anyway(now, was):
    assert verdict(now, reply(was), frequency_penalty=2, presence_penalty=2)[0] == "certain"


@pytest.mark.parametrize(
    ("flaws", "prompts", "among", "weight"),
    [
        ([Flaw("", is_certain=True)], 40, 0, "worse"),
        ([Flaw("")] * 2, 4, 0, None),
        ([Flaw("")] * 3, 5, 0, "worse"),
        ([Flaw("")], 1, 0, "unknown"),
        ([Flaw("")], 1, 40, None),
        ([Flaw("", is_structural=True)], 1, 40, "worse"),
        ([Flaw("", is_structural=True)], 2, 40, None),
        ([Flaw("", is_degenerate=True)], 3, 0, "unknown"),
        ([Flaw("", is_degenerate=True)], 4, 0, None),
    ],
)
def test_the_quorum(flaws, prompts, among, weight):
    assert weigh(flaws, prompts, among=among) == weight
