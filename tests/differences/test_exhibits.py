"""The two answers to a sample, as the engineer's page gets them."""

import numpy as np
import pytest

from tritoncheck.differences.side_by_side import MOST_BARS, of_an_output, of_replies


def numbers(before, after, problem=""):
    return of_an_output("s", problem, [np.asarray(before)], [np.asarray(after)]).numbers


def strings(before, after):
    return of_an_output("s", "", [np.array(before, object)], [np.array(after, object)]).texts


def worst(found):
    return [place.at for place in found.places if place.is_worst]


@pytest.mark.parametrize("seed", range(20))
def test_the_largest_error_is_shown_with_its_neighbours_and_drawn(seed):
    random = np.random.RandomState(seed)
    before = random.randn(random.randint(1, 4), random.randint(1, 900))
    after = before + random.randn(*before.shape) / 100
    after.flat[place := random.randint(before.size)] -= 5
    found = numbers(before, after)
    shown = {each.at: each for each in found.places}
    names = [str(list(map(int, np.unravel_index(n, before.shape)))) for n in (place, max(place - 2, 0))]
    assert shown[names[0]].is_worst and float(shown[names[0]].after) == after.flat[place] and names[1] in shown
    assert min(found.bars) == pytest.approx(-5, abs=0.1) and len(found.bars) <= MOST_BARS and len(shown) <= 16


def test_the_place_that_a_rule_blames_is_shown_though_others_have_larger_errors():
    before, after = np.zeros((2, 20)), np.ones((2, 20))
    after[1, 7] = 0.5
    assert "[1, 7]" in worst(numbers(before, after, "it is off, at [1, 7]: 0.5 for 0"))
    assert "[1, 7]" not in worst(numbers(before, after, "it is off, at [99]"))


def test_what_is_not_finite_differs_only_if_it_has_changed():
    found = numbers([np.nan, np.inf, 1.0, 2.0], [np.nan, np.inf, np.nan, 2.0])
    assert worst(found) == ["[2]"] and found.bars == [0, 0, None, 0] and found.places[2].error == "nan"


def test_whole_numbers_keep_every_digit_and_do_not_wrap():
    [large] = numbers([2**60], [2**60 + 1]).places
    assert large.after == str(2**60 + 1) and large.is_worst
    assert numbers(np.uint8([5]), np.uint8([3])).bars == [-2]


def test_a_value_is_named_by_its_response():
    found = of_an_output("s", "", [np.zeros(2), np.zeros(3)], [np.zeros(2), np.array([0.0, 1, 0])]).numbers
    assert worst(found) == ["response 2, [1]"]


def test_strings_are_shown_as_text_and_json_is_laid_out():
    laid_out, broken, spaced = strings(
        [b"same", b'{"a":1}', b"{x", b"[1,2]"], [b"same", b'{"a":2}', b"{\xff", b"[1, 2]"]
    )
    assert (laid_out.at, laid_out.after) == ("[1]", '{\n "a": 2\n}')
    assert broken.after == "{\\xff" and (spaced.before, spaced.after) == ("[1,2]", "[1, 2]")


def test_a_long_string_is_cut_around_where_it_differs():
    [texts] = strings([b"a" * 9000 + b"old" + b"z" * 9000], [b"a" * 9000 + b"new" + b"z" * 9000])
    assert "aoldz" in texts.before and "anewz" in texts.after and len(texts.after) < 2100


def test_replies_that_do_not_line_up_are_described():
    [texts] = of_an_output("s", "", [np.arange(99)] * 10, []).texts
    assert texts.before.startswith("int64 [99]: 0, 1,") and texts.before.endswith("…\nand 2 more responses")
    assert texts.after == "not given"
    [texts] = of_replies("s", "", {"y": [np.array([b"hi"], object)]}, "it broke").texts
    assert (texts.before, texts.after) == ('y: strings [1]: "hi"', "it broke")
