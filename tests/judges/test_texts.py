import pytest

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.flaws import flaw_in
from tritoncheck.judges.questions import Question, counting
from tritoncheck.judges.texts import COUNTS, continues_counts, judge_variety, to_keep
from tritoncheck.own_models.frontend_answers import flaw_among

USUAL = "The capital of France is Paris, which lies on the river Seine."
DRIFTED = "The capital of France was chosen long ago by one of its many kings."
RIGHT_COUNTS = [counting(number).answer[:30] for number in range(8)]


def flaw_beside(was, now, *more):
    return flaw_in(Completion("", now), Completion("", was), *more)


@pytest.mark.parametrize(
    ("now", "is_flawed"),
    [
        (USUAL, False),
        (f" {USUAL}\n", False),
        (DRIFTED, False),
        ("The capitol was chosen long ago by one of its many great kings.", False),  # it parts at the ninth character
        ("The capiz shell is cut into small panes for the windows of Manila.", True),  # and this at the eighth
        (USUAL.replace("is Paris", "is  Paris"), True),
        (USUAL + " It is ok", False),
        (USUAL + " It is big.", True),
        (USUAL + "<x>", True),
        (USUAL.replace("Paris", "Lyons"), True),
        (USUAL.replace("river", "rover"), False),  # too little follows to tell
        ("The capital" + " capital" * 40, True),
        (DRIFTED.replace("long", "\ufffd\ufffd"), True),
    ],
)
def test_damage_is_told_from_drift(now, is_flawed):
    assert bool(flaw_beside(USUAL, now)) == is_flawed


def test_a_count_that_goes_wrong_is_flawed_only_if_production_got_it_right():
    right, spoilt = RIGHT_COUNTS[0], RIGHT_COUNTS[0][:15] + " 7, 99, 3, 1, 25,"
    assert flaw_beside(right, spoilt, counting(0)) and not flaw_beside(right, right, counting(0))
    assert not flaw_beside(spoilt, right, counting(0)) and not flaw_beside(right, spoilt)


def test_a_reply_that_turns_into_another_prompts_is_flawed():
    other = "Bananas are yellow, and they grow in large bunches on tall plants."
    mixed = USUAL[:22] + other
    assert flaw_beside(USUAL, mixed, Question(""), [USUAL, other]) and not flaw_beside(USUAL, mixed)


@pytest.mark.parametrize(
    ("texts", "is_flawed"),
    [
        ([USUAL] * 3, False),
        ([USUAL, USUAL, DRIFTED], False),
        ([USUAL, USUAL, "The city that you mean was chosen long ago by one of its kings."], False),
        ([USUAL, USUAL, "The town that you mean was chosen long ago by one of its kings."], True),
        ([USUAL, "Bananas are yellow.", "Cherries are red."], True),
        ([USUAL, "Bananas are yellow.", "Cherries are red.", "Dates are brown."], False),  # none is the usual one
        (["The capital" + " capital" * 40] * 2 + [USUAL], True),
    ],
)
def test_one_of_several_replies_is_held_to_the_usual_one(texts, is_flawed):
    assert bool(flaw_among(texts)) == is_flawed


@pytest.mark.parametrize(
    ("asked", "must_differ"),
    [
        (COUNTS, True),
        (COUNTS[:7], False),
        ([Question("a", "1"), Question("b", "2")], True),
        ([Question("a", "1"), Question("b", "1"), Question("c")], False),
        ([Question(str(number), "1") for number in range(8)], False),
    ],
)
def test_one_reply_to_prompts_that_cannot_all_have_it_fails(asked, must_differ):
    assert bool(judge_variety("m", asked, ["error"] * len(asked)).problems) == must_differ
    assert not judge_variety("m", asked, list(map(str, range(len(asked))))).problems


def test_a_model_continues_counts_only_if_it_begins_them_all_rightly():
    assert continues_counts(COUNTS, RIGHT_COUNTS)
    assert not continues_counts(COUNTS, [*RIGHT_COUNTS[:7], " 1, 2,"])
    assert not continues_counts(COUNTS[:7], RIGHT_COUNTS[:7])


def test_replies_are_kept_by_kind_with_a_digest_of_all_their_prompts():
    prompts = [Question(str(number), origin=f"prompt {number}") for number in range(40)]
    counts, kept = to_keep("chat", [*COUNTS, *prompts], [*RIGHT_COUNTS, *map(str, range(40))])
    assert (counts.to_counts, counts.texts, kept.to_counts, kept.way) == (True, RIGHT_COUNTS, False, "chat")
    assert kept.texts == list(map(str, range(32))) and kept.origins[-1] == "prompt 31" and len(kept.origins) == 32
    assert kept.digest == to_keep("", prompts, [""] * 40)[0].digest != to_keep("", prompts[:39], [""] * 39)[0].digest
