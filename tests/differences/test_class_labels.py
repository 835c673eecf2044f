"""The labels that a client gets with `classification`."""

import pytest
from differences.stored import Model

PETS, ONLY_A_CAT = {"y": {0: "cat", 1: "dog"}}, {"y": {0: "cat", 1: ""}}


@pytest.mark.parametrize(
    ("before", "after", "state", "said"),
    [
        (PETS, PETS, "same", "labels of y: the same"),
        (PETS, {"y": {0: "dog", 1: "cat"}}, "worse", "Class 0 is 'dog', and on production 'cat'."),
        (PETS, ONLY_A_CAT, "worse", "1 of production's 2 labels changed"),
        (PETS, {}, "worse", "no longer gets labels"),
        (PETS, {"y": {1: "dog", 2: "emu"}}, "same", "labels of y: the same"),
        (ONLY_A_CAT, PETS, "changed", "it labels classes that production does not"),
        ({}, PETS, "changed", "it labels classes that production does not"),
        (None, PETS, "not_compared", "only one side was asked for its labels"),
    ],
)
def test_each_class_keeps_its_label(compared, before, after, state, said):
    done = compared([Model(labels=before)], [Model(labels=after)])
    assert [each["state"] for each in done.found("answers") if each["part"] == "labels of y"] == [state]
    assert said in done.said and done.answer == ("NO-GO" if state == "worse" else "GO")
