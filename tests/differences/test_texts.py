"""The rules for a text model's replies."""

import pytest
from differences.stored import Model, replies

from tritoncheck.record.model_facts import Pace

USUAL = "The capital of France is Paris, which lies on the Seine."
DRIFTED = "The capital of France was chosen long ago by its many kings."
OTHER = "Bananas are yellow, and grow in large bunches on tall plants."
LOOPING = "The capital" + " capital" * 40
GARBLED = "The capital of France was chosen \ufffd\ufffd long ago by its kings."
IN_PIECES = Pace(waiting=0.1, streaming=1)


def text_model(*kinds, **fields):
    return [Model(texts=list(kinds), **fields)]


@pytest.mark.parametrize(
    ("texts", "state", "said"),
    [
        ([USUAL] * 4, "same", "the same text"),
        ([DRIFTED] * 4, "changed", "4 of 4 replies have drifted"),
        ([OTHER] * 2 + [USUAL] * 2, "changed", "reply 2: it begins"),
        ([OTHER] * 3 + [USUAL] * 2, "worse", "3 of 5 replies are worse"),
        ([OTHER] * 2 + [USUAL], "worse", "2 of 3 replies are worse"),
        ([OTHER] * 2, "unknown", "give more requests"),
        ([LOOPING] + [USUAL] * 3, "changed", "1 of 4 replies have drifted"),
        ([LOOPING] * 2 + [USUAL] * 5, "unknown", "2 of 7 replies are worse, and the first repeats"),
        ([LOOPING] * 3, "worse", "3 of 3 replies are worse"),
        ([GARBLED] + [USUAL] * 7, "worse", "1 of 8 replies are worse, and the first is garbled"),
    ],
)
def test_what_becomes_of_the_replies(compared, texts, state, said):
    done = compared(text_model(replies([USUAL] * len(texts))), text_model(replies(texts)))
    assert done.states("answers") == [state] and said in done.said
    assert ("give more requests" in done.said) == (state == "unknown")


def test_counts_and_prompts_are_judged_apart_and_a_reply_is_named_by_its_prompt(compared):
    counts, origins = replies([USUAL] * 8, to_counts=True), ["first", "second", "third"]
    done = compared(*(text_model(counts, replies([text] * 3, origins=origins)) for text in (USUAL, OTHER)))
    assert {each["part"]: each["state"] for each in done.found("answers")} == {"counts": "same", "prompts": "worse"}
    assert "third: it begins" in done.said


@pytest.mark.parametrize(
    ("before", "after", "state"),
    [
        (IN_PIECES, Pace(waiting=1, streaming=0.19), "worse"),
        (IN_PIECES, Pace(waiting=1, streaming=0.21), "same"),  # only its first piece is late
        (IN_PIECES, Pace(waiting=0.01, streaming=0.1), "same"),  # it is faster
        (Pace(waiting=10, streaming=1), Pace(waiting=10, streaming=0.01), "same"),
        (None, Pace(waiting=1, streaming=0), "same"),
        (IN_PIECES, None, "same"),
    ],
)
def test_a_stream_that_now_comes_all_at_once_blocks(compared, before, after, state):
    assert compared(*(text_model(replies([USUAL], pace=pace)) for pace in (before, after))).states("answers") == [state]


@pytest.mark.parametrize(("before", "after"), [(True, False), (True, True), (False, False), (False, True)])
def test_a_model_that_no_longer_counts_blocks(compared, before, after):
    sides = (text_model(replies([USUAL]), answers={"counts_right": right}) for right in (before, after))
    assert compared(*sides).answer == ("NO-GO" if before and not after else "GO")


@pytest.mark.parametrize(("verdict", "state"), [("passed", "worse"), ("failed", "unknown")])
def test_a_way_that_only_production_answers_in_blocks_unless_the_check_ended_first(compared, verdict, state):
    ways = [replies([USUAL], way=way) for way in ("completions", "chat")]
    done = compared(text_model(*ways), text_model(ways[0], verdicts={"model_answers": verdict}))
    assert done.states("answers") == ["same", state]


def test_replies_are_compared_only_for_the_same_prompts(compared):
    """A running server is sent the user's prompts and no counts, so its samples as a whole are others."""
    prompts, counts = replies([USUAL]), replies([USUAL], to_counts=True, digest="counts")
    production = text_model(counts, prompts, answers={"counts_right": True})
    assert compared(production, text_model(prompts, samples="fewer")).states("answers") == ["same"]
    for other in (replies([USUAL], digest="others"), replies([USUAL], digest="")):
        assert compared(production, text_model(other, samples="fewer")).states("answers") == ["unknown"]
    assert compared(text_model(counts), text_model(prompts)).states("answers") == ["unknown"]
    unrecorded = replies([USUAL], digest="")
    assert compared(text_model(unrecorded), text_model(unrecorded)).states("answers") == ["same"]
    assert compared(text_model(unrecorded), text_model(unrecorded, samples="fewer")).states("answers") == ["unknown"]
