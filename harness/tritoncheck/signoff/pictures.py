"""Computes the geometry of the pictures on a sign-off's page, which its template draws as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tritoncheck.differences.difference import Curves, Difference

WIDTH, HEIGHT = 340, 160
LEFT, RIGHT, TOP, BOTTOM = 52, 322, 10, 124  # the plot area
_MOST_STEPS = 4  # between the ticks of an axis

Tick = tuple[float, str]  # its place in the picture, and its label


@dataclass(frozen=True)
class Chart:
    """Production's line and the candidate's, each as the `points` of an SVG polyline."""

    of: Curves
    before: str
    after: str
    ticks_along: list[Tick]
    ticks_up: list[Tick]


@dataclass(frozen=True)
class Interval:
    """A picture of a measure's ratio. Each number is a place from the left."""

    of: Difference
    same: float
    limit: float
    least: float
    ratio: float
    most: float


class _Axis:
    """Holds zero and all the values, between round numbers."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        lowest, highest = min([0, *values]), max([0, *values])
        least_step = (highest - lowest or 1) / _MOST_STEPS
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= least_step)
        first = math.floor(lowest / step)
        self._marks = [number * step for number in range(first, max(math.ceil(highest / step), first + 1) + 1)]
        self._start, self._end = start, end

    def place(self, value: float) -> float:
        share = (value - self._marks[0]) / (self._marks[-1] - self._marks[0])
        return round(self._start + share * (self._end - self._start), 1)

    @property
    def ticks(self) -> list[Tick]:
        return [(self.place(mark), f"{mark:,.6g}") for mark in self._marks]


def chart_of(curves: Curves) -> Chart:
    points = [*curves.before, *curves.after]
    along, up = _Axis([x for x, _ in points], LEFT, RIGHT), _Axis([y for _, y in points], BOTTOM, TOP)

    def polyline(line: Sequence[tuple[float, float]]) -> str:
        drawn = line if line[1:] else [*line, *line]  # a single point would not show
        return " ".join(f"{along.place(x)},{up.place(y)}" for x, y in drawn)

    return Chart(curves, polyline(curves.before), polyline(curves.after), along.ticks, up.ticks)


def interval_of(found: Difference) -> Interval | None:
    if not ((figures := found.figures) and figures.limit and figures.least != figures.most):
        return None
    ratios = [1, figures.limit, figures.least, figures.ratio, figures.most or figures.ratio]
    left, right = min(0.75, *ratios), max(ratios) * 1.15
    return Interval(found, *(round(20 + (ratio - left) / (right - left) * (WIDTH - 40), 1) for ratio in ratios))
