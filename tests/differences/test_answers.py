"""The rules for a tensor model's answers, apart from how two arrays are held to each other."""

from pathlib import Path

import numpy as np
import pytest
from differences.stored import Model, replies
from reporting.records import entry

SAME, NEAR, FAR = ([{"y": [1.0, 2.0]}, {"y": [3.0, last]}] for last in (4.0, 4.04, 5.0))
SOMETIMES = [SAME[0], {**SAME[1], "z": [1.0]}]
FAILED = {"model_answers": "failed"}
UNTIMED = '[signoff]\nleave_out = ["model_under_load.is_as_fast_as_production"]\n'
VARIES = {"answers": {"varying": ["y"]}, "facts": {"largest_errors": {"y": 0.1}}}


@pytest.mark.parametrize(
    ("before", "after", "states", "said"),
    [
        ({}, {"outputs": NEAR}, ["same"], "the same, to within 1%"),
        ({}, {"outputs": FAR}, ["worse"], "samples.jsonl:2"),
        ({}, {"outputs": [{"y": np.int32(each["y"])} for each in SAME]}, ["worse"], "int32"),
        ({}, {"outputs": [{"z": each["y"]} for each in SAME]}, ["worse", "changed"], "only the candidate gives it"),
        ({}, {"outputs": [{**each, "z": [1]} for each in SAME]}, ["same", "changed"], "only the candidate gives it"),
        ({"outputs": SOMETIMES}, {"outputs": SOMETIMES}, ["same", "same"], "answers, z: the same"),
        ({"outputs": SOMETIMES}, {}, ["same", "worse"], "it does not give z for 1 sample that production gives"),
        ({}, {"outputs": [{}, FAR[1]]}, ["worse", "worse"], "answers, y missing"),
        ({"outputs": [{}, {}]}, {}, ["worse"], "answers, y"),
        ({"outputs": [{}]}, {"outputs": [{}]}, ["not_compared"], "no output of m was compared"),
        ({}, {"errors": {1: "no"}}, ["worse", "same"], "it refuses 1 sample that production serves"),
        ({}, {"errors": {0: "no", 1: "no"}}, ["worse", "unknown"], "it refuses 2 samples"),
        ({"errors": {1: "no"}}, {}, ["changed", "same"], "in 1 of 2 samples"),
        ({"errors": {0: "no", 1: "no"}}, {}, ["unknown"], "no sample is served by both"),
        ({"outputs": SAME[:1]}, {"outputs": FAR}, ["unknown", "same"], "in 1 of 2 samples"),
        ({}, {"outputs": None, "answers": {"refusal": "it takes none"}}, ["worse"], "production takes these samples"),
        ({"outputs": SAME[:1], "answers": {"samples_left_out": 1}}, {"outputs": FAR}, ["same"], "in 1 of 2 samples"),
        ({}, {"answers": {"were_resized": True}}, ["worse", "same"], "its TensorRT profile refuses"),
        ({}, {"outputs": None}, ["unknown"], "no outputs from the candidate to compare: model_answers is passed"),
        ({"outputs": None}, {}, ["unknown"], "no outputs from production"),
        ({}, {"samples": "others"}, ["unknown"], "production was sent other samples"),
        ({}, {"samples": "others", "errors": {0: "no"}}, ["unknown"], "production was sent other samples"),
        ({}, {"texts": [replies(["a"])]}, ["unknown"], "production was sent other samples"),
        ({}, VARIES, ["worse"], "it varies for one sample, and is steady on production"),
        (VARIES, {"outputs": FAR}, ["unknown"], "it varies for one sample on production"),
        (VARIES, VARIES, ["unknown"], "it varies for one sample on production"),
        ({"verdicts": FAILED}, {"outputs": FAR}, ["unknown"], "Production's own answers fail their check"),
        ({"verdicts": FAILED}, {}, ["same"], "the same"),
        ({"verdicts": FAILED}, {"outputs": FAR, "verdicts": FAILED}, ["worse"], "samples.jsonl:2"),
    ],
)
def test_what_becomes_of_a_models_answers(compared, before, after, states, said):
    done = compared([Model(**before)], [Model(**after)])
    assert done.states("answers") == states and said in done.said
    assert done.answer == ("NO-GO" if "worse" in states else "INCOMPLETE" if "unknown" in states else "GO")


def test_every_output_is_judged_and_the_worst_decides(compared):
    def outputs(b):
        return [{"a": [1.0], "b": [b], "c": [1.0]}]

    done = compared([Model(outputs=outputs(1.0))], [Model(outputs=outputs(2.0))])
    assert done.answer == "NO-GO" and done.states("answers") == ["same", "worse", "same"]


def repeated(*versions):
    """Returns the repetitions of one model, each with its own fields."""
    checks = dict.fromkeys(["model_ready", "model_under_load", "model_leaks"])
    return [
        Model(outputs=outputs, verdicts={**checks, "model_answers": (verdict, {"repetition": number})})
        for number, (outputs, verdict) in enumerate(versions)
    ]


def test_the_worst_repetition_is_held_to_the_last_of_productions_that_passed(compared):
    good, bad = (SAME, "passed"), (FAR, "passed")
    for order in ([good, bad], [bad, good]):
        assert compared(repeated(good), repeated(*order), UNTIMED).states("answers") == ["worse"]
    assert compared(repeated(bad, good, (FAR, "failed")), repeated(good), UNTIMED).states("answers") == ["same"]


@pytest.mark.parametrize("side", ["production", "candidate"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_text("")], ids=["lost", "changed"])
def test_stored_outputs_that_are_lost_or_changed_are_incomplete(compared, signoff, side, harm):
    compared([Model()], [Model()])
    harm(next(Path("out", side).glob("*/private/outputs-*")))
    done = signoff("out")
    assert done.answer == "INCOMPLETE" and "needs each run's whole folder" in done.said


@pytest.mark.parametrize(
    ("tolerance", "before", "after", "state"),
    [
        ("0.3", {}, {"outputs": FAR}, "same"),
        ("0.001", {}, {"outputs": NEAR}, "worse"),
        ('"ignore"', VARIES, {"outputs": FAR, **VARIES}, "not_compared"),
        ("0.1", VARIES, VARIES, "same"),
        ("0.09", VARIES, VARIES, "unknown"),
        ("0.09", {}, VARIES, "worse"),
        ("0.5", VARIES | {"facts": {"largest_errors": None}}, {}, "unknown"),
        ("0.5", VARIES | {"answers": {"varying": ["y"], "tolerances": {"y": 0.5}}}, {}, "unknown"),
        # The candidate's own checks passed with the tolerance that its run had.
        ("0.001", {}, {"facts": {"largest_errors": {"y": 0.01}}}, "unknown"),
        ("0.001", {}, {"facts": {"largest_errors": {"y": 0.001}}}, "same"),
        ("0.001", {}, {"outputs": NEAR, "facts": {"largest_errors": {"y": 0.01}}}, "worse"),
        ("0.02", {}, {"facts": {"largest_errors": None}}, "same"),
        ("0.02", {}, {"answers": {"tolerances": {"y": "ignore"}}}, "unknown"),
    ],
)
def test_todays_tolerance_judges_what_was_stored_as_far_as_it_can(compared, tolerance, before, after, state):
    assert compared([Model(**before)], [Model(**after)], f"[tolerances]\nm = {tolerance}").states("answers") == [state]


def test_a_tolerance_for_no_model_is_refused_where_all_models_are_known(compared):
    policy = "[tolerances]\nmm = 0.1"
    assert "neither side has a model 'mm'" in compared([Model()], [Model()], policy).said
    assert compared([entry("a.x", "error")], [Model()], policy).answer == "INCOMPLETE"
    assert compared([Model()], [Model()], policy + '\n[signoff]\nrepositories = ["/other"]').answer == "GO"


def test_the_headline_of_a_go_names_a_model_whose_outputs_are_all_ignored(compared):
    models = [Model(), Model("half", outputs=[{"y": [1], "z": [1]}])]
    done = compared(models, models, '[tolerances]\nm = "ignore"\nhalf.y = "ignore"')
    assert done.answer == "GO" and "; no output of m was compared" in done.headline


def test_only_production_can_excuse_an_output_that_is_left_out(compared):
    done = compared([Model()], [Model(), Model("new", answers={"left_out": {"z": 1}})])
    assert done.answer == "INCOMPLETE" and "it does not always give z" in done.said
