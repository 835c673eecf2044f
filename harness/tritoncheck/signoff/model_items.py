"""Says how each model fared, and what of it was not compared."""

from tritoncheck.record.schema import Verdict
from tritoncheck.signoff.answer import ModelRow, SignOff
from tritoncheck.signoff.items import MOST_NAMED, Item, first_few, named
from tritoncheck.signoff.table import TableRow, rows_of_models, rows_of_servers
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import some_of

_MOST_MODELS_IN_FULL = 3


def model_items(answer: SignOff) -> list[Item]:
    """Gives the figures of a few models. Of many, those that fared alike share a line."""
    rows, servers = rows_of_models(answer), list(map(_in_full, rows_of_servers(answer)))
    if not rows[_MOST_MODELS_IN_FULL:]:
        return [*map(_in_full, rows), *servers]
    items = []
    for summary, alike in grouped(rows, summary_of).items():
        names = named(list(dict.fromkeys(row.of.name for row in alike)))
        items.append(Item(f"{names}: {summary}.", folded=list(map(_in_full, alike))))
    return [*items, *servers]


def _in_full(row: TableRow) -> Item:
    lines: list[str | None] = []
    for each in (each for each in row.differences if each.state != "not_compared"):
        told = "waived" if each.waived else f"{each.state}, as above"
        lines.append(f"{each.title}: {each.text if each.state == 'same' else told}")
    return Item(str(row.of), [*lines, f"checks: {checks_of(row.model)}" if row.model else None])


def summary_of(row: TableRow) -> str:
    parts = []
    cells = filter(None, map(row.cell, grouped(row.gravest_first, lambda each: each.aspect)))
    by_state = grouped(cells, lambda each: "waived" if each.waived else each.state)
    by_state.pop("not_compared", None)
    is_any_the_same = by_state.pop("same", None)
    for state, alike in by_state.items():
        parts.append(f"{state} in {', '.join(each.aspect for each in alike)}")
    if is_any_the_same:
        parts.append("otherwise the same" if parts else "the same in all that was compared")
    not_passed = {verdict: cases for verdict, cases in row.checks_by_verdict.items() if verdict is not Verdict.PASSED}
    parts += [f"{verdict}: {', '.join(cases)}" for verdict, cases in not_passed.items()]
    return "; ".join([*parts, *(["every check passed"] if row.checks and not not_passed else [])])


def checks_of(row: ModelRow) -> str:
    by_verdict = grouped(row.checks, row.checks.__getitem__)
    passed = by_verdict.pop(Verdict.PASSED, [])
    others = [f"{verdict}: {', '.join(cases)}" for verdict, cases in by_verdict.items()]
    return "; ".join([f"{len(passed)} passed", *others])


def not_compared_items(answer: SignOff) -> list[Item]:
    """Gives each reason once, with what it kept from being compared."""
    items, everyone = [], {row.of.name for row in answer.models}
    for why, alike in grouped(answer.not_compared, lambda each: each.text).items():
        by_model = grouped(alike, lambda each: each.of.name)
        titles = {name: "; ".join(grouped(own, lambda each: each.title)) for name, own in by_model.items()}
        subjects, whole = [], []
        for title, names in grouped(titles, titles.__getitem__).items():
            are_all = names[MOST_NAMED:] and everyone == set(names)
            subjects.append(f"{title} of {f'all {len(names)} models' if are_all else named(names)}")
            whole.append(subjects[-1] if are_all else f"{title} of {', '.join(names)}")
        shown = some_of(subjects, MOST_NAMED)
        item = Item(f"Since {why}:", [*shown]) if shown[1:] else Item(f"{shown[0]}: {why}.")
        item.folded = list(map(Item, whole)) if whole != shown else []
        items.append(item)
    return first_few(items)
