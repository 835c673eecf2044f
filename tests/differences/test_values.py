"""What a comparison says of a model's values."""

from pathlib import Path

import pytest
from differences.stored import Model
from judges.outputs_of import detections, noise, swapped

from tritoncheck.record.tolerances import NamedRule

VECTORS = noise(0, 8, 1, 64)
DRIFTED = VECTORS + 0.1 * noise(1, 8, 1, 64)


def giving(values, **fields):
    return [Model(outputs=[{"y": each} for each in values], **fields)]


def test_the_line_that_a_no_go_offers_gets_to_go_and_still_stops_mixed_rows(compared, signoff):
    done = compared(giving(VECTORS), giving(DRIFTED))
    assert done.answer == "NO-GO" and 'm = { y = "cosine" }' in map(str.strip, done.output.splitlines())
    pasted = '[tolerances]\nm = { y = "cosine" }'
    again = signoff("out", policy=pasted)
    assert again.answer == "GO" and "y: the same by the rule cosine" in again.said
    mixed = compared(giving(VECTORS), giving(swapped(DRIFTED)), pasted)
    assert mixed.answer == "NO-GO" and "It differs in 2 of 8 samples" in mixed.said and "this line" not in mixed.said


def test_a_blind_tolerance_is_named_and_does_not_block(compared):
    pressures = 1013 + 5 * noise(0, 8, 4)
    done = compared(giving(pressures), giving(pressures), "[tolerances]\nm = 0.2")
    assert done.answer == "GO" and done.states("answers") == ["changed"] and "its tolerance is blind" in done.said


def test_the_outputs_of_a_detector_are_one_difference(compared):
    def detector(rows):
        return [Model(outputs=[{"boxes": each[..., :4], "scores": each[..., 4]} for each in rows])]

    done = compared(detector(detections(0)), detector(detections(0)[:, :, ::-1]), '[tolerances]\nm = "boxes"')
    assert [each["text"] for each in done.found("answers")] == ["the same by the rule boxes, with scores"]


def test_a_function_that_raises_leaves_the_answer_incomplete(compared):
    Path("same.py").write_text("def same(before, after): raise KeyError('oops')")
    done = compared(giving(VECTORS), giving(VECTORS), '[tolerances]\nm = "same.py:same"')
    assert done.answer == "INCOMPLETE" and "same.py:same raised KeyError" in done.said


def test_samples_that_were_not_stored_are_never_passed(compared):
    first = giving(VECTORS[:3], answers={"samples": 8})
    done = compared(first, giving(VECTORS))
    assert done.answer == "INCOMPLETE" and "only the first 3 of 8 samples" in done.said
    assert compared(first, giving(-VECTORS)).answer == "NO-GO"


@pytest.mark.parametrize(
    ("then", "error", "today", "answer"),
    [
        (NamedRule(rule="cosine"), 1e300, '"cosine"', "GO"),
        (NamedRule(rule="cosine"), 1e300, "0.1", "INCOMPLETE"),
        (NamedRule(rule="cosine", least=0.8), 1e300, '"cosine"', "INCOMPLETE"),
        (NamedRule(rule="cosine"), 0, "0.02", "GO"),
        (0.3, 0.2, '"cosine"', "INCOMPLETE"),
        (0.3, 0.01, '"cosine"', "GO"),
    ],
)
def test_checks_that_passed_by_another_rule_count_only_if_todays_would_agree(compared, then, error, today, answer):
    sides = giving(VECTORS, answers={"tolerances": {"y": then}}, facts={"largest_errors": {"y": error}})
    assert compared(sides, sides, f"[tolerances]\nm = {today}").answer == answer
