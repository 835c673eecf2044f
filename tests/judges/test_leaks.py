import pytest

from tritoncheck.judges.leaks import growth_of, keeps_rising
from tritoncheck.record.model_facts import Holdings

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
        (8 * KIB, 4000, "level"),
        (8 * KIB + 1, 4000, "slow"),
        (32 * KIB - 1, 4000, "slow"),
        (32 * KIB, 4000, "leak"),
        (32 * KIB, 2000, "leak"),
        (32 * KIB, 1950, "undecided"),
        (20 * KIB, 100, "level"),  # under 1 MiB in all
        (21 * KIB, 100, "undecided"),
        (4 * MIB, 500, "undecided"),
        (4 * MIB, 550, "leak"),  # past 2 GiB
    ],
)
def test_steady_growth_is_judged_by_its_rate_and_length(each, count, state):
    assert host(lambda sent: sent * each, count).state == state


@pytest.mark.parametrize("start", [0, 500, 1000, 1500])
def test_a_pause_in_any_quarter_keeps_growth_from_being_a_leak(start):
    assert host(lambda sent: (sent - min(max(sent - start, 0), 500)) * 100 * KIB, 2000).state == "undecided"


@pytest.mark.parametrize(("lately", "state"), [(16 * KIB, "undecided"), (17 * KIB, "leak")])
def test_a_leak_may_slow_to_half_its_rate(lately, state):
    assert host(lambda sent: min(sent, 1500) * 64 * KIB + max(sent - 1500, 0) * lately, 2000).state == state


def test_one_huge_jump_is_no_runaway():
    assert host(lambda sent: (sent > 350) * 3 * GIB, 400).state == "undecided"


def test_a_pool_that_has_filled_is_level_by_its_latest_requests():
    growth = host(lambda sent: min(sent, 3000) * 64 * KIB + (sent > 3500) * MIB, 4000)
    assert (growth.state, growth.requests, growth.rate) == ("level", 1000, MIB / 1000)


def test_growth_that_has_only_begun_is_not_slow():
    assert host(lambda sent: max(sent - 3000, 0) * 32 * KIB, 4000).state == "undecided"


def test_a_leak_that_begins_late_is_measured_where_it_shows():
    growth = host(lambda sent: max(sent - 8000, 0) * 40 * KIB, 10_000)
    assert (growth.state, growth.requests) == ("leak", 2000)
    assert str(growth) == "host memory grows by 40 KiB a request"


def test_a_level_result_says_what_it_could_have_seen():
    assert [host(lambda _: 0, count).resolution for count in (100, 4000)] == [MIB / 50, 8 * KIB]


@pytest.mark.parametrize(
    ("field", "each", "said"),
    [
        ("shared_bytes", MIB, "shared memory grows by 1.0 MiB a request"),
        ("gpu_bytes", 2.5 * MIB, "GPU memory grows by 2.5 MiB a request"),
        ("descriptors", 0.05, "the number of open files grows by 0.05 a request"),
    ],
)
def test_each_resource_leaks_by_itself(field, each, said):
    growths = growth_of(readings(lambda sent: sent * each, 2000, 100, field))
    assert [str(growth) for growth in growths if growth.state == "leak"] == [said]


@pytest.mark.parametrize(("opened", "state"), [(6, "level"), (8, "undecided"), (800, "undecided"), (801, "leak")])
def test_open_files_have_their_own_noise_and_runaway(opened, state):
    assert growth_of(readings(lambda sent: sent * opened / 200, 200, 50, "descriptors"))[-1].state == state


def test_what_one_reading_lacks_is_not_judged():
    taken = readings(lambda sent: sent * MIB, 2000, field="gpu_bytes")
    taken[3].gpu_bytes = None
    assert [growth.resource.name for growth in growth_of(taken)] == ["host memory", "shared memory"]


def test_a_steady_rise_is_suspect_however_few_the_readings():
    assert all(keeps_rising(readings(lambda sent: sent * 64 * KIB, count)) for count in (50, 100, 300, 3000))


def test_one_jump_or_a_rise_that_has_stopped_is_not():
    assert not keeps_rising(readings(lambda sent: (sent > 200) * 256 * MIB, 300))
    assert not keeps_rising(readings(lambda sent: min(sent, 100) * 64 * KIB, 300))


@pytest.mark.parametrize(("each", "is_suspect"), [(8 * KIB, False), (9 * KIB, True)])
def test_a_jump_is_suspect_only_on_top_of_a_steady_rise(each, is_suspect):
    assert keeps_rising(readings(lambda sent: sent * each + (sent > 900) * 256 * MIB, 1000)) is is_suspect


def test_only_the_later_half_of_the_requests_says_whether_memory_keeps_rising():
    def rising_until(end):
        return readings(lambda sent: min(sent, end) * 64 * KIB + (sent > 3900) * 256 * MIB, 4000)

    assert [keeps_rising(rising_until(end)) for end in (2700, 3100)] == [False, True]


@pytest.mark.parametrize(("until", "state"), [(500, "level"), (550, "undecided")])
def test_growth_in_the_first_half_is_a_warm_up(until, state):
    assert host(lambda sent: min(sent, until) * MIB, 1000).state == state


def test_memory_that_has_stood_still_lately_is_level():
    assert host(lambda sent: min(sent, 3000) * 64 * KIB, 4000).state == "level"


@pytest.mark.parametrize(("earlier", "lately"), [(0, 40), (100, 4)])
def test_growth_is_slow_only_if_it_was_so_throughout(earlier, lately):
    growth = host(lambda sent: (min(sent, 3000) * earlier + max(sent - 3000, 0) * lately) * KIB, 4000)
    assert growth.state == "undecided"


def test_a_pause_just_before_the_last_two_thousand_requests_excuses_nothing():
    assert host(lambda sent: max(sent - 2000, 0) * 32 * KIB, 4000).state == "leak"


def test_a_file_for_every_twenty_fifth_request_is_slow():
    assert growth_of(readings(lambda sent: sent / 25, 2000, 50, "descriptors"))[-1].state == "slow"
