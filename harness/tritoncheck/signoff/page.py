"""Renders the page for the person who decides, and the one for the engineer, which puts the samples first."""

from pathlib import Path
from typing import Literal

from tritoncheck.differences import attempts
from tritoncheck.differences.difference import Curves
from tritoncheck.differences.leaks import curves_of
from tritoncheck.differences.measures import LEAK
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, SideName
from tritoncheck.reporting.page import environment
from tritoncheck.signoff import model_items, pictures, summary, table
from tritoncheck.signoff.answer import RunSummary, SignOff
from tritoncheck.signoff.items import MORE, MOST_REASONS
from tritoncheck.signoff.render import PASTE
from tritoncheck.signoff.sections import AFTER_THE_TABLE, MODELS, REASONS, evidence_beside_the_samples, sections
from tritoncheck.signoff.table import TableRow
from tritoncheck.signoff.trail import Link, Links, command_to_send, from_here

MOST_MODELS_DRAWN = 40

Kind = Literal["public", "private", "only"]  # with made-up samples nothing is private, so one page has it all


def signoff_html(answer: SignOff, folder: Path = Path(), kind: Kind = "only", name: str = "") -> str:
    """`folder` is the page's own, and `name` is the file's name, which both pages have."""
    groups, links = table.alike_in(table.rows_of_models(answer)), Links(folder, is_private=kind == "private")
    rows = [row for group in groups for row in group]
    titled = dict(sections(answer))
    titled.pop(MODELS, None)  # which the table replaces
    reasons, changes = (
        [(title, titled.pop(title)) for title in titles if title in titled] for titles in (REASONS, AFTER_THE_TABLE)
    )
    template = environment().get_template("signoff.html")
    return template.render(
        answer=answer,
        kind=kind,
        name=name,
        summary=summary,
        model_items=model_items,
        evidence_beside_the_samples=evidence_beside_the_samples,
        pictures=pictures,
        reasons=reasons,
        changes=changes,
        others=titled.items(),
        groups=groups,
        aspects=table.aspects_in(rows),
        servers=table.rows_of_servers(answer),
        anchors={of: number for number, row in enumerate(rows, start=1) for of in row.subjects},
        memory_in_its_checks=_memory_in_its_checks,
        links=links,
        links_of_the_sides=_links_of_the_sides(answer, links),
        command_to_send=command_to_send,
        from_here=from_here,
        MORE=MORE,
        MOST_REASONS=MOST_REASONS,
        PASTE=PASTE,
        CASE_OF_ASPECT=attempts.CASES,
        MOST_MODELS_DRAWN=MOST_MODELS_DRAWN,
    )


def _memory_in_its_checks(row: TableRow) -> Curves | None:
    """Without a comparison's own load, memory is drawn as the model's checks saw it."""
    has_its_own = any(each.curves for each in row.differences if each.aspect == LEAK.aspect)
    if row.model and row.model.holdings and not has_its_own:
        return curves_of(row.model.holdings_before, row.model.holdings)
    return None


def _links_of_the_sides(answer: SignOff, links: Links) -> dict[SideName, list[Link]]:
    runs: dict[SideName, list[RunSummary]] = {
        PRODUCTION: answer.baseline.records if answer.baseline else [],
        CANDIDATE: answer.records,
    }
    found = {side: [link for run in runs[side] for link in links.to_a_run(side, run.folder)] for side in runs}
    return {side: list(dict.fromkeys(own)) for side, own in found.items() if own}
