import re
from pathlib import Path

import pytest
from reporting.records import H100, NEXT_IMAGE, entry, write

from tritoncheck.record.schema import LoadStep, Measurements, Placement

A100 = H100.model_copy(update={"name": "NVIDIA A100"})


@pytest.fixture
def compare(signoff):
    def compare(before, after, policy="", **run):
        baseline, candidate = write(Path("old"), *before), write(Path("new"), *after, targets=[NEXT_IMAGE], **run)
        return signoff(candidate, "--baseline", baseline, policy=policy)

    return compare


def measured(times=1, load_time=10, gpu_memory=10, latency=10, tokens_per_second=10, idle=True, gpu=H100, **step):
    counts = {"concurrency": 8, "replies": 8, "bad_replies": 0, "peak_in_flight": 8, **step}
    timings = {"first_token_seconds": 1, "latency_seconds": latency, "worst_latency_seconds": latency}
    measurements = Measurements(
        start_seconds=load_time,
        placements=[Placement(owner="m", wanted=[0], net_bytes={0: gpu_memory << 30}, method="per process")],
        load=[LoadStep(**counts, **timings, tokens_per_second=tokens_per_second)],
        node_idle=idle,
    )
    return [entry("a.x", engine="vllm", repetition=n, gpus=[gpu], measurements=measurements) for n in range(times)]


def test_names_what_is_newly_failing_and_what_is_fixed(compare):
    before = entry("broke.x"), entry("fixed.x", "known"), entry("same.x", "failed")
    after = entry("broke.x", "failed"), entry("fixed.x"), entry("same.x", "failed")
    done = compare(before, after)
    assert "Newly failing: broke.x\n" in done.output and "Fixed: fixed.x\n" in done.output


@pytest.mark.parametrize("now", [[], [entry("b.x", "not_applicable")]], ids=["gone", "not_applicable"])
def test_a_check_that_passed_there_must_still_be_tested(compare, now):
    before, after = [entry("a.x"), entry("b.x")], [entry("a.x"), *now]
    done = compare(before, after)
    assert done.answer == "INCOMPLETE" and "no longer tested" in done.output
    assert compare(before, after, '[signoff]\nleave_out = ["b"]').answer == "GO"


@pytest.mark.parametrize(("case_digest", "inherited"), [(None, True), ("of a user's case", False)])
def test_a_packaged_bug_is_inherited_even_if_it_has_no_report(signoff, case_digest, inherited):
    failure = entry("found_here.x", "failed", reports=[], case_digest=case_digest, target=NEXT_IMAGE.name)
    baseline = write(Path("old"), entry("found_here.x", "failed", reports=[], case_digest=case_digest))
    done = signoff(write(Path("new"), failure, targets=[NEXT_IMAGE]), "--baseline", baseline, "--allow-inherited")
    assert bool(done.saved["inherited"]) == inherited


def test_a_baseline_that_lost_a_result_cannot_vouch_for_what_passed_there(compare):
    assert compare([entry("a.x"), entry("b.x", "lost")], [entry("a.x")]).answer == "INCOMPLETE"


@pytest.mark.parametrize(
    ("name", "worse"), [("load_time", 15), ("gpu_memory", 15), ("latency", 15), ("tokens_per_second", 5)]
)
def test_a_change_is_shown_and_blocks_only_past_its_limit(compare, name, worse):
    before, after = measured(), measured(times=2, **{name: worse})
    unlimited = compare(before, after)
    assert (
        unlimited.answer == "GO"
        and "1 change listed" in unlimited.output
        and "no limit is set" in " ".join(unlimited.output.split())
    )
    assert compare(before, after, f"[signoff.limits]\n{name}_percent = 50").answer == "GO"
    assert compare(before, after, f"[signoff.limits]\n{name}_percent = 49").answer == "NO-GO"
    assert compare(after, before, f"[signoff.limits]\n{name}_percent = 0").answer == "GO"


@pytest.mark.parametrize("how", [{"times": 1}, {"times": 3, "idle": False}])
def test_a_timing_blocks_only_if_repeated_on_an_idle_node_but_memory_blocks_at_once(compare, how):
    after = measured(latency=20, gpu_memory=20, **how)
    done = compare(measured(), after, "[signoff.limits]\nlatency_percent = 10")
    assert done.answer == "INCOMPLETE" and "--repeat" in done.output
    assert compare(measured(), after, "[signoff.limits]\ngpu_memory_percent = 10").answer == "NO-GO"


@pytest.mark.parametrize(("how", "run"), [({"gpu": A100}, {}), ({}, {"model": "larger"}), ({"client_bound": True}, {})])
def test_a_limit_that_could_not_be_applied_is_incomplete(compare, how, run):
    done = compare(measured(), measured(times=2, latency=20, **how), "[signoff.limits]\nlatency_percent = 10", **run)
    assert done.answer == "INCOMPLETE" and "could not be applied" in " ".join(done.output.split())


def test_a_limit_needs_a_baseline_that_was_measured_on_an_idle_node(signoff, compare):
    limit = "[signoff.limits]\nlatency_percent = 10"
    assert compare(measured(), measured(), limit).answer == "GO"
    assert signoff("new", policy=limit).answer == "INCOMPLETE"
    assert compare(measured(latency=90, idle=False), measured(times=3, latency=90), limit).answer == "INCOMPLETE"
    assert compare([entry("a.x")], [entry("a.x")], limit).answer == "INCOMPLETE"
    assert "compared with itself" in signoff("new", "--baseline", "new", policy=limit).output


def test_a_baseline_that_outran_the_load_generator_still_shows_a_slowdown(compare):
    done = compare(measured(client_bound=True), measured(times=2, latency=90), "[signoff.limits]\nlatency_percent = 10")
    assert done.answer == "NO-GO"


def test_each_text_model_of_a_repository_is_held_to_the_limit(compare):
    def two_models(second):
        entries = measured(times=2)
        for _, result in entries:
            slow = measured(latency=second)[0][1].measurements.load
            result.measurements.load_by_model = {"first": result.measurements.load, "second": slow}
        return entries

    done = compare(two_models(10), two_models(90), "[signoff.limits]\nlatency_percent = 10")
    assert done.answer == "NO-GO" and "on second" in done.output


def test_of_many_changes_the_worst_come_first_and_the_others_are_folded(compare):
    def starts(*seconds):
        return [
            entry(f"c{n}.x", engine="vllm", measurements=Measurements(start_seconds=s)) for n, s in enumerate(seconds)
        ]

    done = compare(starts(10, 10, 10, 10, 10), starts(20, 30, 40, 50, 60))
    assert re.findall(r"- (c\d)\.x", done.output) == ["c4", "c3", "c2"] and "2 more are worse by less" in done.said


@pytest.mark.parametrize(("seconds", "answer"), [(1.05, "GO"), (1.15, "NO-GO")])
def test_a_cases_own_model_passes_the_limit_on_its_start_only_by_a_second(compare, seconds, answer):
    def starts(seconds):
        measurements = Measurements(start_seconds=seconds, node_idle=True)
        return [entry("a.x", repetition=n, measurements=measurements) for n in range(2)]

    assert compare(starts(0.1), starts(seconds), "[signoff.limits]\nstart_percent = 10").answer == answer


def test_a_check_that_was_measured_on_one_side_only_is_not_excused_by_another(compare):
    other = entry("b.x", engine="vllm", gpus=[H100], measurements=measured()[0][1].measurements)
    done = compare(
        [*measured(), other], [*measured(), entry("b.x", engine="vllm")], "[signoff.limits]\nlatency_percent = 10"
    )
    found = {each["of"]["name"]: each["state"] for each in done.found("latency") if not each["of"]["is_a_model"]}
    assert found == {"a.x with vllm, 8 at once": "same", "b.x with vllm": "unknown"}


@pytest.mark.parametrize(("seconds", "states"), [(1.5, []), (1.6, ["changed"])])
def test_a_cases_own_model_is_listed_only_if_it_starts_over_a_second_later(compare, seconds, states):
    sides = ([entry("a.x", measurements=Measurements(start_seconds=each))] for each in (0.5, seconds))
    assert compare(*sides).states("start") == states


def test_a_start_that_compiled_kernels_is_not_held_to_one_that_did_not(compare):
    before, after = measured(), measured(times=2, load_time=90)
    for _, result in after:
        result.measurements.start_compiled = True
    assert compare(before, after, "[signoff.limits]\nstart_percent = 10").answer == "INCOMPLETE"
