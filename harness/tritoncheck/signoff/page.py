"""Renders the page for the person who decides, and computes the geometry of its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass

from tritoncheck.judges.leaks import RESOURCES, Resource
from tritoncheck.judges.paired import highest_ratio
from tritoncheck.record.model_facts import Holdings
from tritoncheck.reporting.page import environment
from tritoncheck.signoff import render
from tritoncheck.signoff.answer import ModelRow, OutputExcerpt, SignOff
from tritoncheck.support.wording import counted

WIDTH, HEIGHT, MARGIN = 340, 110, 6
MOST_MODELS_DRAWN = 40
TONES = {"GO": "passed", "NO-GO": "failed", "INCOMPLETE": "known", "fine": "passed", "blocks": "failed"}
TONES |= {"open": "known", "see_checks": "known", "untested": "not_run"}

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
    """A picture of the ratio of two times. Each field is a place from the left."""

    same: float
    limit: float
    least: float
    ratio: float
    most: float


def signoff_html(answer: SignOff) -> str:
    rows = sorted(answer.models, key=lambda row: all(aspect.state == "fine" for aspect in row.aspects.values()))
    sections = [section for section in render.sections(answer) if section[0] != render.MODELS]
    return (
        environment()
        .get_template("signoff.html")
        .render(
            answer=answer,
            facts=render.facts(answer),
            reasons=[section for section in sections if section[0] in render.REASONS],
            others=[section for section in sections if section[0] not in render.REASONS],
            rows=rows,
            drawn=[
                (row, _excerpt(row.excerpt), _interval(row, answer), _memory(row)) for row in rows[:MOST_MODELS_DRAWN]
            ],
            TONES=TONES,
            WIDTH=WIDTH,
            HEIGHT=HEIGHT,
        )
    )


def _excerpt(excerpt: OutputExcerpt | None) -> Lines | None:
    if not excerpt:
        return None
    both = [
        [(at, value) for at, value in enumerate(side) if value is not None] for side in (excerpt.before, excerpt.after)
    ]
    values = [value for side in both for _, value in side] or [0]
    along = f"{counted(len(excerpt.before), 'value')}, around the largest difference"
    before, after = _polylines(both, min(values), max(values))
    return Lines(f"Output {excerpt.output}", before, after, f"{min(values):.3g}", f"{max(values):.3g}", along)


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


def _interval(row: ModelRow, answer: SignOff) -> Interval | None:
    if not (pairing := row.pairing):
        return None
    limit = highest_ratio(pairing, answer.policy.limits.latency_percent)
    ratios = [1, limit, pairing.least_ratio, pairing.ratio, pairing.most_ratio or pairing.ratio]
    left, right = min(0.75, *ratios), max(ratios) * 1.15
    return Interval(*(round(20 + (ratio - left) / (right - left) * (WIDTH - 40), 1) for ratio in ratios))
