"""The rules for a replay, from stored comparisons."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
from differences.stored import Model, replies
from judges.made_up_replies import USUAL, reply

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.text_requests import Replayed, TextRequest

DRIFTED = " The* town that you mean was chosen long ago by one of its kings."
REFUSED = Completion("", error="400 too long")


def replay(answers, *, kind="your chats", is_built_in=False, **samples):
    requests = (TextRequest({"prompt": str(n)}, f"log.jsonl, line {n + 1}", kind, is_built_in) for n in range(999))
    return [Replayed(request, answer, **samples) for answer, request in zip(answers, requests, strict=False)]


def parts(done):
    return {each["part"]: each["state"] for each in done.found("answers")}


@pytest.fixture
def replayed(compared):
    return lambda before, after, **fields: compared([Model(replay=before)], [Model(replay=after, **fields)])


@pytest.mark.parametrize(
    ("count", "distance", "state"),
    [
        (8, 0.09, "same"),
        (8, 0.11, "changed"),
        (8, 0.24, "changed"),
        (8, 0.26, "worse"),
        (7, 0.26, "unknown"),
        (7, 0.2, "changed"),
    ],
)
def test_the_distance_decides_though_the_text_is_the_same(replayed, count, distance, state):
    done = replayed(replay([reply()] * count), replay([reply(shift=distance * 1.25)] * count))
    assert parts(done) == {"your chats": "same", "log-probabilities": state} and "subtle damage" not in done.said


def test_built_in_requests_do_not_water_down_the_users(replayed):
    built_in = replay([reply()] * 40, kind="built-in prose", is_built_in=True)
    done = replayed(built_in + replay([reply()] * 8), built_in + replay([reply(shift=0.5)] * 8))
    assert parts(done)["log-probabilities"] == "worse"


@pytest.mark.parametrize("broken", [REFUSED, reply(prompt_tokens=9), reply(DRIFTED)])
def test_one_request_in_forty_is_enough(replayed, broken):
    done = replayed(replay([reply()] * 40), replay([reply()] * 39 + [broken]))
    assert done.answer == "NO-GO" and "log.jsonl, line 40: it" in done.said


def test_drift_is_listed_with_the_token_where_the_replies_part(replayed):
    was, ended = reply(lead=0.1), reply(USUAL.removesuffix(" Seine."), lead=0.1)
    done = replayed(replay([was] * 8), replay([reply(DRIFTED, lead=0.1), ended, *[was] * 6]))
    first, second = done.found("answers")[0]["exhibits"]
    assert done.answer == "GO" and "<pre> The<mark>* town" in Path("out/index.html").read_text()
    assert first["problem"].endswith("Token 1 is ' The*' in place of ' The', by a gap of 0.10")
    assert "Token 12 is its end in place of ' Seine.'" in second["problem"]


def test_one_far_reply_with_the_same_text_is_listed(replayed):
    assert parts(replayed(replay([reply()] * 40), replay([reply(shift=2), *[reply()] * 39])))["your chats"] == "changed"


@pytest.mark.parametrize(("has_logprobs", "state"), [(True, "changed"), (False, "worse")])
def test_the_text_decides_only_without_log_probabilities_and_the_headline_then_says_so(compared, has_logprobs, state):
    same = replay([reply(has_logprobs=has_logprobs)] * 8)
    done = compared(*([Model(replay=same, texts=[replies([text] * 3)])] for text in (USUAL, DRIFTED)))
    assert parts(done)["prompts"] == state and ("subtle damage to m cannot be seen" in done.said) != has_logprobs


def test_the_backends_own_route_stands_in_for_a_frontend_that_has_no_log_probabilities(compared):
    side = [Model(replay=replay([reply()] * 8)), Model(frontend="openai", replay=replay([reply(has_logprobs=False)]))]
    assert "subtle damage" not in compared(side, side, frontends=["openai"]).said


@pytest.mark.parametrize(
    ("before", "after", "answer", "said"),
    [
        ([REFUSED, reply()], [REFUSED, reply()], "GO", "production refuses 1 of your 2 requests"),
        ([REFUSED, reply()], [REFUSED, reply()], "GO", "; the requests to m that production refuses were not compared"),
        ([REFUSED, reply()], [reply(), reply()], "GO", "and the candidate serves 1 of those"),
        ([REFUSED, REFUSED, reply()], [REFUSED, REFUSED, reply()], "INCOMPLETE", "the flags of your frontend"),
        ([reply()], [reply(), reply()], "INCOMPLETE", "production was sent other requests"),
    ],
)
def test_what_production_did_not_serve_is_never_silent(replayed, before, after, answer, said):
    done = replayed(replay(before), replay(after))
    assert done.answer == answer and said in done.said


def test_a_kind_of_request_that_production_always_refuses_is_no_go(replayed):
    side = replay([reply()] * 9) + replay([REFUSED] * 2, kind="your requests with tools")
    done = replayed(side, side)
    assert done.answer == "INCOMPLETE" and "none of your requests with tools was compared" in done.said


def test_a_mended_finish_reason_is_listed(replayed):
    done = replayed(replay([reply()]), replay([reply(finish_reason="length")]))
    assert done.answer == "GO" and "another finish reason, and the first 'length' for 'stop'" in done.said


def test_a_candidate_without_its_replay_is_no_go(replayed):
    assert parts(replayed(replay([reply()]), None, texts=[replies([USUAL])])) == {"requests": "unknown"}


@pytest.mark.parametrize(("context", "answer"), [(4096, "NO-GO"), (8192, "GO"), (None, "GO")])
def test_a_lower_context_limit_blocks(compared, context, answer):
    sides = ([Model(replay=replay([reply()]), context_tokens=tokens)] for tokens in (8192, context))
    assert compared(*sides).answer == answer


@pytest.mark.parametrize(
    ("with_its_seed", "with_other_seeds", "said"),
    [
        ("zzzz", "zyxw", None),
        ("zzzy", "zyyy", None),
        ("zyxx", "zyxw", "the same seed gives other text"),
        ("zzzz", "zzzz", "as if there were no temperature"),
        ("", "", "refused unless it is greedy"),
    ],
)
def test_seeded_sampling_need_only_repeat_on_its_own_side(replayed, with_its_seed, with_other_seeds, said):
    before = replay([reply()], with_its_seed=list("aaaa"), with_other_seeds=list("abcd"))
    done = replayed(
        before, replay([reply()], with_its_seed=list(with_its_seed), with_other_seeds=list(with_other_seeds))
    )
    assert parts(done)["sampling"] == ("worse" if said else "same") and (said or "") in done.said


@pytest.mark.parametrize(
    ("with_its_seed", "requests", "state"),
    [
        (["zy a", "zy b", "zy c", "zy d"], 4, "same"),
        (["zy a", "zy b", "zy c", "v"], 4, "same"),
        (["za", "zb", "u", "v"], 1, "same"),
        (["za", "zb", "u", "v"], 2, "worse"),
    ],
)
def test_rounding_may_part_the_replies_to_one_seed_late_or_seldom(replayed, with_its_seed, requests, state):
    before = replay([reply()] * 4, with_its_seed=["v"] * 4, with_other_seeds=["v", "zx", "x", "w"])
    after = [replace(each, with_its_seed=with_its_seed) for each in before[:requests]] + before[requests:]
    assert parts(replayed(before, after))["sampling"] == state


@pytest.mark.parametrize(
    ("was", "now", "state"), [(3, 3, "same"), (3, 1, "worse"), (3, 0, "worse"), (1, 3, "same"), (0, 0, None)]
)
def test_a_request_must_still_get_its_choices(replayed, was, now, state):
    sides = ([Replayed(TextRequest({"prompt": "", "n": 3}), reply(), choices_given=each)] for each in (was, now))
    assert parts(replayed(*sides)).get("choices") == state


PENALISED = {
    "c": (["ab", "ab"], {"presence_penalty": "ac"}),  # changed
    "u": (["ab", "ab"], {"presence_penalty": "ab"}),  # unchanged
    "d": (["ab", "ac"], {"presence_penalty": "ad"}),  # it drifts no sooner than it does anyway
    "r": (["ab", "ab"], {}),  # refused
    "l": (["ab", "ab"], {"presence_penalty": "a" + "!" * 64}),  # it loops
    "e": (["ab", "ab"], {"presence_penalty": ""}),  # empty
    "w": (["ab", "ab"], {"presence_penalty": "a whole reply that goes on and on, until its tokens run out"}),
    "s": (["ab", "ab"], {"presence_penalty": "a wh"}),  # short
    "g": (["ab", "ab"], {"presence_penalty": "a<unk>"}),  # short, and garbled
}


def penalised(letters, body=lambda number: {"prompt": number}):
    return [
        Replayed(TextRequest(body(number), kind="yours"), reply(), without_penalties=plain, with_a_penalty=texts)
        for number, (plain, texts) in enumerate(map(PENALISED.get, letters))
    ]


@pytest.mark.parametrize(
    ("was", "now", "state"),
    [
        ("cccccccc", "ccccuuuu", "same"),
        ("cccccccc", "ccduuuuu", "worse"),
        ("cccccuuu", "cdduuuuu", "same"),
        ("ccc", "rrr", "worse"),
        ("cc", "uu", "unknown"),
        ("ccccuudd", "uuuuuuuu", None),
        ("rrr", "uuu", None),
        ("uuu", "rrr", "worse"),
        ("cccccccc", "ccclllee", "worse"),
        ("cccccccc", "ccccllee", "same"),
        ("cccccccc", "cccrruul", "worse"),
        ("uuu", "lll", "worse"),
        ("www", "sss", "same"),
        ("www", "ggg", "worse"),
        ("lll", "lll", "same"),
    ],
)
def test_a_penalty_that_changes_most_of_productions_replies_must_still_work(replayed, was, now, state):
    assert parts(replayed(penalised(was), penalised(now))).get("penalties") == state


def test_a_penalty_that_production_cannot_show_is_listed_as_not_compared(replayed):
    done = replayed(penalised("ccccuudd"), penalised("uuuuuuuu"))
    assert done.answer == "GO" and "presence_penalty" in [each["part"] for each in done.saved["not_compared"]]
    assert "it changes too few of production's replies" in done.said


def test_a_candidate_that_refuses_every_try_of_a_penalty_is_not_passed(replayed):
    before = penalised("c" * 8)
    done = replayed(before, [replace(each, without_penalties=[], with_a_penalty={}) for each in before])
    assert done.answer == "INCOMPLETE" and parts(done)["repeated requests"] == "unknown"


def test_a_penalty_that_only_chat_has_lost_is_named(replayed):
    sides = (penalised("c" * 8) + penalised(each * 3, lambda number: {"messages": [number]}) for each in "cu")
    done = replayed(*sides)
    assert done.answer == "NO-GO" and "presence_penalty does nothing to 3 of 3 replies to /v1/chat/" in done.said


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_an_embedding_that_is_not_finite_is_stored_and_blocks(replayed, value):
    before, after = (replay([Completion("", embeddings=[[1.0, each]])]) for each in (2.0, value))
    assert parts(replayed(before, after))["text_output"] == "worse"


@pytest.mark.parametrize(("scale", "state"), [(1.0001, "same"), (-1, "worse")])
def test_embeddings_are_compared_as_tensors(replayed, scale, state):
    before, after = (replay([Completion("", embeddings=[[n * by, -2 * by]]) for n in (1, 5)]) for by in (1, scale))
    done = replayed(before, after)
    assert parts(done)["text_output"] == state and "subtle damage" not in done.said


@pytest.mark.parametrize(("frontends", "answer"), [([None], "INCOMPLETE"), ([None, "openai"], "GO")])
def test_chats_must_have_gone_through_a_frontend(compared, frontends, answer):
    side = [
        Model(frontend=each, replay=replay([reply()]), answers={"left_to_the_frontend": 0 if each else 3})
        for each in frontends
    ]
    assert compared(side, side, frontends=frontends[1:]).answer == answer


@pytest.mark.parametrize(
    ("ending", "state"), [(USUAL[30:], "unknown"), (" a city that its kings chose long ago.", "changed")]
)
def test_the_only_reply_of_its_kind_may_begin_otherwise_only_if_others_drift_too(replayed, ending, state):
    def side(usual, rare):
        common = replay([reply(usual, has_logprobs=False)] * 9)
        return common + replay([reply(rare, has_logprobs=False)], kind="your chats with history")

    assert parts(replayed(side(USUAL, USUAL), side(USUAL[:30] + ending, DRIFTED)))["your chats with history"] == state


def test_embeddings_need_not_be_timed_through_the_frontend(compared):
    embedded = replay([Completion("", embeddings=[[1.0, 2.0]])])
    side = [Model(), Model(frontend="openai", replay=embedded, seconds=None, answers={"is_text": False})]
    done = compared(side, side, frontends=["openai"])
    assert done.answer == "GO" and "timed only without the frontend" in done.said
