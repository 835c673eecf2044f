import numpy as np
from hypothesis import given, settings, strategies as st

from tritoncheck.differences.estimates import of_pairs

LIMIT = 1.25


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.sampled_from([(1, "worse"), (1.1, "worse"), (1.5, "same"), (3, "changed")]))
def test_noisy_pairs_do_not_land_on_the_wrong_side(seed, slowdown_and_wrong):
    (slowdown, wrong), noise = slowdown_and_wrong, np.random.RandomState(seed).lognormal(0, 0.2, (40, 2))
    assert of_pairs([(0.01 * a, 0.01 * slowdown * b) for a, b in noise]).state(LIMIT) != wrong


def test_the_interval_takes_ten_pairs_and_narrows_with_more():
    assert of_pairs([(1, 9)] * 9).state(LIMIT) == "unknown"
    assert of_pairs([(1, 9)] * 10).state(LIMIT) == "worse"
    estimate = of_pairs([(1, n) for n in range(1, 41)])
    assert (estimate.least, estimate.ratio, estimate.most) == (9, 20.5, 32)


def test_a_model_just_at_its_limit_is_seldom_called_worse_however_often_it_is_looked_at():
    noise = np.random.RandomState(0).lognormal(0, 0.2, (200, 100))
    trials = [[(1, LIMIT * each) for each in trial] for trial in noise]
    wrong = sum(any(of_pairs(pairs[:n]).least > LIMIT for n in range(10, 101, 3)) for pairs in trials)
    assert wrong <= 2
