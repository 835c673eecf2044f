from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tritoncheck.authoring.catalog import DeclaredCase


@click.command()
@click.option("--checks", is_flag=True, help="Show each check and the upstream reports too.")
@click.option("--faults", is_flag=True, help="List the faults that --fault can inject, and the cases that each proves.")
def command(checks: bool, faults: bool) -> None:
    """List the cases, with what must hold, what they need and which releases have the bug.

    \b
    Example:
      tritoncheck list --checks
    """
    from tritoncheck.authoring import catalog
    from tritoncheck.settings.file import load_settings

    cases = catalog.load(catalog.case_files(load_settings(Path.cwd())))
    if faults:
        _list_faults(cases)
        return
    width = max(len(case.name) for case in cases)
    for topic in dict.fromkeys(case.topic for case in cases):
        click.secho(topic, bold=True)
        for case in (case for case in cases if case.topic == topic):
            needs = sorted({check.needs.hardware for check in case.checks} - {""})
            facts = [f"needs {' or '.join(needs)}"] if needs else []
            facts += [f"affects {case.declaration.affects}"] if case.declaration.affects.ranges else []
            detail = click.style(f" ({'; '.join(facts)})", dim=True) if facts else ""
            click.echo(f"  {case.name:<{width}}  {case.title}{detail}")
            if checks:
                for line in [*(f"{case.name}.{check.name}" for check in case.checks), *case.declaration.reports]:
                    click.echo(f"  {'':<{width}}    {line}")


def _list_faults(cases: "Sequence[DeclaredCase]") -> None:
    from tritoncheck.fixtures.reference_engine.faults import FAULTS

    width = max(map(len, FAULTS))
    for name, engine in FAULTS.items():
        proved = [case.name for case in cases if case.declaration.proof and name in case.declaration.proof.names]
        click.echo(f"{name:<{width}}  {engine.__doc__} ({', '.join(proved)})")
