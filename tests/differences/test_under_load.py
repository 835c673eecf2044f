"""The aspects that one load feeds, from made-up rounds."""

import numpy as np
import pytest
from comparing.comparisons import waiver_of
from differences.stored import MIB, Model, growing, turns
from projects import waiver

from tritoncheck.comparing import enough
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.stalls import weigh_stalls
from tritoncheck.record.holdings import Memory
from tritoncheck.record.rounds import SIDES, Round, Statistics, TimingSummary

STEADY = [0.04] * 40


def rounds_of(there=STEADY, here=STEADY, before=None, after=None, **both):
    """Returns steady turns alone, and these under load. `before` and `after` are further fields of those."""
    alone = [each for side in SIDES for each in turns([0.01] * 40, side, **both)]
    before, after = ({"load": "saturated", **both, **(own or {})} for own in (before, after))
    return [*alone, *turns(there, "production", **before), *turns(here, "candidate", **after)]


def under_load(rounds, side):
    return [each for each in rounds if each.side == side and each.load == "saturated"]


@pytest.fixture
def judged(compared):
    return lambda rounds, policy="": compared([Model()], [Model()], policy, rounds=rounds)


def stalling(count, seconds=0.3, total=40):
    return [[0.04, 0.04, 0.04, seconds if number < count else 0.04] for number in range(total)]


@pytest.mark.parametrize(
    ("count", "seconds", "state"),
    [
        (0, 0.3, "same"),
        (1, 0.3, "changed"),
        (2, 0.06, "same"),
        (3, 0.3, "unknown"),
        (9, 0.06, "same"),
        (10, 0.06, "unknown"),
        (15, 0.06, "unknown"),
        (16, 0.06, "worse"),
        (16, 0.049, "same"),
    ],
)
def test_stalls_block_once_the_worst_turns_are_surely_the_candidates(judged, count, seconds, state):
    assert judged(rounds_of(here=stalling(count, seconds))).states("stalls") == [state]


def test_stalls_that_production_has_too_or_that_are_short_or_allowed_do_not_block(judged):
    assert judged(rounds_of(stalling(16)[::-1], stalling(16))).states("stalls") == ["same"]
    assert judged(rounds_of([0.001] * 40, [[0.001] * 99 + [0.01]] * 40)).states("stalls") == ["same"]
    assert judged(rounds_of(here=stalling(16, 0.06)), "[signoff.limits]\nstalls_percent = 60").answer == "GO"


def test_a_model_that_is_slower_throughout_needs_only_one_waiver(judged):
    assert judged(rounds_of(here=[0.4] * 40), waiver_of("throughput", "m")).answer == "GO"


def test_one_long_freeze_is_not_said_to_be_ruled_out(judged):
    said = judged(rounds_of(here=[[2.0] * 16, *STEADY[1:]])).said
    assert "up to 2,000 ms" in said and "no stall" not in said


def test_a_pause_now_and_then_in_every_start_leaves_servers_that_were_up_in_turn_decided(judged):
    def start(number, side, pauses):
        times = [0.08 if turn in pauses else 0.04 for turn in range(20)]
        return [*turns([0.01] * 20, side, start=number), *turns(times, side, load="saturated", start=number)]

    rounds = [*start(1, "production", (0, 9, 18)), *start(1, "candidate", (1, 10, 11, 19))]
    rounds += [*start(2, "candidate", (3, 12)), *start(2, "production", (5, 14))]
    assert judged(rounds).answer == "GO"


def test_one_start_of_each_side_decides_nothing(judged):
    assert judged(rounds_of(start=1)).states("throughput") == ["unknown"]


def test_a_pass_says_which_stall_it_has_ruled_out(judged):
    assert "no stall of 41 ms in 1 request of 8" in judged(rounds_of()).said
    assert "36 requests are too few" in judged(rounds_of([[0.04] * 3] * 12, [[0.04] * 3] * 12)).said


def test_equal_servers_on_a_machine_that_hiccups_seldom_have_stalls():
    states = []
    for seed in range(100):
        there, here = ((0.04 + 0.01 * np.random.RandomState([seed, side]).pareto(2, 100)).tolist() for side in (0, 1))
        states.append(weigh_stalls(ModelRounds(rounds_of(there, here)), {}).state)
    assert "worse" not in states and states.count("unknown") <= 2


@pytest.mark.parametrize(
    ("crowding", "ratio", "state"), [(0, 1.15, "changed"), (3, 1.15, "unknown"), (3, 1.04, "same")]
)
def test_only_a_busy_machine_narrows_the_limit(judged, crowding, ratio, state):
    rounds = rounds_of(here=[0.04 * ratio] * 40, crowding=crowding)
    rounds[0].microseconds = [2500]  # which shows that the others waited
    done = judged(rounds)
    assert done.states("throughput") == [state] and ("too busy" in done.said) == (state == "unknown")


@pytest.mark.parametrize(("first", "states"), [(10_000, ["same"] * 2), (13_000, ["worse"] * 2)])
def test_a_first_response_is_judged_alone_and_under_load(judged, first, states):
    rounds = rounds_of(first_responses=[10_000])
    for each in (each for each in rounds if each.side == "candidate"):
        each.first_responses = [first]
    assert judged(rounds).states("first_response") == states
    assert "first_response of m: it does not stream" in judged(rounds_of()).said


def test_a_queue_that_turns_most_requests_away_does_not_look_faster(judged):
    rounds = rounds_of(here=[[0.02]] * 40, after={"turned_away": 3, "requests": 4})
    for turn in under_load(rounds, "candidate"):
        turn.seconds = 0.06
    assert judged(rounds).states("throughput") == ["worse"]


def test_shorter_replies_do_not_make_an_engine_look_faster(judged):
    done = judged(rounds_of(before={"tokens": 64}, after={"tokens": 32}))
    assert done.states("throughput") == ["worse"] and "1,600 to 800 tokens a second" in done.said


def test_throughput_says_if_the_client_was_the_limit_or_the_batches_have_shrunk(judged):
    rounds = rounds_of(here=[0.08] * 40)
    for side, size in zip(SIDES, (8, 1), strict=True):
        under_load(rounds, side)[-1].statistics = Statistics(seconds_inside=1, batch_sizes={"m": size, "step": 1})
    said = judged(rounds).said
    assert "could not keep the server full" in said and "mean batch of m has fallen from 8.0 to 1.0" in said
    assert "of step" not in said


@pytest.mark.parametrize(("seconds", "answer"), [(0.019, "GO"), (0.021, "NO-GO")])
def test_one_sample_may_not_be_twice_as_slow(judged, seconds, answer):
    own = {"load": "one_sample", "origin": "long.json"}
    rounds = [*rounds_of(), *turns([0.01] * 16, "production", **own), *turns([seconds] * 16, "candidate", **own)]
    done = judged([*rounds, *turns([0.01], "production", load="one_sample", origin="cleared.json")])
    assert done.answer == answer and ("for long.json" in done.said) == (answer == "NO-GO")
    assert judged(rounds, "[signoff.limits]\nlatency_percent = 200").answer == "GO"


@pytest.mark.parametrize(("warm", "answer"), [(0.01, "GO"), (0.05, "NO-GO")])
def test_a_warm_up_is_listed_and_only_the_latency_after_it_blocks(judged, warm, answer):
    rounds = [turn for turn in rounds_of() if turn.load != "alone"]
    for side, cold, later in (("production", 0.01, 0.01), ("candidate", 0.05, warm)):
        rounds += [*turns([cold] * 10, side, load="cold"), *turns([later] * 20, side)]
    done = judged(rounds)
    assert done.answer == answer and ("before its load: 10.00 to 50.00 ms" in done.said) == (answer == "GO")


def with_flaws(field, there, here):
    rounds = rounds_of()
    for side, count in zip(SIDES, (there, here), strict=True):
        for turn in under_load(rounds, side)[:count]:
            setattr(turn, field, 1)
            turn.flaw = None if field == "turned_away" else "it went wrong"
    return rounds


@pytest.mark.parametrize(
    ("field", "there", "here", "state"),
    [
        ("errors", 0, 1, "changed"),
        ("errors", 0, 2, "worse"),
        ("errors", 1, 3, "changed"),
        ("errors", 1, 20, "worse"),
        ("errors", 20, 35, "changed"),
        ("errors", 5, 0, None),
        ("wrong_replies", 0, 1, "worse"),
        ("turned_away", 0, 40, "changed"),
    ],
)
def test_errors_under_load_are_held_to_productions(judged, field, there, here, state):
    assert [each for each in judged(with_flaws(field, there, here)).states("answers") if each != "same"] == (
        [state] if state else []
    )


def test_accepting_new_answers_accepts_no_error_crash_refusal_or_other_output(compared):
    new = {"outputs": [{"y": [9.0], "z": [1.0]}, {"y": [3.0], "z": [2.0]}]}
    old = Model(outputs=[{"y": [1.0], "z": [1.0]}, {"y": [3.0], "z": [2.0]}])
    death = Round(repository="/models", model="m:1", side="candidate", flaw="the server died of SIGSEGV")
    accepted = "".join(waiver_of(aspect, "m") for aspect in ("answers", "latency", "throughput", "stalls"))
    assert compared([old], [Model(**new)], accepted).answer == "GO"
    for candidate, rounds in [
        (Model(**new), with_flaws("errors", 0, 5)),
        (Model(**new), with_flaws("wrong_replies", 0, 1)),
        (Model(**new), [*rounds_of(), death]),
        (Model(**new, errors={1: "no"}), None),
        (Model(**new, answers={"varying": ["z"]}, facts={"largest_errors": {"z": 1}}), None),
    ]:
        done = compared([old], [candidate], accepted, rounds=rounds)
        pasted = done.saved["waivers_to_paste"].replace("TODO", "known")
        assert done.answer == "NO-GO" and compared([old], [candidate], accepted + pasted, rounds=rounds).answer == "GO"
    for_y = compared([old], [Model(**new)]).saved["waivers_to_paste"].replace("TODO", "new weights")
    assert (
        compared([old], [Model(outputs=[{"y": [9.0], "z": [5.0]}, {"y": [3.0], "z": [2.0]}])], for_y).answer == "NO-GO"
    )


def test_the_servers_own_waiver_covers_no_model(judged):
    pasted = judged(weighing((100, 110), (100, 310))).saved["waivers_to_paste"].replace("TODO", "known")
    assert [judged(weighing((100, 110), (own, 310)), pasted).answer for own in (100, 300)] == ["GO", "NO-GO"]


def test_what_its_own_check_has_found_is_not_told_twice(compared):
    failed = Model(verdicts={"model_under_load": ("failed", {"symptom": True})})
    assert compared([Model()], [failed], waiver("model_under_load"), rounds=with_flaws("errors", 0, 9)).answer == "GO"


@pytest.mark.parametrize(
    ("side", "ending", "answer"),
    [("candidate", "flaw", "NO-GO"), ("production", "flaw", "INCOMPLETE"), ("candidate", "obstacle", "INCOMPLETE")],
)
@pytest.mark.parametrize("turns_before", [0, 3, 40])
def test_a_load_that_ended_early_is_never_go(judged, side, ending, answer, turns_before):
    last = Round(repository="/models", model="m:1", side=side, **{ending: "the server died"})
    done = judged([*rounds_of(STEADY[:turns_before], STEADY[:turns_before]), last])
    assert done.answer == answer and "the server died" in done.said


def leaking(there, here, **both):
    rounds = rounds_of(**both)
    for side, readings in zip(SIDES, (there, here), strict=True):
        for turn, reading in zip(under_load(rounds, side), readings, strict=False):
            turn.holdings = reading
    return rounds


def filling(limit):
    return [each.model_copy(update={"host_bytes": min(each.host_bytes, limit)}) for each in growing(16 << 10)]


@pytest.mark.parametrize(
    ("there", "here", "state"),
    [
        (growing(0), growing(0), "same"),
        (growing(0), growing(2 << 10), "changed"),
        (growing(0), growing(5 << 10), "worse"),
        (growing(0), growing(5 << 10)[:7], "unknown"),
        (growing(10 << 10), growing(12 << 10), "same"),
        (growing(10 << 10), growing(13 << 10), "worse"),
        (growing(0), filling(140 * MIB), "same"),
        (filling(140 * MIB), growing(5 << 10), "worse"),
        (growing(0), [], "not_compared"),
    ],
)
def test_a_leak_blocks_if_it_is_steady_and_faster_than_productions(judged, there, here, state):
    assert judged(leaking(there, here)).states("leak") == [state]


def test_a_waiver_of_the_leak_check_covers_the_same_leak_in_the_comparison(judged):
    assert judged(leaking(growing(0), growing(9 << 10)), waiver("model_leaks")).answer == "GO"


def test_servers_that_were_up_in_turn_have_their_own_checks_readings_compared(compared):
    rounds = [*rounds_of(start=1), *rounds_of(start=2)]
    sides = [Model(holdings=growing(0))], [Model(holdings=growing(9 << 10))]
    assert compared(*sides, rounds=rounds).states("leak") == ["worse"]


def started(side, ready, first=0.1):
    return turns([first], side, load="first", ready_seconds=ready)


@pytest.mark.parametrize(
    ("before", "after", "first", "state"),
    [
        (3, 3.5, 0.1, "same"),
        (3, 12, 0.1, "changed"),
        (3, 14, 0.1, "worse"),
        (3, 3, 11, "worse"),
        (60, 60, 11, "worse"),
        (60, 115, 1, "changed"),
    ],
)
def test_a_start_blocks_when_it_is_twice_as_long_and_ten_seconds_more(judged, before, after, first, state):
    done = judged([*started("production", before), *started("candidate", after, first), *rounds_of()])
    assert done.states("start") == [state] and ("The first answer of m" in done.said) == (first > 1)


def test_each_sides_better_start_counts(judged):
    starts = [*started("production", 3), *started("candidate", 60, 20), *started("candidate", 3)]
    assert judged([*starts, *rounds_of()]).answer == "GO"


@pytest.mark.parametrize(("crowding", "answer"), [(0, "NO-GO"), (2, "INCOMPLETE")])
def test_a_tight_limit_on_the_start_needs_an_idle_node(judged, crowding, answer):
    rounds = [*started("production", 10), *started("candidate", 15), *rounds_of(crowding=crowding)]
    assert judged(rounds, "[signoff.limits]\nload_time_percent = 20").answer == answer


def weighing(before, after):
    rounds = rounds_of()
    for side, (own, whole) in zip(SIDES, (before, after), strict=True):
        under_load(rounds, side)[-1].memory = Memory(host_bytes=own and own * MIB, server_host_bytes=whole * MIB)
    return rounds


@pytest.mark.parametrize(
    ("before", "after", "states"),
    [
        ((100, 110), (100, 120), ["same", "same"]),
        ((100, 110), (300, 310), ["worse", "changed"]),
        ((100, 110), (100, 310), ["worse", "same"]),
        ((None, 110), (None, 310), ["worse"]),
    ],
)
def test_memory_after_full_load_blocks_once_for_a_model_or_for_the_server(judged, before, after, states):
    assert sorted(judged(weighing(before, after)).states("memory"), reverse=True) == sorted(states, reverse=True)


def test_memory_that_only_production_has_a_figure_for_is_left_to_the_servers(judged):
    done = judged(weighing((100, 110), (None, 110)))
    assert done.answer == "GO" and "it was not measured on both" in done.said


def test_format_1_timed_only_latency(judged):
    figures = {"seconds_before": 1, "seconds_after": 1, "ratio": 1, "least_ratio": 0.9, "most_ratio": 1.1}
    summary = TimingSummary(beside=None, pairs=20, **figures)
    done = judged([Round(repository="/models", model="m:1", side="candidate", summary=summary)])
    assert done.answer == "GO" and done.states("throughput") == ["not_compared"]


def test_a_new_models_memory_is_not_held_against_the_server(compared):
    added = Model("new", seconds=None, answers={"host_bytes": 200 * MIB})
    assert compared([Model()], [Model(), added], rounds=weighing((100, 110), (100, 310))).answer == "GO"


LONG = [0.04] * 500


@pytest.mark.parametrize(
    ("rounds", "seconds", "goes_on"),
    [
        (rounds_of(STEADY[:9], STEADY[:9]), 99, True),
        (rounds_of(), 19, True),
        (rounds_of(), 20, False),
        (rounds_of(LONG, LONG), 1, False),
        (rounds_of(here=[0.04, 0.06] * 20), 59, True),
        (rounds_of(here=[0.04, 0.06] * 20), 150, False),
        (rounds_of(here=stalling(1)), 149, True),
        (rounds_of([0.04] * 3000, stalling(3, total=3000)), 149, True),
        (rounds_of(here=stalling(3)), 150, False),
        (rounds_of(here=[[0.4, 0.4, 0.4, 9]] * 3 + [0.4] * 37), 61, False),
        (with_flaws("errors", 0, 1), 149, True),
        (with_flaws("errors", 0, 2), 1, False),
        (leaking(growing(0), growing(9 << 10)), 149, True),
        (leaking(growing(9 << 10), growing(9 << 10)), 20, False),
        (leaking(growing(MIB), growing(0)), 1, False),
    ],
)
def test_a_load_goes_on_past_its_budget_only_for_a_reason(rounds, seconds, goes_on):
    assert enough.goes_on("saturated", ModelRounds(rounds), seconds, {}) is goes_on
