"""Computes the geometry of the page's pictures, which the templates draw as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from tritoncheck.record.schema import BadReply, Placement
from tritoncheck.reporting.comparison_history import MeasureTrend
from tritoncheck.reporting.history import NightlyRun, NightlyVerdict, Trend
from tritoncheck.support.wording import capped, size

LEFT, RIGHT, TOP, BOTTOM = 48, 350, 14, 134  # the plot area, in a 360 by 172 picture
_LONGEST_QUOTE = 1200


@dataclass(frozen=True)
class MemoryBar:
    label: str
    percent: float  # of the largest bar
    wanted: bool
    stray: bool  # more than a remainder, on a device that was not asked for


def memory_grid(placements: Sequence[Placement]) -> tuple[list[int], list[tuple[str, list[MemoryBar]]]]:
    """Returns the devices, and for each owner of memory a bar on each device."""
    devices = sorted({device for owner in placements for device in (*owner.wanted, *owner.net_bytes)})
    largest = max([1, *(held for owner in placements for held in owner.net_bytes.values())])

    def bar(owner: Placement, device: int) -> MemoryBar:
        held, wanted = max(0, owner.net_bytes.get(device, 0)), device in owner.wanted
        stray = not wanted and held > 0 and owner.is_astray()
        return MemoryBar(size(held), round(100 * held / largest, 1), wanted, stray)

    return devices, [(owner.owner, [bar(owner, device) for device in devices]) for owner in placements]


class Plot:
    """Lays out a plot with so many places along the bottom, and up the side a scale that holds `values`."""

    def __init__(self, places: int, values: Sequence[float | None]) -> None:
        self.slot = (RIGHT - LEFT) / places
        highest = max([0, *filter(math.isfinite, filter(None, values))]) or 1
        power = 10.0 ** math.floor(math.log10(highest))
        self.top = next((power * factor for factor in (1, 2, 4, 6, 8) if power * factor >= highest), power * 10)

    def x(self, place: int) -> float:
        return round(LEFT + self.slot * (place + 0.5), 1)

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / self.top, 1)

    def points(self, values: Iterable[float | None]) -> list[tuple[float, float]]:
        known = [(place, value) for place, value in enumerate(values) if value is not None and math.isfinite(value)]
        return [(self.x(place), self.y(value)) for place, value in known]


def measure_lines(trend: MeasureTrend, nights: Sequence[NightlyRun]) -> list[list[float | None]]:
    """Returns production's value on each of these nights, and the candidate's."""
    by_place = {place: (before, after) for place, before, after in trend.values}
    pairs = [by_place.get(night.place, (None, None)) for night in nights]
    return [[before for before, _ in pairs], [after for _, after in pairs]]


def marked_reply(reply: BadReply) -> tuple[str, str, str]:
    """Splits a reply into what came before the wrong part, the wrong part, and what followed."""
    start = max(0, reply.start)
    end = max(start, reply.end)
    before, wrong, after = reply.observed[:start], reply.observed[start:end], reply.observed[end:]
    return capped(before, _LONGEST_QUOTE), capped(wrong, _LONGEST_QUOTE), capped(after, _LONGEST_QUOTE)


def stretches(trend: Trend, first: NightlyRun) -> list[list[NightlyVerdict]]:
    """Groups the neighbouring nights that ended alike, from `first` on. The page draws one shape for each group."""
    shown = enumerate(point for point in trend.points if point.night.place >= first.place)
    alike = groupby(shown, lambda pair: (pair[1].night.place - pair[0], pair[1].verdict, pair[1].simulated))
    return [[point for _, point in stretch] for _, stretch in alike]
