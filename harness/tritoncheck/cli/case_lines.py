"""Prints the cases, and the bugs of a release, for `list`."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

import click

from tritoncheck.authoring.catalog import DeclaredCase
from tritoncheck.proving.range_ends import known_range
from tritoncheck.proving.stored import read_stored
from tritoncheck.record.case_traits import IMPACTS
from tritoncheck.support.grouping import grouped
from tritoncheck.support.wording import counted

_IMPACT_WIDTH = max(map(len, IMPACTS))
_LEAST_TITLE_WIDTH = 45


def worst_first(case: DeclaredCase) -> int:
    return (*IMPACTS, None).index(case.declaration.impact)


def show_cases(cases: Sequence[DeclaredCase], races: Sequence[DeclaredCase], *, checks: bool) -> None:
    width = max(len(case.name) for case in cases)
    for topic, own in grouped(cases, lambda case: case.topic).items():
        click.secho(topic, bold=True)
        for case in sorted(own, key=worst_first):
            needs = sorted({check.needs.hardware for check in case.checks} - {""})
            ranges = dict.fromkeys(str(check.affects) for check in case.checks if check.affects.ranges)
            facts = [f"needs {' or '.join(needs)}"] if needs else []
            facts += [f"affects {' or '.join(ranges)}"] if ranges else []
            show_row(f"  {case.name:<{width}}", case, f"Must hold: {case.title}", facts)
            if checks:
                show_details(case, races)
        click.echo()
    impacts = Counter(case.declaration.impact for case in sorted(cases, key=worst_first))
    by_impact = ", ".join(f"{count} {impact or 'with no impact named'}" for impact, count in impacts.items())
    click.echo(f"{counted(len(cases), 'case')}: {by_impact}.")


def show_row(name: str, case: DeclaredCase, title: str, facts: Sequence[str]) -> None:
    """Prints one line. On a terminal it wraps the title in its own column, or below the name if there is no room."""
    head = f"{name}  {case.declaration.impact or '':<{_IMPACT_WIDTH}}  "
    text = f"{title} ({'; '.join(facts)})" if facts else title
    columns = shutil.get_terminal_size().columns
    if not sys.stdout.isatty():
        click.echo(head + text)
    elif columns - len(head) >= _LEAST_TITLE_WIDTH:
        click.echo(textwrap.fill(text, columns, initial_indent=head, subsequent_indent=" " * len(head)))
    else:
        click.echo(head.rstrip())
        click.secho(textwrap.indent(textwrap.fill(text, max(columns - 6, 20)), " " * 6), dim=True)


def show_details(case: DeclaredCase, races: Sequence[DeclaredCase]) -> None:
    stored, declared = read_stored(case), case.declaration

    def labelled(label: str, values: Iterable[str]) -> list[str]:
        return [f"{label}: {value}" for value in values if value]

    for line in [
        *labelled("check", (f"{case.name}.{check.name}" for check in case.checks)),
        *labelled("concerns", [", ".join(declared.concerns)]),
        *labelled("report", declared.reports),
        *labelled("range", [str(known_range(case, stored, races))]),
        *labelled("history", declared.history),
        *stored.lines,
    ]:
        click.echo(f"      {line}")
