from pathlib import Path
from typing import Any

import click

from tritoncheck.cli.options import only_given, run_options, trials_folder


@click.command()
@click.argument("name", metavar="CASE")
@run_options("triton", "runtime", "base-image", "gpus", "engine", "model")
@trials_folder
def command(name: str, report_dir: Path | None, **options: Any) -> None:
    """Find the release that fixed a case's bug, or that brought it in.

    Looks through the embedded releases, or through those given with --triton, oldest first. CASE may also be one
    check, as CASE.CHECK. Exits 1 if nothing changes in that range.

    \b
    Examples:
      tritoncheck bisect float_parameter
      tritoncheck bisect dead_stub_ready --triton triton:24.10 --triton triton:24.11 --triton triton:24.12
    """
    from tritoncheck.proving.bisection import changes
    from tritoncheck.proving.trials import Shown, cases_named, describe, settings_for, shown_by_all, trials_in
    from tritoncheck.support.errors import BadInput
    from tritoncheck.support.wording import nearest
    from tritoncheck.targets.choosing import named_in

    settings = settings_for({"triton": ["all"], **only_given(options)})
    case_name, _, only = name.partition(".")
    (case,) = cases_named([case_name], settings)
    known = [check.name for check in case.checks if check.needs.repository != "only"]
    if not (checks := [(case.name, check) for check in known if only in ("", check)]):
        raise BadInput(f"{case.name} has no check '{only}'. {nearest(only, known)}")
    releases = [target.name for target in named_in(settings)]
    if len(releases) < 2:
        raise BadInput("bisect needs at least two releases. Repeat --triton, oldest first.")
    has_bug: dict[int, bool] = {}

    def observe(place: int) -> bool | None:
        shown, result = shown_by_all(trials.run(f"{place + 1:02}", checks, triton=releases[place]))
        if shown not in (Shown.SYMPTOM, Shown.PASS):
            click.echo(f"{releases[place]}: stepped over ({describe(result)})")
            return None
        has_bug[place] = shown is Shown.SYMPTOM
        attempts = f" in {result.attempts} attempts" if result.attempts else ""
        simulated = " (simulated)" if result.simulated else ""
        click.echo(f"{releases[place]}: {'bad' if has_bug[place] else 'good'}{attempts}{simulated}")
        return has_bug[place]

    with trials_in(report_dir, "bisect", only_given(options)) as trials:
        click.echo(f"The runs go in {trials.folder}.")
        found = changes(len(releases), observe)
    if case.declaration.race:
        click.echo("This is a race, so a release that looked good may only have been lucky.")
    for low, high in found:
        if between := releases[low + 1 : high]:
            click.echo(f"The change may be in {', '.join(between)}, which could not run the case.")
        click.echo(
            f"{name} {'was fixed' if has_bug[low] else 'regressed'} between {releases[low]} and {releases[high]}."
        )
    if not found:
        state = "bad" if any(has_bug.values()) else "good"
        seen = f"is {state} on all {len(has_bug)} that could run it" if has_bug else "could not run on any"
        click.echo(f"No change: of {len(releases)} releases, {name} {seen}.")
        raise SystemExit(1)
