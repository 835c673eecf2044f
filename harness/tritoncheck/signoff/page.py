"""Renders the page for the person who decides."""

from collections.abc import Sequence
from dataclasses import dataclass

from tritoncheck.differences.difference import Curves, Difference, gravest
from tritoncheck.differences.leaks import curves_of
from tritoncheck.differences.measures import LEAK
from tritoncheck.record.schema import Verdict
from tritoncheck.reporting.page import environment
from tritoncheck.signoff import pictures, render
from tritoncheck.signoff.answer import ModelRow, SignOff
from tritoncheck.support.grouping import grouped

MOST_MODELS_DRAWN = 40


@dataclass(frozen=True)
class ModelSection:
    row: ModelRow
    differences: Sequence[Difference]

    @property
    def is_unremarkable(self) -> bool:
        has_passed = all(verdict is Verdict.PASSED for verdict in self.row.checks.values())
        return has_passed and all(each.state in ("same", "not_compared") for each in self.differences)

    @property
    def intervals(self) -> list[pictures.Interval]:
        return list(filter(None, map(pictures.interval_of, self.differences)))

    @property
    def charts(self) -> list[pictures.Chart]:
        """Without a comparison's own load, memory is drawn as the model's checks saw it."""
        curves = [_excerpt(self.differences), *(each.curves for each in self.differences)]
        if self.row.holdings and not any(each.curves for each in self.differences if each.aspect == LEAK.aspect):
            curves.append(curves_of(self.row.holdings_before, self.row.holdings))
        return [pictures.chart_of(each) for each in curves if each]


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
        pictures=pictures,
        gravest=gravest,
        MOST_MODELS_DRAWN=MOST_MODELS_DRAWN,
    )


def _excerpt(differences: Sequence[Difference]) -> Curves | None:
    drawable = [each for each in differences if each.excerpt]
    if not drawable or not (excerpt := (worst := gravest(drawable)).excerpt):
        return None
    before, after = (
        [(float(place), value) for place, value in enumerate(side) if value is not None]
        for side in (excerpt.before, excerpt.after)
    )
    along = "values around the largest difference"
    return Curves(title=f"Output {worst.part}", along=along, unit="", before=before, after=after)
