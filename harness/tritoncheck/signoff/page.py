"""Renders the page for the person who decides, and computes the geometry of its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

from tritoncheck.differences.difference import Difference, gravest
from tritoncheck.judges.leaks import RESOURCES, Resource
from tritoncheck.record.holdings import Holdings
from tritoncheck.record.schema import Verdict
from tritoncheck.reporting.page import environment
from tritoncheck.signoff import render
from tritoncheck.signoff.answer import ModelRow, SignOff
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted

WIDTH, HEIGHT, MARGIN = 340, 110, 6
MOST_MODELS_DRAWN = 40

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Lines:
    """A picture of production's line and the candidate's. Each is the `points` of an SVG polyline."""

    title: str
    before: str
    after: str
    lowest: str
    highest: str
    along: str  # what the horizontal axis counts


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
class ModelSection:
    row: ModelRow
    differences: Sequence[Difference]

    @property
    def is_unremarkable(self) -> bool:
        has_passed = all(verdict is Verdict.PASSED for verdict in self.row.checks.values())
        return has_passed and all(each.state in ("same", "not_compared") for each in self.differences)


def signoff_html(answer: SignOff) -> str:
    found = grouped([*answer.differences, *answer.not_compared], lambda each: each.of)
    models = [ModelSection(row, found.get(row.of, [])) for row in answer.models]
    models.sort(key=lambda model: model.is_unremarkable)
    sections = [section for section in render.sections(answer) if section[0] != render.MODELS]
    template = environment().get_template("signoff.html")
    return template.render(
        answer=answer,
        render=render,
        reasons=[section for section in sections if section[0] in render.REASONS],
        others=[section for section in sections if section[0] not in render.REASONS],
        aspects=list(dict.fromkeys(each.aspect for model in models for each in model.differences)),
        models=models,
        pictures=[
            (_excerpt(m.differences), _intervals(m.differences), _memory(m.row)) for m in models[:MOST_MODELS_DRAWN]
        ],
        gravest=gravest,
        WIDTH=WIDTH,
        HEIGHT=HEIGHT,
    )


def _excerpt(differences: Sequence[Difference]) -> Lines | None:
    drawable = [each for each in differences if each.excerpt]
    if not drawable or not (excerpt := (worst := gravest(drawable)).excerpt):
        return None
    both = [
        [(at, value) for at, value in enumerate(side) if value is not None] for side in (excerpt.before, excerpt.after)
    ]
    values = [value for side in both for _, value in side] or [0]
    along = f"{counted(len(excerpt.before), 'value')}, around the largest difference"
    before, after = _polylines(both, min(values), max(values))
    return Lines(f"Output {worst.part}", before, after, f"{min(values):.3g}", f"{max(values):.3g}", along)


def _memory(row: ModelRow) -> Lines | None:
    """Draws the growth of whichever resource has come nearest to a leak."""
    if not row.holdings:
        return None
    resource = max(RESOURCES, key=lambda each: max(grown for _, grown in _grown(row.holdings, each)) / each.noise)
    both = [_grown(holdings, resource) for holdings in (row.holdings_before, row.holdings)]
    values = [value for side in both for _, value in side]
    lowest, highest = min(values), max(*values, 4 * resource.noise)  # so that noise looks flat
    before, after = _polylines(both, lowest, highest)
    along = f"over {max(requests for side in both for requests, _ in side):,.0f} requests"
    return Lines(f"Growth of {resource.name}", before, after, resource.amount(lowest), resource.amount(highest), along)


def _grown(holdings: Sequence[Holdings], resource: Resource) -> Points:
    amounts = [getattr(reading, resource.field) or 0 for reading in holdings]
    return [(reading.requests, amount - amounts[0]) for reading, amount in zip(holdings, amounts, strict=True)]


def _polylines(lines: Sequence[Points], lowest: float, highest: float) -> list[str]:
    last = max((along for line in lines for along, _ in line), default=0) or 1

    def place(along: float, value: float) -> str:
        up = (value - lowest) / (highest - lowest) if highest > lowest else 0.5
        return f"{MARGIN + along / last * (WIDTH - 2 * MARGIN):.1f},{HEIGHT - MARGIN - up * (HEIGHT - 2 * MARGIN):.1f}"

    # A single point is given twice, or it would not be drawn.
    return [" ".join(place(*point) for point in (line if line[1:] else [*line, *line])) for line in lines]


def _intervals(differences: Sequence[Difference]) -> list[Interval]:
    pictures = []
    for each in differences:
        if (figures := each.figures) and figures.limit and figures.least != figures.most:
            ratios = [1, figures.limit, figures.least, figures.ratio, figures.most or figures.ratio]
            left, right = min(0.75, *ratios), max(ratios) * 1.15
            pictures.append(
                Interval(each, *(round(20 + (r - left) / (right - left) * (WIDTH - 40), 1) for r in ratios))
            )
    return pictures
