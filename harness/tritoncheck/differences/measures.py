"""The table of measures. A row is all that a new one needs: its limit, waivers, reports and history follow from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tritoncheck.differences.difference import ANSWERS, OF_THE_CLIENT_VIEW
from tritoncheck.record.holdings import Memory
from tritoncheck.record.rounds import Load, Round
from tritoncheck.record.schema import LoadStep, Measurements

DEFAULT_LIMIT_PERCENT = 25
_LIMITS_ON_A_FALL = {"tokens_per_second_percent"}  # the others are on a rise


class Unit(NamedTuple):
    name: str
    shown: Callable[[float], float]  # converts seconds or bytes
    noise: float  # two starts of one server differ by this much, in seconds or bytes
    is_a_time: bool = True
    is_a_rate: bool = False


MILLISECONDS = Unit("ms", lambda seconds: seconds * 1000, noise=0.0002)
SECONDS = Unit("s", lambda seconds: seconds, noise=1)
MEBIBYTES = Unit("MiB", lambda size: size / 2**20, noise=64 << 20, is_a_time=False)
KIBIBYTES_A_REQUEST = Unit("KiB a request", lambda size: size / 2**10, noise=0, is_a_time=False)


def _rate_of(things: str) -> Unit:
    return Unit(f"{things} a second", lambda seconds: 1 / seconds, noise=0, is_a_rate=True)


class Reading(NamedTuple):
    value: float | None
    model: str = ""  # of several that one check put under load
    at_once: int = 0
    client_bound: bool = False  # so the server itself was at least this good


@dataclass(frozen=True)
class Measure:
    """A measure's values are times or sizes, so that more is worse. It is read from each source that it names."""

    aspect: str
    unit: Unit
    part: str = ""
    own_limit: str | None = None  # a key that goes before ASPECT_percent
    load: Load | None = None
    in_a_round: Callable[[Round], float | None] = lambda _: None  # of that load
    in_a_model: Callable[[Memory], float | None] | None = None
    in_a_check: Callable[[Measurements], Iterable[Reading]] = lambda _: ()

    @property
    def limit_keys(self) -> list[str]:
        return [*filter(None, [self.own_limit]), f"{self.aspect}_percent"]

    def highest_ratio(self, limits: Mapping[str, float], default_percent: float | None) -> float | None:
        key = next((key for key in self.limit_keys if key in limits), "")
        if (percent := limits.get(key, default_percent)) is None:
            return None
        return 100 / max(100 - percent, 1e-9) if key in _LIMITS_ON_A_FALL else 1 + percent / 100


def _time_of_a_request(turn: Round) -> float | None:
    return _mean_seconds(turn.microseconds)


def _time_of_a_first_response(turn: Round) -> float | None:
    return _mean_seconds(turn.first_responses)


def _time_of_tensors(turn: Round) -> float | None:
    """At a fixed concurrency, the mean time is the inverse of throughput. It is steadier than a turn's length."""
    if turn.tokens:
        return None
    if turn.turned_away:  # the few that are served then wait for nobody, so only their number tells
        return turn.seconds * turn.at_once / max(len(turn.microseconds), 1)
    return _mean_seconds(turn.microseconds)


def _time_of_a_token(turn: Round) -> float | None:
    return sum(turn.microseconds) / 1e6 / turn.tokens if turn.tokens else None


def _mean_seconds(microseconds: Sequence[int]) -> float | None:
    return sum(microseconds) / 1e6 / len(microseconds) if microseconds else None


def _of_each_step(value: Callable[[LoadStep], float | None]) -> Callable[[Measurements], Iterator[Reading]]:
    def readings(measured: Measurements) -> Iterator[Reading]:
        for model, steps in (measured.load_by_model or {"": measured.load}).items():
            for step in (step for step in steps if step.bad_replies <= step.replies / 2):  # errors come quickly
                yield Reading(value(step), model, step.concurrency, step.client_bound)

    return readings


def _inverse(rate: float | None) -> float | None:
    return 1 / rate if rate else None


def _placed_bytes(measured: Measurements) -> list[Reading]:
    return [Reading(sum(size for owner in measured.placements for size in owner.net_bytes.values()))]


def _requests_under_load(measured: Measurements) -> list[Reading]:
    return [Reading(_inverse(measured.model.requests_per_second))] if measured.model else []


LATENCY = Measure(
    "latency",
    MILLISECONDS,
    load="alone",
    in_a_round=_time_of_a_request,
    in_a_check=_of_each_step(lambda step: step.latency_seconds),
)
WHILE_COLD = Measure("latency", MILLISECONDS, "before its load", load="cold", in_a_round=_time_of_a_request)
ONE_SAMPLE = Measure("latency", MILLISECONDS, load="one_sample", in_a_round=_time_of_a_request)
THROUGHPUT = Measure(
    "throughput", _rate_of("requests"), load="saturated", in_a_round=_time_of_tensors, in_a_check=_requests_under_load
)
TOKENS = Measure(
    "throughput",
    _rate_of("tokens"),
    part="tokens",
    own_limit="tokens_per_second_percent",
    load="saturated",
    in_a_round=_time_of_a_token,
    in_a_check=_of_each_step(lambda step: _inverse(step.tokens_per_second)),
)
STALLS = Measure("stalls", MILLISECONDS, load="saturated")
FIRST_ALONE = Measure("first_response", MILLISECONDS, "alone", load="alone", in_a_round=_time_of_a_first_response)
FIRST_UNDER_LOAD = Measure(
    "first_response", MILLISECONDS, "under load", load="saturated", in_a_round=_time_of_a_first_response
)
START = Measure(
    "start", SECONDS, own_limit="load_time_percent", in_a_check=lambda measured: [Reading(measured.start_seconds)]
)
HOST_MEMORY = Measure("memory", MEBIBYTES, part="host", in_a_model=lambda memory: memory.host_bytes)
GPU_MEMORY = Measure(
    "memory",
    MEBIBYTES,
    part="GPU",
    own_limit="gpu_memory_percent",
    in_a_model=lambda memory: memory.gpu_bytes,
    in_a_check=_placed_bytes,
)
LEAK = Measure("leak", KIBIBYTES_A_REQUEST)

IN_TURNS = (LATENCY, THROUGHPUT, TOKENS, FIRST_ALONE, FIRST_UNDER_LOAD)  # these are judged by their pairs of turns
MEASURES = (*IN_TURNS, STALLS, START, HOST_MEMORY, GPU_MEMORY, LEAK)

ASPECTS = list(dict.fromkeys([ANSWERS, *OF_THE_CLIENT_VIEW, *(measure.aspect for measure in MEASURES)]))
LIMIT_KEYS = sorted({key for measure in MEASURES for key in measure.limit_keys})
