"""The default rules for values."""

import json

import numpy as np
import pytest
from hypothesis import given, strategies as st
from judges.outputs_of import detections, noise, problem, problems_in_turn, quick, reference, samples, swapped

from tritoncheck.judges.output_rules import floats, json_strings
from tritoncheck.judges.outputs import ReferenceOutputs
from tritoncheck.record.stored_replies import as_format_1_has_it

shapes, seeds = st.lists(st.integers(1, 12), max_size=3), st.integers(0, 999)


def halved(values):
    return values.astype("f2").astype("f4")


@quick
@given(shapes, seeds, st.sampled_from([1e-2, 1, 1e3]))
def test_rounding_passes_and_scaling_nan_or_swapped_rows_do_not(shape, seed, scale):
    before = noise(seed, 8, *shape, 2) * scale
    assert not problem(before, halved(before)) and not problems_in_turn(before, halved(before))
    for wrong in (before * 1.05, -before, before * 0, before * np.nan, swapped(before)):
        assert problem(before, wrong) and problems_in_turn(before, wrong)


@quick
@given(seeds, st.sampled_from([1.001, 1.01, 1.1]))
def test_the_share_is_the_least_tolerance_that_passes(seed, factor):
    before = noise(seed, 8, 5) + 3
    share = reference(before).compare(samples(before * factor))["y"].share
    assert problem(before, before * factor, share * 0.99) and not problem(before, before * factor, share * 1.01)


def test_a_difference_names_each_sample_worst_first_and_its_place():
    before = noise(0, 8, 2, 3)
    after = before.copy()
    after[2, 1, 0] += 1
    after[5, 0, 2] += 2
    found = reference(before).compare(samples(after))["y"]
    assert list(found.places) == [5, 2] and found.sample == 5 and "at [0, 2]" in found.problem
    assert list(reference(before).compare(samples(after[[2, 3, 2]]), [2, 3, 2])["y"].places) == [2]
    assert reference(before).matches(2, samples(before)[2]) and not reference(before).matches(2, samples(after)[2])


def test_large_values_do_not_hide_small_ones():
    boxes = detections(0)
    assert "how much its values vary" in problem(boxes, boxes * np.float32([1, 1, 1, 1, 0, 1]))
    rare_events = np.float32([[0.97], [0.002], [0.004]])
    assert "the probability itself" in problem(rare_events, rare_events * (rare_events > 0.5))
    pressures = 1013 + 5 * noise(1, 8, 4)
    assert problem(pressures, pressures * 0 + 1013) and not problem(pressures, halved(pressures))
    assert problems_in_turn(pressures, swapped(pressures)) == [0, 1]


PRICES = np.float32([4.99, 12.5, 19.99, 79.9, 249.5, 1299.9, 8999.5, 24999.9, 61000.5])


@pytest.mark.parametrize(
    "before", [PRICES[:, None], -PRICES[:, None], PRICES[None], np.float32([[0], *PRICES[:, None]])]
)
def test_a_small_value_is_held_to_its_own_size(before):
    tripled = np.where(abs(before) == PRICES[0], 3 * before, before)
    assert "the value itself" in problem(before, tripled)
    assert not problem(before, halved(before)) and not problem(before, tripled, '"absolute"')


def test_rounding_that_shows_on_large_values_may_double_a_small_one():
    before = PRICES[:, None] - 4.9
    after = before + np.float32(1)
    assert not problem(before, after) and problems_in_turn(before, after) == []


def test_classes_that_are_floats_are_compared_exactly():
    assert "whole numbers" in problem([[57.0], [79.0]], [[58.0], [79.0]])
    assert not problem([[57.0], [79.0]], [[58.0], [79.0]], 0.05) and not problem([[1.0, 0]], [[0.9999, 0]])
    assert not problem(np.float16([[1500]]), np.float16([[1501]]))
    padded = np.concatenate([detections(0), np.zeros((4, 1, 50, 6), "f4")], axis=2)
    assert "whole numbers" in problem(padded, padded + (padded > 0) * np.float32([0, 0, 0, 0, 0, 1]))


@pytest.mark.parametrize("mask", [-1e4, -65504, -1e9, np.finfo("f4").min, -np.inf, np.nan])
def test_a_mask_hides_no_error_and_has_to_stay(mask):
    before = [[*np.arange(0.5, 20), float(mask)]]
    assert problem(before, [[*np.arange(0.5, 20) * 1.1, mask]]) and problem(before, [[*np.arange(0.5, 20), 0.0]])
    assert not problem(before, [[*np.arange(0.5, 20), mask * 0.9984]])


def test_only_values_far_below_the_rest_are_masks():
    assert problem([[-2e5, -3e5, -5e3 - 0.5]], [[-2e5, -4e5, -5e3 - 0.5]])
    assert problem([[1.0, -12000]], [[1.0, -900000]]) and not problem([[1.0, -1e9]], [[1.0, -65504]])


@pytest.mark.parametrize("value", [1, 1.5, b"{}"])
def test_replies_must_line_up(value):
    assert "shape [2], not [1]" in problem([[value]], [[value, value]])
    assert "2 responses, not 1" in problem([[value]], [([value], [value])])
    assert "is bool" in problem([[value]], [[True]]) and problems_in_turn([[value]], [[True]])
    assert "1 responses, not 0" in problem([[value]], [{"y": [value], "z": [value]}])


def test_zeros_scalars_and_ragged_or_empty_replies_are_judged():
    assert "is not zero" in problem([[0.0]], [[1e-9]]) and problem([1.5], [1.6]) and not problem([1.5], [1.501])
    before = [noise(0, 3), noise(1, 2, 2), noise(2, 0, 2), noise(3, 5, 2)]
    assert not problem(before, map(halved, before))
    assert "at [4, 1]" in problem(before, [*before[:3], before[3] + (np.arange(10).reshape(5, 2) == 9)])
    assert problem([[1.5]], [[1.5000001]], 0)


def test_every_block_of_samples_is_judged(monkeypatch):
    monkeypatch.setattr(floats, "VALUES_IN_A_BLOCK", 20_000)
    before = noise(0, 7, 9000)
    for number in range(len(before)):
        after = before.copy()
        after[number, -1] += 1
        assert (
            list(reference(before).compare(samples(after))["y"].places) == problems_in_turn(before, after) == [number]
        )


def test_other_types_may_differ_in_a_share_of_their_values():
    before, after = [list(range(100))], [[7, *range(1, 100)]]
    assert problem(before, after) and problems_in_turn(before, after) and not problem(before, after, 0.01)
    assert reference(before, 0.01).matches(0, samples(after)[0])
    assert problem([[b"250.01"]], [[b"250.02"]]) and problem([[b"[CLS] a"]], [[b"[CLS] b"]])


def test_an_ignored_output_is_left_out():
    before, after = [{"y": [1.0], "took": [3]}], [{"y": [1.0], "took": [4]}]
    assert not problem(before, after, '{ took = "ignore" }') and problem(before, after, 0.5)
    assert not problem(before, after, '"ignore"')


def test_strings_are_held_to_the_hashes_that_format_1_kept():
    held = ReferenceOutputs([{"y": [as_format_1_has_it(np.array([b"cat"], object))]}], {})
    assert held.matches(0, samples([[b"cat"]])[0]) and not held.matches(0, samples([[b"dog"]])[0])


def as_json(documents):
    return [[json.dumps(document).encode()] for document in documents]


def results(scores, **changes):
    return as_json({"id": 7, "ok": True, "hits": [{"label": "a", "score": each}], **changes} for each in scores)


@quick
@given(seeds)
def test_numbers_inside_json_are_compared_as_numbers(seed):
    scores = np.linspace(0.1, 0.9, 8) + noise(seed, 8) / 100
    before, drifted = results(scores), results([scores[0], *scores[1:] + 1e-6])
    assert not problem(before, drifted) and not problems_in_turn(before, drifted)
    assert "under $.hits[].score" in problem(before, results(scores * 1.05))
    assert not problem(before, results(scores * 1.05), 0.1)
    assert problems_in_turn(before, swapped(drifted)) == [0, 1]


@pytest.mark.parametrize("changes", [{"id": 8}, {"id": "7"}, {"ok": 1}, {"ok": None}, {"more": 0}, {"hits": []}])
def test_the_rest_of_json_has_to_be_equal(changes):
    assert "has other JSON at $" in problem(results([0.5]), results([0.5], **changes), 0.5)


@pytest.mark.parametrize("form", ['{"cents": %s}', "[%s, 0.25]", '{"hits": [[%s, 0.25]]}'])
@pytest.mark.parametrize("tolerance", ["{}", 0.4, '"cosine"'])
def test_an_integer_in_json_keeps_its_value_however_it_is_written(form, tolerance):
    before, same, *others = ([[(form % n).encode()]] for n in (100000, 100000.0, 100050.5, 100000.001, "NaN"))
    assert not problem(before, same, tolerance)
    assert all(problem(before, other, tolerance) and problems_in_turn(before, other, tolerance) for other in others)


def test_an_id_in_json_does_not_hide_the_score_beside_it():
    before, drifted, wrong = ([[b"[[5000000, %f], [5000001, 0.5]]" % score]] for score in (0.3, 0.3001, 0.9))
    assert problem(before, wrong) and not problem(before, drifted)


def test_whole_floats_may_gain_a_fraction_but_not_become_other_numbers():
    assert problem([[b"[100000.0]"]], [[b"[100050.5]"]]) and problem([[100000.0]], [[100050.5]])
    assert not problem([[100000.0]], [[100000.25]])


def test_json_may_be_written_otherwise_but_has_to_parse():
    before = [[b'{"a": [[1.0, 2.5], [3]], "b": 0, "c": NaN}', b"plain"]]
    assert not problem(before, [[b'{"c":NaN,"b":0.0,"a":[[1,2.5],[3]]}', b"plain"]])
    assert problem(before, [[b'{"a": [[1.0, 2.5], [3]], "b": 0', b"plain"]]) and problem(before, [[b"[" * 9999, b""]])
    assert problem([[b"[9007199254740993]"]], [[b"[9007199254740992.0]"]])
    deep = [[b"[" * 200 + number + b"]" * 200] for number in (b"1.5", b"2.5")]
    assert problem(deep[:1], deep[1:]) and not problem(deep[:1], [[deep[0][0] + b" "]])


def test_every_group_of_json_samples_is_judged(monkeypatch):
    monkeypatch.setattr(json_strings, "_BYTES_IN_A_GROUP", 200)
    scores = np.linspace(0.1, 0.9, 9)
    for number in range(len(scores)):
        before, after = results(scores), results(scores + (np.arange(9) == number))
        assert (
            list(reference(before).compare(samples(after))["y"].places) == problems_in_turn(before, after) == [number]
        )
