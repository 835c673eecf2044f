import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.judges.leaks import growth_of
from tritoncheck.judges.one_output import OutputRule
from tritoncheck.record.model_facts import Answers, Holdings
from tritoncheck.record.stored_replies import Replies, read_replies, store_replies
from tritoncheck.support.errors import BadInput

quick = settings(derandomize=True, deadline=None, max_examples=40)
shapes = st.lists(st.integers(1, 20), max_size=3)


def problem(before, after, tolerance=None):
    before, after = ([np.asarray(array) for array in side] for side in (before, after))
    return OutputRule(before, tolerance).mismatch(before, after).problem


@quick
@given(shapes, st.integers(0, 99), st.sampled_from([1e-3, 1, 1e3]))
def test_rounding_passes_and_scaling_or_nan_does_not(shape, seed, scale):
    before = [(np.random.RandomState(seed + n).randn(*shape, 1) * scale).astype("f4") for n in range(8)]
    assert not problem(before, [array.astype("f2").astype("f4") for array in before])
    for wrong in (1.05, -1, 0, np.nan):
        assert problem(before, [array * np.float32(wrong) for array in before])


@pytest.mark.parametrize("mask", [-1e4, -65504, -1e9, np.finfo("f4").min, -np.inf])
def test_a_mask_hides_no_error_and_has_to_stay(mask):
    before = [[*range(1, 20), float(mask)]]
    assert problem(before, [[*(n * 1.1 for n in range(1, 20)), mask]]) and problem(before, [[*range(1, 20), 0.0]])
    assert not problem(before, [[*range(1, 20), mask * 0.9984]])


def test_large_negative_values_are_no_mask():
    assert problem([[-2e4, -3e4, -5e3]], [[-2e4, -4e4, -5e3]])


def test_boxes_do_not_hide_their_scores():
    assert "index 4" in problem([[[10, 20, 600, 400, 0.9]] * 30], [[[10, 20, 600, 400, 0.1]] * 30])


def test_other_types_may_differ_in_a_share_of_their_values():
    before, after = [list(range(100))], [[7, *range(1, 100)]]
    assert problem(before, after) and not problem(before, after, 0.01)
    assert problem([[1, 2]], [[1, 2, 3]], 0.9) and problem([[1]], [[1], [1]], 0.9) and problem([[0.0]], [[0.1]])


def test_stored_outputs_come_back_whole(tmp_path):
    samples = [{"a": [np.ones((2, 3)), np.zeros(0)], "b": [np.array([b"s3cret"], object)]}, {"a": [np.array(7.0)]}]
    stored = store_replies(Replies(outputs=samples), tmp_path, tmp_path)
    first, second = read_replies(Answers(outputs=stored), tmp_path).outputs
    assert not problem([*samples[0]["a"], *samples[1]["a"]], [*first["a"], *second["a"]]) and "b" not in second
    assert first["b"][0].tolist() == [b"s3cret"]
    with pytest.raises(BadInput, match="has changed"):
        read_replies(Answers(outputs=stored.model_copy(update={"sha256": "0"})), tmp_path)


def state(held, requests):
    readings = [Holdings(requests=n, host_bytes=int(held(n)), shared_bytes=0) for n in range(0, requests + 1, 50)]
    return growth_of(readings)[0].state


@quick
@given(st.integers(34 << 10, 1 << 20), st.sampled_from([1, 1 << 20, 2 << 20]))
def test_steady_growth_never_looks_level_and_ends_as_a_leak(rate, step):
    states = [state(lambda n: n * rate // step * step, requests) for requests in range(150, 2100, 50)]
    assert set(states) == {"undecided", "leak"} and states[-1] == "leak"


@quick
@given(st.integers(1, 1400), st.integers(1 << 10, 1 << 20))
def test_a_cache_that_fills_is_never_a_leak_and_ends_level(entries, size):
    states = [state(lambda n: min(n, entries) * size, requests) for requests in range(100, 3001, 100)]
    assert "leak" not in states and states[-1] == "level"


def test_a_large_sample_or_a_mask_hides_no_other_change():
    assert "one sample's own size" in problem([[7.0], [1000.0]], [[-7.0], [1000.0]])
    assert problem([[1.0, -12000]], [[1.0, -900000]]) and not problem([[1.0, -1e9]], [[1.0, -65504]])
