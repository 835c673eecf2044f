"""The rules by meaning, and the line that offers one."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from judges.outputs_of import detections, noise, offered, problem, problems_in_turn, quick, reference, samples, swapped

from tritoncheck.judges.line_to_paste import advice_for
from tritoncheck.judges.outputs import ReferenceOutputs
from tritoncheck.record.tolerances import NamedRule

seeds = st.integers(0, 999)
COSINE, IDS, RANKED, LABELS, BOXES, PADDED = map(
    json.dumps, ["cosine", "ids", "ranked_ids", "labels", "boxes", "padded"]
)


def embeddings(seed, drift=0.15, shared=0):
    """Returns vectors, and the same after a drift such as int8 gives."""
    before = noise(seed, 8, 1, 128) + shared * noise(seed + 1, 128)
    return before, before + drift * noise(seed + 2, 8, 1, 128)


@quick
@given(seeds, st.sampled_from([0, 10]))
def test_cosine_passes_drift_and_stops_swapped_rows_even_if_all_vectors_are_alike(seed, shared):
    before, after = embeddings(seed, shared=shared)
    assert not problem(before, after, COSINE) and not problem(before, before, COSINE)
    assert problems_in_turn(before, swapped(after), COSINE) == [0, 1]
    assert "in row 1" in problem([before[:, 0]], [np.stack(swapped(after[:, 0]))], COSINE)
    for wrong in (after * 0, after * np.nan, after * 1.2, -after):
        assert problem(before, wrong, COSINE)


def test_cosine_takes_settings_and_other_kinds_of_output():
    before, after = embeddings(0, drift=0.38)
    assert "has a cosine of 0.9" in problem(before, after, COSINE)
    assert not problem(before, after * 1.1, '{ y = { rule = "cosine", least = 0.9, length = 0.4 } }')
    assert not problem([[[0.0, 0], [3, 4]]], [[[0.0, 0], [3, 4.1]]], COSINE)
    assert not problem([before[0]], [np.pad(before[0], [(0, 0), (0, 1)])], '{ rule = "cosine", padded = true }')
    assert "needs numbers" in problem([[b"a"]], [[b"b"]], COSINE)
    assert "zero or not finite" in problem(before, after * 0, COSINE)


def test_cosine_finds_the_vectors_in_json():
    def results(vectors, score):
        return [[json.dumps({"vector": each[0].tolist(), "score": score}).encode()] for each in vectors]

    before, after = embeddings(0)
    assert offered(results(before, 0.5), results(after, 0.5)) == '{ y = "cosine" }'
    assert problem(results(before, 0.5), swapped(results(after, 0.5)), COSINE)
    assert problem(results(before, 0.5), results(after, 0.53), COSINE)


@quick
@given(seeds, st.integers(1, 40))
def test_ids_stop_swapped_rows_and_ranked_ids_a_reversed_list(seed, length):
    before = np.random.default_rng(seed).permutation(999)[: 4 * length].reshape(4, 1, length)
    assert not problem(before, before[..., ::-1], IDS)
    assert bool(problem(before, before[..., ::-1], RANKED)) == (length > 1)
    for rule in (IDS, RANKED):
        assert problem(before, swapped(before), rule) and problem(before, before * 0 - 1, rule)


def test_a_list_of_ids_may_lose_its_last_one_and_padding_does_not_count():
    before, after = [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]], [[2, 1, 3, 4, 99], [6, 7, 8, 9]]
    assert offered(before, after) == '{ y = "ranked_ids" }' and problem(before, after, '{ rule = "ids", share = 0 }')
    assert offered(before, [each[::-1] for each in before]) == '{ y = "ids" }' and not problem(before, before, IDS)
    assert problem([[1, 2, 3, *[-1] * 97]], [[4, 5, 6, *[-1] * 97]], IDS) and problem([[[1]]], [[[1], [2]]], IDS)


def test_one_label_of_eight_may_differ_but_not_two():
    before = [[b"cat"], [b"dog"]] * 4
    one = [[b"dog"], *before[1:]]
    assert offered(before, one) == '{ y = "labels" }' and problem(before[:7], one[:7], LABELS)
    assert problem(before, swapped(before), LABELS) and problems_in_turn(before, swapped(before), LABELS) == [1]
    assert not reference(before, LABELS).matches(0, samples(one)[0])


def test_many_right_samples_do_not_make_up_for_swapped_ones():
    masks = np.random.default_rng(0).integers(0, 5, (200, 10))
    assert list(reference(masks, LABELS).compare(samples(swapped(masks)))["y"].places) == [0, 1]


def test_a_label_may_change_where_its_scores_nearly_tie():
    scores = np.float32([[[4, 3.9, -2]], [[-3, 0, 5]]])
    assert offered(scores, scores + np.float32([0, 0.5, 0])) == '{ y = "labels" }'
    assert problem(scores, swapped(scores), LABELS) and problem(scores, scores * np.float32([1, 1, np.nan]), LABELS)
    assert not problem(scores, scores, LABELS)

    def labelled(*labels):
        return [{"label": [label], "scores": own} for label, own in zip(labels, scores, strict=True)]

    rule = '{ label = { rule = "labels", scores = "scores" } }'
    assert not problem(labelled(0, 2), labelled(1, 2), rule)
    assert problem(labelled(0, 2), labelled(0, 1), rule) and problem(labelled(0, 2), labelled(-3, 2), rule)
    assert "only labels that are numbers" in problem(labelled(b"a", b"b"), labelled(b"b", b"b"), rule)
    assert "row of scores" in problem(labelled([0, 1], [0, 1]), labelled([0, 0], [0, 1]), rule)


def apart(packed, room=None):
    """Splits the rows into four outputs, and fills them up to `room` rows with what a buffer held before."""
    split = []
    for rows in packed:
        filled = np.concatenate([rows, detections(9, 1, room - rows.shape[1])[0]], axis=1) if room else rows
        parts = {"boxes": filled[..., :4], "conf": filled[..., 4], "kind": filled[..., 5].astype(int)}
        split.append({**parts, "n": [[rows.shape[1]]]})
    return split


def as_centres(packed):
    centres = [np.concatenate([(r[..., :2] + r[..., 2:4]) / 2, r[..., 2:4] - r[..., :2]], axis=-1) for r in packed]
    return [np.concatenate([own, rows[..., 4:]], axis=-1) for own, rows in zip(centres, packed, strict=True)]


def zero_filled(packed):
    return [np.pad(rows, [(0, 0), (0, 9 - rows.shape[1]), (0, 0)]) for rows in packed]


@pytest.mark.parametrize("form", [list, apart, lambda rows: apart(rows, 9), as_centres, zero_filled])
@pytest.mark.parametrize("seed", range(2))
def test_boxes_may_move_a_little_change_places_and_vary_near_the_threshold(form, seed):
    before = detections(seed)
    moved = before + noise(seed, *before.shape) * np.float32([1, 1, 1, 1, 0.002, 0])
    healthy = [moved[0][:, ::-1], moved[1][:, :-1], *moved[2:]]
    line = offered(form(before), form(healthy))
    assert line in ('{ y = "boxes" }', '{ boxes = "boxes" }') and not problem(form(before), form(healthy), BOXES)
    assert not problem(form(before), form(before), line)
    faults = [swapped(healthy), before[:, :, 1:], before[:, :, :0], before[:, :, [0, *range(6)]], before * np.nan]
    faults += [before + np.float32(shift) for shift in ([0, 0, 0, 0, 0, 1], [0, 0, 0, 0, -0.2, 0], [60] * 4 + [0, 0])]
    with np.errstate(invalid="ignore"):
        for wrong in (*faults, before * np.float32([1, 1, 1, 1, 0, 1])):
            assert problem(form(before), form(wrong), line) and offered(form(before), form(wrong)) is None


def test_boxes_take_their_columns_and_outputs_from_the_settings():
    before = detections(0)[..., [5, 4, 0, 1, 2, 3, 0]]
    rule = '{ y = { rule = "boxes", classes = 0, scores = 1, least = 0.3, margin = 0.3 } }'
    assert not problem(before, before[:, :, ::-1] + np.float32([0, 0.2, 10, 0, 10, 0, 10]), rule)
    assert problem(before, before + np.float32([0] * 6 + [99]), rule)
    assert "another number of columns" in problem(before, before[..., :6], rule)
    assert "5 columns" in problem(before, before[..., :5], rule)
    assert "does not fit" in problem(before[..., :5], before[..., :5] + 1, rule)
    bare = detections(0)[..., :4]
    assert not problem(bare, bare[:, :, ::-1], BOXES) and problem(bare, bare[:, :, :-1], BOXES)
    assert "gains a box" in problem(bare[:, :, :0], bare, BOXES)


def test_a_detectors_outputs_have_to_fit_each_other():
    before = [{**sample, "took": [1.5, 2.5]} for sample in apart(detections(0))]
    two_images = {name: np.concatenate([values] * 2) for name, values in before[0].items()}
    for changes, said in [
        ({"n": [[7]]}, "which n does not fit"),
        ({"conf": [0.5]}, "does not fit conf"),
        ({"boxes": [0.5]}, "no rows of numbers"),
        ({"took": [9.5, 2.5]}, "is off by"),
        (two_images, "for 2 images"),
    ]:
        assert said in problem(before[:1], [before[0] | changes], BOXES)
    uneven = before[0] | {"n": ([[6]], [[6]])}
    named = '{ boxes = { rule = "boxes", count = "n" } }'
    assert "as many responses" in problem([uneven], [uneven | {"n": ([[6]], [[5]])}], named)
    assert reference([[1.5]], BOXES).compare(samples([[1.5]]))["y"].is_unknown


def tokens(lengths, room=None, left=False, filler=0):
    replies = []
    for number, length in enumerate(lengths):
        widths = [(0, 0), ((room or length) - length, 0) if left else (0, (room or length) - length)]
        ids = np.pad([np.arange(length) + 100 * number + 2], widths, constant_values=filler)
        replies.append({"ids": ids, "mask": np.pad(np.ones((1, length), int), widths)})
    return replies


@pytest.mark.parametrize(("left", "filler"), [(False, 0), (True, 50256)])
def test_a_tokenizer_may_pad_to_the_longest_in_its_batch(left, filler):
    alone, batched = tokens([3, 5, 8]), tokens([3, 5, 8], 8, left, filler)
    line = offered(alone, batched, varies=True)
    assert line == '{ ids = "padded", mask = "padded" }' and not problem(batched, alone, PADDED)
    assert (
        problems_in_turn(alone, swapped(batched), line) == [0, 1]
        and offered(alone, swapped(batched), varies=True) is None
    )
    assert problem(alone, [each | {"mask": np.ones((1, 8), int)} for each in batched], line)
    assert problem(alone, tokens([3, 5, 6]), line) and problem([[[1]]], [[[1], [0]]], PADDED)


def test_floats_may_hold_anything_where_they_are_padded_but_may_not_be_cut():
    batched = noise(0, 4, 1, 9, 32)
    alone = [each[:, : 3 + number] for number, each in enumerate(batched)]
    assert offered(alone, batched, varies=True) == '{ y = "padded" }' and problem(batched, alone, PADDED)
    drifted = batched + 0.15 * noise(1, *batched.shape)
    line = offered(alone, drifted, varies=True)
    assert line == '{ y = { rule = "cosine", padded = true } }' and problem(alone, swapped(drifted), line)


def test_the_line_leaves_room_for_batches_that_form_otherwise():
    before, after = embeddings(0, drift=0.23)
    assert offered(before, after) == '{ y = "cosine" }'
    assert offered(before, after, varies=True) == '{ y = { rule = "cosine", least = 0.9 } }'
    scores = np.linspace(1, 9, 8)[:, None] + 0.5
    two, drifted = ([{"y": y * a, "z": y * b, "n": [1]} for y in scores] for a, b in [(1, 1), (1.03, 1.015)])
    assert offered(two, drifted, varies=True) == "{ y = 0.1, z = 0.05 }" and offered(two, drifted) is None


def similarities(seed, error, written):
    """They look like probabilities, and one is so near zero that an error which is small for the rest dwarfs it."""
    scores = np.random.default_rng(0).uniform(0.05, 0.65, (16, 5))
    scores[8, 0] = 0.002
    scores += np.random.default_rng(seed).uniform(error / 2, error, scores.shape)
    return [written(row) for row in scores]


@pytest.mark.parametrize("written", [np.atleast_2d, lambda row: [json.dumps(row.tolist()).encode()]])
def test_a_line_is_offered_only_with_room_for_a_longer_load(written):
    alone = similarities(0, 0, written)
    line = offered(alone, similarities(1, 0.012, written), varies=True)
    assert line == '{ y = { rule = "absolute", share = 0.05 } }'
    assert not problems_in_turn(alone, later := similarities(2, 0.024, written), line)
    assert problems_in_turn(alone, later, 0.4) == [8] and problems_in_turn(alone, swapped(later), line) == [0, 1]
    assert "for floats" in problem([[1]], [[2]], '"absolute"')


def test_a_reply_is_another_samples_only_if_it_is_clearly_nearer_to_that_one():
    alone = [[0.131, 0.087, 0.179], [0.002, 0.162, 0.202], [0.6, 0.3, 0.5]]
    held = reference(alone, 0.4)
    drifted, mixed = samples([[0.017, 0.16, 0.2], [0.135, 0.09, 0.18]])
    assert held.matches(0, drifted) and not held.matches(1, drifted)
    assert held.mistaken_for(1, drifted, range(3)) is None and held.mistaken_for(1, mixed, range(3)) == 0
    assert reference([[b"cat"], [b"dog"]]).mistaken_for(1, samples([[b"cat"]])[0], range(2)) == 0


def test_a_detector_that_needs_no_rule_gets_none_in_the_line():
    before, after = (
        [{"y": v, "found": b} for v, b in zip(side, detections(0, 8), strict=True)] for side in embeddings(0)
    )
    assert offered(before, after) == '{ y = "cosine" }'


def test_the_line_keeps_the_models_other_tolerances_and_quotes_its_names():
    before, after = ([{"a.b": each, "took": [n]} for each in side] for n, side in enumerate(embeddings(0)))
    advice = advice_for("org/m", reference(before, '{ took = "ignore" }'), samples(after))
    assert advice.startswith("If the output a.b holds embeddings") and advice.endswith(
        '"org/m" = { took = "ignore", "a.b" = "cosine" }'
    )


def test_no_line_is_offered_that_would_be_blind_or_hide_small_values():
    before, after = embeddings(0)
    assert offered(before, before) is None and offered(before, swapped(after), varies=True) is None
    assert offered([before[0]] * 4, [after[0]] * 4) is None and offered([[1]], [{"y": [1], "z": [1]}]) is None
    raw = np.abs(noise(0, 4, 1, 20, 85)) * np.float32([640] * 4 + [1] * 81)
    assert offered(raw, raw + noise(1, *raw.shape) * 9) is None and offered(raw, raw * (np.arange(85) < 4)) is None


def test_a_tolerance_is_blind_if_each_samples_neighbour_would_pass():
    pressures = 1013 + 5 * noise(1, 8, 4)
    assert reference(pressures, 0.2).is_blind("y") and not reference(pressures).is_blind("y")
    assert not reference(pressures[:1], 0.2).is_blind("y")


FUNCTIONS = """
import sys
def near(before, after): return abs(before - after).max() < 1
def explains(before, after): return "too far"
def spoils(before, after): before[:] = after; return False
def sums(before, after): return sum(before.values())[0] == sum(after.values())[0]
def raises(before, after): return 1 / 0
def exits(before, after): sys.exit(0)
def forgets(before, after): pass
def counts(before, after): return 1
def each(before, after): return before == after
def empty(before, after): return ""
"""


@pytest.fixture
def functions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("same.py").write_text(FUNCTIONS)
    Path("broken.py").write_text("import nothing_of_this_name")


def test_a_users_function_decides(functions):
    before = np.float32([[1], [5]])
    assert not problem(before, before + 0.5, '"same.py:near"') and problem(before, swapped(before), '"same.py:near"')
    assert problem(before, before, '"same.py:explains"') == "differs by same.py:explains: too far"
    assert problem(before, before + 1, '"same.py:spoils"') and before[0] == 1
    together = '{ a = { rule = "same.py:sums", also = ["b"] } }'
    assert not problem([{"a": [1], "b": [2]}], [{"a": [2], "b": [1]}], together)
    assert problem([{"a": [1], "b": [2]}], [{"a": [1], "b": [1]}], together)


@pytest.mark.parametrize("name", ["raises", "exits", "forgets", "counts", "each", "empty", "absent"])
def test_a_function_that_fails_is_never_a_pass_even_for_identical_outputs(functions, name):
    held = reference([[1.5]], f'"same.py:{name}"')
    found = held.compare(held.samples)["y"]
    assert found.is_unknown and name in found.problem and not held.matches(0, held.samples[0])
    assert advice_for("m", held, held.samples) is None


def test_a_function_is_loaded_only_from_todays_settings(functions):
    assert "cannot be loaded: ModuleNotFoundError" in problem([[1]], [[1]], '"broken.py:f"')
    recorded = NamedRule.model_validate_json(reference([[1]], '"same.py:near"').tolerances["y"].model_dump_json())
    assert "today's" in ReferenceOutputs(samples([[1]]), {"y": recorded}).compare(samples([[1]]))["y"].problem
