import pytest

from tritoncheck.judges.leaks import calls_for_more, growth_of, keeps_rising
from tritoncheck.record.holdings import Holdings

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def readings(held, count, every=50, field="host_bytes"):
    """Starts after a warm-up, and from a server that already holds something."""
    empty = {"host_bytes": 0, "shared_bytes": 0}
    return [
        Holdings(requests=300 + sent, **empty | {field: 7 * GIB + int(held(sent))})
        for sent in range(0, count + 1, every)
    ]


def host(held, count, every=50):
    return growth_of(readings(held, count, every))[0]


@pytest.mark.parametrize(
    ("each", "count", "state"),
    [
        (0, 4000, "level"),
        (KIB, 4000, "level"),
        (KIB + 1, 4000, "slow"),
        (4 * KIB - 1, 4000, "slow"),
        (4 * KIB, 4000, "leak"),
        (4 * KIB, 2000, "leak"),
        (4 * KIB, 1950, "undecided"),
        (20 * KIB, 100, "level"),  # under 1 MiB in all
        (21 * KIB, 100, "undecided"),
        (2 * MIB, 500, "undecided"),
        (2 * MIB, 550, "leak"),  # past 1 GiB
    ],
)
def test_steady_growth_is_judged_by_its_rate_and_length(each, count, state):
    assert host(lambda sent: sent * each, count).state == state


@pytest.mark.parametrize("start", [1000, 1250, 1500, 1750])
def test_a_pause_leaves_growth_undecided(start):
    assert host(lambda sent: (sent - min(max(sent - start, 0), 250)) * 100 * KIB, 2000).state == "undecided"


@pytest.mark.parametrize(("lately", "state"), [(2 * KIB, "undecided"), (3 * KIB, "leak")])
def test_a_leak_may_slow_to_half_of_the_limit(lately, state):
    assert host(lambda sent: min(sent, 1750) * 64 * KIB + max(sent - 1750, 0) * lately, 2000).state == state


@pytest.mark.parametrize(
    "held",
    [lambda sent: (sent > 3900) * 3 * GIB, lambda sent: min(sent, 3000) * 64 * KIB],
    ids=["one huge jump", "a cache that has filled"],
)
def test_growth_that_is_not_steady_is_no_sign_but_is_watched_further(held):
    growth = host(held, 4000)
    assert (growth.state, growth.is_a_sign, growth.runs_away) == ("stepped", False, False)
    assert calls_for_more([growth])


def test_growth_that_has_only_begun_is_not_slow():
    assert host(lambda sent: max(sent - 3000, 0) * 6 * KIB, 4000).state == "undecided"


def test_the_end_of_a_warm_up_is_not_slow_growth():
    assert host(lambda sent: min(sent, 2300) * 16 * KIB, 4000).state == "level"


def test_a_load_goes_on_until_growth_has_settled_or_runs_away():
    rates = [0, 2 * KIB, 64 * KIB, MIB]
    assert [calls_for_more([host(lambda sent, r=r: sent * r, 2000)]) for r in rates] == [False, False, True, False]


def test_a_level_result_says_what_it_could_have_seen():
    assert [host(lambda _: 0, count).resolution for count in (100, 4000)] == [MIB / 50, 4 * KIB]


@pytest.mark.parametrize(
    ("field", "each", "said"),
    [
        ("host_bytes", 24 * KIB, "host memory grows by 24 KiB a request"),
        ("shared_bytes", MIB, "shared memory grows by 1.0 MiB a request"),
        ("gpu_bytes", 2.5 * MIB, "GPU memory grows by 2.5 MiB a request"),
        ("descriptors", 0.02, "the number of open files grows by 0.02 a request"),
        ("threads", 0.06, "the number of threads grows by 0.06 a request"),
    ],
)
def test_each_resource_leaks_by_itself(field, each, said):
    growths = growth_of(readings(lambda sent: sent * each, 2000, 100, field))
    assert [str(growth) for growth in growths if growth.state == "leak"] == [said]


@pytest.mark.parametrize(("opened", "state"), [(16, "level"), (18, "undecided"), (800, "undecided"), (801, "leak")])
def test_open_files_have_their_own_noise_and_runaway(opened, state):
    assert growth_of(readings(lambda sent: sent * opened / 200, 200, 25, "descriptors"))[-1].state == state


def test_what_one_reading_lacks_is_not_judged():
    taken = readings(lambda sent: sent * MIB, 2000, field="gpu_bytes")
    taken[3].gpu_bytes = None
    assert [growth.resource.name for growth in growth_of(taken)] == ["host memory", "shared memory"]


def test_a_steady_rise_is_suspect_however_few_the_readings():
    assert all(keeps_rising(readings(lambda sent: sent * 64 * KIB, count)) for count in (50, 100, 300, 3000))


def test_one_jump_or_a_rise_that_has_stopped_is_not():
    assert not keeps_rising(readings(lambda sent: (sent > 200) * 256 * MIB, 300))
    assert not keeps_rising(readings(lambda sent: min(sent, 100) * 64 * KIB, 300))


@pytest.mark.parametrize(("each", "is_suspect"), [(4 * KIB, False), (5 * KIB, True)])
def test_a_jump_is_suspect_only_on_top_of_a_steady_rise(each, is_suspect):
    assert keeps_rising(readings(lambda sent: sent * each + (sent > 900) * 256 * MIB, 1000)) is is_suspect


@pytest.mark.parametrize(("until", "state"), [(500, "level"), (550, "stepped")])
def test_growth_in_the_first_half_is_a_warm_up(until, state):
    assert host(lambda sent: min(sent, until) * MIB, 1000).state == state
