"""What degeneration() flags and what it lets pass."""

import random

import pytest
from hypothesis import assume, given, settings, strategies as st

from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.string_search import runs, shared_stretches

FERRY = "The ferry leaves the north pier at seven, calls at both islands, and is usually back before the market opens."
OVEN = "Warm the oven first, because dough that waits on the counter spreads out and never gets its height back."
KNOT = "A bowline holds under load yet comes undone with one hand, which is why sailors still teach it first."
SCRIPTS = {
    "english": (FERRY, OVEN),
    "chinese": (
        "渡轮每天七点从北边的码头出发、先后停靠两座小岛、通常在市场开门以前就能回来。",
        "请先把烤箱预热好、因为面团在桌上放得太久就会摊开、再也发不起来了。",
    ),
    "thai": (
        "เรือข้ามฟากออกจากท่าเรือทางเหนือตอนเจ็ดโมงเช้าแวะทั้งสองเกาะและมักจะกลับมาก่อนตลาดเปิด",
        "อุ่นเตาอบให้ร้อนก่อนเพราะแป้งที่วางทิ้งไว้บนโต๊ะนานเกินไปจะแผ่ออกและไม่ฟูขึ้นมาอีกเลย",
    ),
    "arabic": (
        "تغادر العبارة الرصيف الشمالي في السابعة وتتوقف عند الجزيرتين ثم تعود قبل أن يفتح السوق أبوابه.",
        "سخن الفرن أولا لأن العجين الذي ينتظر طويلا على الطاولة يتمدد ولا يستعيد ارتفاعه بعد ذلك.",
    ),
}
quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def kind(*texts):
    fault = degeneration(*texts)
    return fault and fault.kind


def count(first, numbers=16):
    return "".join(f" {number}," for number in range(first, first + numbers))


@pytest.mark.parametrize("script", SCRIPTS)
def test_each_fault_is_found_in_any_script(script):
    baseline, other = SCRIPTS[script]
    opening = baseline[: len(baseline) // 3]
    assert kind(baseline, baseline, [other]) is None
    assert kind(opening + other, baseline) is None
    assert kind("", baseline) == "empty"
    assert kind(opening, baseline) == "cut_short"
    assert kind(opening + opening[-2:] * 20, baseline) == "loop"
    assert kind(opening + other[5:], baseline, [KNOT, other]) == "cross_talk"


def test_a_fault_says_what_and_where():
    loop = degeneration("Look, a" + " meteor" * 41, FERRY)
    assert (loop.start, loop.end, str(loop)) == (7, 294, "repeats ' meteor' 41 times from character 7")
    observed = f"東京 2024:{OVEN[10:80]}|{FERRY[-20:]}"
    borrowed = degeneration(observed, FERRY, iter([KNOT, OVEN]))
    assert observed[borrowed.start : borrowed.end] == OVEN[10:80]
    assert str(degeneration(FERRY[:30], FERRY)) == "stops after 30 characters, where the baseline has 109"
    assert str(degeneration(" \n", FERRY)) == "is only white space"


@pytest.mark.parametrize(
    ("observed", "baseline"),
    [
        pytest.param(FERRY[:40] + "!" * 14, FERRY, id="one character"),
        pytest.param(FERRY[:40] + "\n" * 30, FERRY, id="blank lines"),
        pytest.param(FERRY[:40] + " and then it turns round" * 4 + " and th", FERRY, id="a phrase"),
        pytest.param(OVEN * 30, FERRY, id="a long sentence"),
        pytest.param(FERRY[:40] + " pier" * 15 + FERRY[40:], FERRY, id="then recovers"),
        pytest.param("港" * 30 + "\ufffd", FERRY, id="ends inside a character"),
        pytest.param("Sing:" + " la" * 300, "Sing:" + " la" * 8 + ". The end.", id="far more than was asked for"),
        pytest.param(" la" * 20 + "!" * 20, " la" * 40, id="breaks out of the baseline's loop"),
        pytest.param(
            "We row" + " to the buoy" * 12, "We row out to the buoy. " * 6, id="a scrap of the baseline's loop"
        ),
        pytest.param("We sing" + " sing" * 30, "We sing" + " tra" * 30, id="stuck where the baseline stutters"),
        pytest.param("We row" + " row" * 30, "We row out to the buoy. " * 6, id="tighter than the baseline's loop"),
    ],
)
def test_a_loop_that_the_baseline_does_not_explain(observed, baseline):
    assert kind(observed, baseline) == "loop"


@pytest.mark.parametrize(
    ("observed", "baseline"),
    [
        pytest.param("", "", id="nothing to say"),
        pytest.param("No.", "Yes.", id="another short answer"),
        pytest.param(FERRY, FERRY + "\n\n", id="trailing white space"),
        pytest.param(FERRY + OVEN, FERRY + OVEN + " Good luck with it, and enjoy!", id="ends a sentence early"),
        pytest.param(f"Timetable\n{'=' * 60}\n{FERRY}", FERRY, id="an underline"),
        pytest.param(f"It is very, very, very, very late. {FERRY}", FERRY, id="emphasis"),
        pytest.param("Sure:" + " echo" * 25, "Here:" + " echo" * 20, id="repetition on request"),
        pytest.param("[" + "0, " * 40 + "0]", "grid = [" + "0, " * 30 + "0]", id="zeros on request"),
        pytest.param("We " + "sail past the buoy. We " * 6, "We row out to the buoy. " * 6, id="a weak model's loop"),
        pytest.param("It rains a lot." + "\n" * 40, "It rains in the hills." + "\n" * 37, id="a weak model's padding"),
        pytest.param("港" * 20, "船" * 20, id="a weak model's stutter"),
        pytest.param(count(424, 40), count(424, 39), id="counting"),
    ],
)
def test_drift_is_healthy(observed, baseline):
    assert degeneration(observed, baseline, [KNOT]) is None


@pytest.mark.parametrize(
    "observed",
    [
        pytest.param(FERRY, id="after one sentence of three"),
        pytest.param(FERRY + OVEN + KNOT[:40], id="late, in mid-sentence"),
        pytest.param(FERRY[:20] + "s the the", id="after a few wrong tokens"),
    ],
)
def test_a_reply_that_stops_early(observed):
    assert kind(observed, FERRY + OVEN + KNOT) == "cut_short"


def test_counting_is_cross_talk_only_when_it_is_anothers_range():
    others = [count(first) for first in range(104, 984, 20)]
    baseline = count(424)
    assert kind(count(424, 15) + " 440,", baseline, others) is None
    assert kind(count(424, 8) + count(532, 8), baseline, others) == "cross_talk"
    assert kind(count(524, 3), count(424, 3), [count(524, 3)]) == "cross_talk"


def test_text_shared_with_the_baseline_is_not_anothers():
    baseline = f"{KNOT} {FERRY}"
    others = [baseline, f"{KNOT} {OVEN}", f"First: {baseline} That is all."]
    assert kind(f"{KNOT} Warm the rope a little if it has frozen stiff overnight.", baseline, others) is None
    assert kind(f"So: {baseline}", baseline, others) is None
    borrowed = degeneration(f"{KNOT} {OVEN[:-9]}", baseline, others)
    assert (borrowed.kind, borrowed.start) == ("cross_talk", len(KNOT) + 1)


def test_a_long_reply_among_hundreds_of_others():
    chance = random.Random(0)
    words = (FERRY + OVEN + KNOT).split()
    baseline, drifted, *others = (" ".join(chance.choices(words, k=size)) for size in [20_000] * 2 + [200] * 300)
    assert kind(drifted, baseline, others) is None
    assert kind(drifted + others[217][300:400], baseline, others) == "cross_talk"


pieces = st.lists(st.tuples(st.text("ab 1.\n港\0\ufffd", max_size=8), st.integers(1, 20)), max_size=4)
texts = pieces.map(lambda parts: "".join(part * times for part, times in parts))


@quick
@given(texts, texts, st.lists(texts, max_size=3))
def test_a_fault_has_a_span_within_the_reply(observed, baseline, others):
    fault = degeneration(observed, baseline, others)
    assume(fault is not None)  # hypothesis fails the test if too few texts have one
    assert 0 <= fault.start <= fault.end <= len(observed)


@quick
@given(texts, st.lists(texts, max_size=3))
def test_the_baseline_is_always_healthy(baseline, others):
    assert degeneration(baseline, baseline, [*others, baseline]) is None


@quick
@given(st.integers(0, len(FERRY)), st.text("abc 港", min_size=1, max_size=60), st.integers(16, 40))
def test_a_run_is_found_wherever_it_starts(offset, unit, times):
    text = FERRY[:offset] + unit * times + OVEN
    found = runs(text)
    assert any(run.start <= offset and run.end >= len(text) - len(OVEN) for run in found)
    assert all((run.unit * run.length).startswith(text[run.start : run.end]) for run in found)


def test_a_shared_stretch_is_found_wherever_it_lies():
    for offset in range(len(OVEN) - 48):
        assert list(shared_stretches(f"<{OVEN[offset : offset + 48]}>", [KNOT, OVEN], 48)) == [(1, 49)]
        assert list(shared_stretches(f"<{OVEN[offset : offset + 47]}>", [KNOT, OVEN], 48)) == []


def test_a_weak_model_may_end_in_blank_lines_but_a_sound_one_may_not():
    observed = "The answer is five." + "\n" * 40
    assert degeneration(observed, "The answer is " + "that I do not know the answer, " * 2) is None
    assert degeneration(observed, "The answer is that I do not know.").kind == "loop"


def test_a_weak_model_that_sticks_on_blanks_the_moment_it_drifts_loops():
    rambling = "The answer is:" + "that I do not know the answer, " * 2
    assert degeneration("The answer is:" + "\n" * 40, rambling).kind == "loop"
    assert degeneration("The answer is:five and" + "\n" * 40, rambling) is None
