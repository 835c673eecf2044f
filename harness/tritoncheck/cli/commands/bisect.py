from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from tritoncheck.cli.options import only_given, run_options, trials_folder
from tritoncheck.support.errors import BadInput


@click.command()
@click.argument("name", metavar="[CASE]", required=False)
@run_options("triton", "runtime", "base-image", "gpus", "engine", "model", "model-repository")
@trials_folder
def command(name: str | None, report_dir: Path | None, **options: Any) -> None:
    """Find the release that fixed a case's bug, or that brought it in.

    Looks through the embedded releases, or through those given with --triton, oldest first. CASE may also be one
    check, as CASE.CHECK. With --model-repository and no CASE, it finds the release in which a model stopped answering
    as it does on the oldest that serves it. Exits 1 if nothing changes in that range.

    \b
    Examples:
      tritoncheck bisect float_parameter
      tritoncheck bisect --model-repository models --triton triton:24.10 --triton triton:24.11 --triton triton:24.12
    """
    from tritoncheck.planning.request import read_settings
    from tritoncheck.proving.searches import CaseSearch, ModelSearch
    from tritoncheck.proving.trials import trials_in
    from tritoncheck.targets.choosing import named_in

    settings = read_settings({"triton": ["all"], **only_given(options)})
    settings.refuse_addresses("bisect starts each release itself. To hold one running server to another, use compare.")
    search = CaseSearch(name, settings) if name else ModelSearch(settings)
    releases = [target.name for target in named_in(settings)]
    if len(releases) < 2:
        raise BadInput("bisect needs at least two releases. Repeat --triton, oldest first.")
    _require_oldest_first(releases)
    is_bad: dict[int, bool] = {}

    def observe(place: int) -> bool | None:
        bad, remark = search.observe(trials, f"{place + 1:02}", releases[place])
        click.echo(f"{releases[place]}: {'stepped over' if bad is None else 'bad' if bad else 'good'}{remark}")
        if bad is not None:
            is_bad[place] = bad
        return bad

    with trials_in(report_dir, "bisect", only_given(options)) as trials:
        click.echo(f"The runs go in {trials.folder}.")
        found = search.find_changes(len(releases), observe)
    if search.is_a_race:
        click.echo("This is a race, so a release that looked good may only have been lucky.")
    for low, high in found:
        if between := releases[low + 1 : high]:
            click.echo(f"The change may be in {', '.join(between)}, which could not run the case.")
        change = "was fixed" if is_bad[low] else "regressed"
        click.echo(f"{search.name} {change} between {releases[low]} and {releases[high]}.")
    if not found:
        state = "bad" if any(is_bad.values()) else "good"
        seen = f"is {state} on all {len(is_bad)} that could run it" if is_bad else "could not run on any"
        click.echo(f"No change: of {len(releases)} releases, {search.name} {seen}.")
        raise SystemExit(1)


def _require_oldest_first(releases: list[str]) -> None:
    """Refuses an order in which a fix would be called a regression, as far as the names tell the versions."""
    from tritoncheck.proving.listed_release import read_release
    from tritoncheck.support.versions import release_of

    versions = {}
    for name in releases:
        with suppress(BadInput):
            versions[name] = release_of(read_release(name).version)
    for earlier, later in pairwise(versions):
        if versions[earlier] > versions[later]:
            raise BadInput(f"{earlier} is newer than {later}. Give bisect the releases oldest first.")
