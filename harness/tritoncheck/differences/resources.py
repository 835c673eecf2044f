"""Gathers the differences in speed and memory, for the models of one server and for that server as a whole."""

from collections.abc import Iterator, Mapping, Sequence

from tritoncheck.differences.difference import Compared, Difference
from tritoncheck.differences.leaks import leak_differences
from tritoncheck.differences.measures import DEFAULT_LIMIT_PERCENT
from tritoncheck.differences.memory import memory_differences, server_memory_differences, weighed
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.differences.replies_under_load import reply_differences
from tritoncheck.differences.speed import TIMED_ASPECTS, speed_differences
from tritoncheck.differences.start import start_differences

_SEPARATE = "separate runs are held only to the policy's own limits; `tritoncheck compare` times both sides in turns"


def resource_differences(
    server: Compared,
    timed: Sequence[tuple[Pair, ModelRounds]],
    added: Sequence[ModelVersion],
    limits: Mapping[str, float],
    *,
    ran_alike: bool,
) -> Iterator[Difference]:
    """Only sides that ran alike, as in one comparison, are held to default limits."""
    default_percent = DEFAULT_LIMIT_PERCENT if ran_alike else None
    held = [weighed(pair, rounds) for pair, rounds in timed]
    for (pair, rounds), memory in zip(timed, held, strict=True):
        if ran_alike:
            yield from reply_differences(pair, rounds)
            yield from speed_differences(pair, rounds, limits)
        else:
            yield from (pair.difference(aspect, "not_compared", _SEPARATE) for aspect in TIMED_ASPECTS)
        if memory:
            yield from memory_differences(pair, memory, limits, default_percent)
        if ran_alike:
            yield from leak_differences(pair, rounds, limits)
    if ran_alike:
        yield from start_differences(server, timed, limits)
    yield from server_memory_differences(server, list(filter(None, held)), added, limits, default_percent)
