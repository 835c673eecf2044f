"""Computes the geometry of the pictures on a sign-off's page, which its template draws as SVG."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from tritoncheck.differences.difference import Curves, Difference
from tritoncheck.differences.exhibit import Texts
from tritoncheck.judges.string_search import common_prefix

WIDTH, HEIGHT = 340, 160
LEFT, RIGHT, TOP, BOTTOM = 52, 322, 10, 124  # the plot area
ZERO = (TOP + BOTTOM) // 2  # among error bars
_WORDS = re.compile(r"[\w.-]+|.", re.DOTALL)
_MOST_STEPS = 4  # between the ticks of an axis

Tick = tuple[float, str]  # its place in the picture, and its label
Piece = tuple[str, bool]  # of a text, and whether the other text lacks it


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


@dataclass(frozen=True)
class ErrorBars:
    """The candidate's values minus production's, as SVG paths of upright lines."""

    largest: float
    width: float  # of a bar
    finite: str
    not_finite: str  # which have the whole height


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


def error_bars(errors: Sequence[float | None]) -> ErrorBars:
    largest, slot = max(abs(error or 0) for error in errors), (RIGHT - LEFT) / len(errors)
    finite, not_finite = [], []
    for number, error in enumerate(errors):
        x = round(LEFT + slot * (number + 0.5), 1)
        if error is None:
            not_finite.append(f"M{x} {TOP}V{BOTTOM}")
        elif error:
            height = max(abs(error) / largest * (ZERO - TOP), 1)  # so that none vanishes
            finite.append(f"M{x} {ZERO}v{-math.copysign(height, error):.0f}")
    return ErrorBars(largest, round(min(slot * 0.8, 12), 1), "".join(finite), "".join(not_finite))


def marked(texts: Texts) -> tuple[list[Piece], list[Piece]]:
    """Splits both texts into the pieces that they share, and those that they do not."""
    before, after = texts.before, texts.after
    if texts.marks == "none":
        return [(before, False)], [(after, False)]
    if texts.marks == "rest":
        fork = common_prefix(before, after)
        return [(before[:fork], False), (before[fork:], True)], [(after[:fork], False), (after[fork:], True)]
    one, other = (_WORDS.findall(text) for text in (before, after))
    steps = SequenceMatcher(None, one, other).get_opcodes()
    return (
        [("".join(one[start:end]), how != "equal") for how, start, end, _, _ in steps if end > start],
        [("".join(other[start:end]), how != "equal") for how, _, _, start, end in steps if end > start],
    )
