"""Judges whether what a server holds levels off as requests go on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Literal

from tritoncheck.record.holdings import Holdings

SUSTAINED_REQUESTS = 2000  # growth is no leak before so many, unless it runs away
_LEAK_BYTES, _NOISE_BYTES, _RUNAWAY_BYTES = 4 << 10, 1 << 20, 1 << 30


@dataclass(frozen=True)
class Resource:
    field: str  # of `Holdings`
    name: str
    leak: float = _LEAK_BYTES  # steady growth of this much a request is a leak
    noise: float = _NOISE_BYTES  # growth of this much in all is none
    runaway: float = _RUNAWAY_BYTES  # past this much, going on would only exhaust the machine

    @property
    def is_memory(self) -> bool:
        return self.field.endswith("_bytes")

    def amount(self, count: float) -> str:
        if not self.is_memory:
            return f"{count:.2g}"
        return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:,.0f} KiB"


HOST_MEMORY = Resource("host_bytes", "host memory")
RESOURCES = (
    HOST_MEMORY,
    Resource("shared_bytes", "shared memory"),
    Resource("gpu_bytes", "GPU memory"),
    Resource("descriptors", "the number of open files", leak=0.01, noise=8, runaway=800),
    Resource("threads", "the number of threads", leak=0.01, noise=8, runaway=800),
)

# "slow" grows by less than a leak does. "stepped" has grown by more, but in a jump or no longer, as a cache does.
GrowthState = Literal["level", "slow", "stepped", "undecided", "leak"]


@dataclass(frozen=True)
class Growth:
    """Is about the later half of the requests. The earlier half is a warm-up."""

    resource: Resource
    state: GrowthState
    rate: float  # a request
    requests: int  # over which the rate was measured
    runs_away: bool

    def __str__(self) -> str:
        return f"{self.resource.name} grows by {self.resource.amount(self.rate)} a request"

    @property
    def resolution(self) -> float:
        """The least rate that would have been taken for a leak."""
        return max(self.resource.leak, self.resource.noise / self.requests)

    @property
    def is_a_sign(self) -> bool:
        return self.state in ("undecided", "leak")


def growth_of(readings: Sequence[Holdings]) -> list[Growth]:
    """Returns how each resource that could be measured has grown. It takes at least two readings."""
    measured = [each for each in RESOURCES if all(getattr(reading, each.field) is not None for reading in readings)]
    return [_growth(each, [(r.requests, getattr(r, each.field)) for r in readings]) for each in measured]


def calls_for_more(growths: Sequence[Growth]) -> bool:
    """Tells whether more requests could change the verdict. Even steady growth may be a cache that has yet to fill."""
    if any(growth.runs_away for growth in growths):
        return False
    return any(growth.state not in ("level", "slow") for growth in growths)


def keeps_rising(readings: Sequence[Holdings]) -> bool:
    """Tells whether host memory has lately risen from most readings to the next, rather than in a rare jump.

    A garbage collection touches the whole heap at once, and that is no sign of a leak.
    """
    lately = [pair for pair in pairwise(readings) if pair[1].requests > readings[-1].requests / 2]
    rates = [(later.host_bytes - earlier.host_bytes) / (later.requests - earlier.requests) for earlier, later in lately]
    return growth_of(readings)[0].is_a_sign and median(rates) > HOST_MEMORY.leak


def _growth(resource: Resource, points: Sequence[tuple[int, int]]) -> Growth:
    (first, held_at_first), (last, held_at_last) = points[0], points[-1]
    marks = [_at(points[:-1], last - (last - first) * eighths / 8) for eighths in (4, 3, 2, 1)] + [points[-1]]
    requests, grown = last - marks[0][0], held_at_last - marks[0][1]
    # Where readings are few, several marks are the same one.
    rises = [now - was > resource.leak / 2 * (end - start) for (start, was), (end, now) in pairwise(sorted(set(marks)))]
    is_steady = all(rises) and len(rises) > 2
    runs_away = is_steady and held_at_last - held_at_first > resource.runaway
    latest_rate = (held_at_last - marks[2][1]) / (last - marks[2][0])
    state: GrowthState
    if grown <= max(resource.noise, resource.leak / 4 * requests):
        state = "level"
    elif grown < resource.leak * requests and latest_rate < resource.leak:
        state = "slow" if latest_rate > resource.leak / 4 else "level"
    elif runs_away or (is_steady and last - first >= SUSTAINED_REQUESTS and grown >= resource.leak * requests):
        state = "leak"
    elif all(rises) or (sum(rises) > 1 and any(rises[-2:])):
        state = "undecided"
    else:
        state = "stepped"
    return Growth(resource, state, grown / requests, requests, runs_away and state == "leak")


def _at(points: Sequence[tuple[int, int]], requests: float) -> tuple[int, int]:
    return next((point for point in reversed(points) if point[0] <= requests), points[0])
