"""Speed and memory, as far as the manual promises them."""

import pytest
from differences.stored import MIB, Model, turns, write_models
from reporting.records import H100, entry

from tritoncheck.record.schema import LoadStep, Measurements

ON_A_GPU = {"answers": {"gpu_bytes": 1000 * MIB}}


@pytest.mark.parametrize(("aspect", "field"), [("latency", "seconds"), ("throughput", "seconds_under_load")])
@pytest.mark.parametrize(
    ("ratio", "limit", "state"),
    [
        (0.5, "", "same"),
        (1.04, "", "same"),
        (1.24, "", "changed"),
        (1.26, "", "worse"),
        (1.26, 30, "changed"),
        (1.11, 10, "worse"),
    ],
)
def test_a_timing_is_held_to_its_limit(compared, aspect, field, ratio, limit, state):
    policy = limit and f"[signoff.limits]\n{aspect}_percent = {limit}"
    done = compared([Model(**{field: 0.1})], [Model(**{field: 0.1 * ratio})], policy)
    assert done.states(aspect) == [state] and done.answer == ("NO-GO" if state == "worse" else "GO")


def test_a_timing_that_is_undecided_or_was_never_taken_is_incomplete(compared):
    noisy = turns([0.1] * 30, "production") + turns([0.1, 0.15] * 15, "candidate")
    for rounds in (noisy, []):
        done = compared([Model()], [Model()], rounds=rounds)
        assert done.answer == "INCOMPLETE" and done.states("latency") == ["unknown"]
        assert "$ tritoncheck compare old new" in done.output


def test_a_rise_that_a_restart_could_explain_is_none(compared):
    assert compared([Model(seconds=0.0002)], [Model(seconds=0.00039)]).states("latency") == ["same"]


@pytest.mark.parametrize(("second_start", "state"), [(0.2, "worse"), (0.1, "unknown")])
def test_servers_that_were_up_in_turn_have_to_agree_in_every_pairing(compared, second_start, state):
    times = {("production", 1): 0.1, ("candidate", 1): 0.2, ("candidate", 2): second_start, ("production", 2): 0.1}
    rounds = [each for (side, start), seconds in times.items() for each in turns([seconds] * 12, side, start=start)]
    assert compared([Model()], [Model()], rounds=rounds).states("latency") == [state]


@pytest.mark.parametrize("field", ["host_bytes", "gpu_bytes"])
@pytest.mark.parametrize(
    ("before", "after", "answer"), [(1000, 1240, "GO"), (1000, 1260, "NO-GO"), (100, 160, "GO"), (100, 170, "NO-GO")]
)
def test_memory_blocks_past_both_its_share_and_its_floor(compared, field, before, after, answer):
    assert compared(*([Model(answers={field: size * MIB})] for size in (before, after))).answer == answer


@pytest.mark.parametrize(("held", "answer"), [(0, "NO-GO"), (None, "INCOMPLETE"), (500 * MIB, "GO")])
def test_a_model_that_has_left_the_gpu_blocks(compared, held, answer):
    assert compared([Model(**ON_A_GPU)], [Model(answers={"gpu_bytes": held})]).answer == answer


@pytest.mark.parametrize(("after", "states"), [(1000, ["same"]), (1300, ["worse"]), (0, ["worse"])])
@pytest.mark.parametrize("kind", ["host", "gpu"])
def test_the_servers_memory_stands_for_models_with_no_figure_of_their_own(compared, kind, after, states):
    sides = ([Model(answers={"host_bytes": None, f"server_{kind}_bytes": size * MIB})] for size in (1000, after))
    assert compared(*sides).states("memory") == (states if after or kind == "gpu" else [])


def test_a_limit_that_nothing_was_held_to_is_incomplete(compared):
    policy = "[signoff.limits]\ngpu_memory_percent = 5"
    assert "gpu_memory_percent could not be applied" in compared([Model()], [Model()], policy).said
    assert compared([Model(**ON_A_GPU)], [Model(**ON_A_GPU)], policy).answer == "GO"


def test_raising_a_limit_does_not_hold_a_text_load_to_it_as_well(compared):
    """The load of one run on a busy node settles no limit, and the turns have measured the same."""
    counts = {"concurrency": 8, "replies": 8, "bad_replies": 0, "peak_in_flight": 8}
    step = LoadStep(**counts, first_token_seconds=1, latency_seconds=1, worst_latency_seconds=1, tokens_per_second=9)
    load = entry(
        "repeated_tokens.x", engine="repository", any_model=True, gpus=[H100], measurements=Measurements(load=[step])
    )
    sides = [Model(), load], [Model(), load]
    assert compared(*sides, "[signoff.limits]\nthroughput_percent = 50\nlatency_percent = 50").answer == "GO"
    assert compared(*sides, "[signoff.limits]\ntokens_per_second_percent = 50").answer == "INCOMPLETE"


def started_in(seconds, times=2, **check):
    measured = Measurements(start_seconds=seconds, node_idle=True)
    return [entry("a.x", repetition=n, evidence=[f"servers/{n}"], measurements=measured, **check) for n in range(times)]


@pytest.mark.parametrize(
    ("seconds", "limit", "answer"), [(20, "", "GO"), (21, "", "NO-GO"), (20, "start_percent = 50", "INCOMPLETE")]
)
def test_a_start_is_judged_from_the_runs_if_the_timing_is_left_out(compared, seconds, limit, answer):
    of_m = {"engine": "repository", "model": "m", "model_version": "1", "any_model": True, "repository": "/models"}
    before, after = ([Model(seconds=None), *started_in(each, **of_m)] for each in (10, seconds))
    policy = f'[signoff]\nleave_out = ["model_under_load.is_as_fast_as_production"]\n[signoff.limits]\n{limit}'
    assert compared(before, after, policy).answer == answer


def test_a_start_that_checks_share_counts_once_between_separate_runs(signoff, tmp_path):
    of_m = {"engine": "repository", "model": "m", "model_version": "1", "any_model": True, "repository": "/models"}
    before, after = ([Model(), *started_in(seconds, **of_m)] for seconds in (10, 20))

    def answer():
        runs = [write_models(tmp_path / name, models) for name, models in (("after", after), ("before", before))]
        policy = '[signoff]\nrequire = []\nrepositories = ["/models"]\n[signoff.limits]\nstart_percent = 50'
        return signoff(runs[0], "--baseline", runs[1], policy=policy).answer

    assert answer() == "NO-GO"
    for _, result in after[1:]:
        result.evidence = ["servers/0"]
    assert answer() == "INCOMPLETE"
