from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tritoncheck.cli.options import only_given, run_options, trials_folder

if TYPE_CHECKING:
    from tritoncheck.proving.proof import Proof


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1)
@run_options("runtime", "base-image", "gpus")
@trials_folder
@click.option("--allow-missed-races", is_flag=True, help="name a race that never fired, but do not exit 1 for it")
def command(names: tuple[str, ...], report_dir: Path | None, allow_missed_races: bool, **options: Any) -> None:
    """Show that each case fails where its bug is, and passes where it is not.

    Each check has to show its symptom at both ends of `affects`, or under one of the case's faults, and to pass on
    the neighbouring releases and the newest. Exits 1 unless every proof holds.

    \b
    Example:
      tritoncheck prove float_parameter gpu_selection
    """
    from tritoncheck.proving.claims import claims_of, provable
    from tritoncheck.proving.gathering import gather
    from tritoncheck.proving.trials import cases_named, settings_for, trials_in
    from tritoncheck.targets.releases import RELEASES

    settings = settings_for(only_given(options))
    cases = cases_named(names, settings)
    races = [case for case in cases_named((), settings) if case.declaration.race]
    claims = [claim for case in cases for claim in claims_of(case, list(RELEASES), races)]
    releases = [release for release in RELEASES if any(claim.release == release for claim in claims)]
    with trials_in(report_dir, "prove", only_given(options)) as trials:
        click.echo(f"Proving on Triton {', '.join(releases)}. The runs go in {trials.folder}.")
        show = partial(_show, width=max(len(case.name) for case in cases))
        proofs = gather(cases, claims, trials, show)

    if left_out := [f"{c.name}.{check.name}" for c in cases for check in c.checks if check not in provable(c)]:
        click.echo(f"Left out, since they run only on a --model-repository: {', '.join(left_out)}")
    held = [proof for proof in proofs if not proof.problems()]
    broken = [proof for proof in proofs if proof.problems(allow_missed_races=allow_missed_races)]
    for heading, listed in {
        "One-sided, since no embedded release is known to pass": [proof for proof in held if proof.one_sided],
        "Not proved, since the race did not fire": [proof for proof in proofs if proof not in (*held, *broken)],
        "Not proved": broken,
    }.items():
        if listed:
            click.echo(f"{heading}: {', '.join(proof.case.name for proof in listed)}")
    one_sided, by_fault = sum(proof.one_sided for proof in held), sum(proof.by_fault for proof in held)
    click.echo(
        f"{len(held)} of {len(proofs)} proved: {len(held) - one_sided - by_fault} red and green on real releases, "
        f"{by_fault} by injected faults, {one_sided} one-sided."
    )
    raise SystemExit(1 if broken else 0)


def _show(proof: "Proof", width: int) -> None:
    sides = [
        f"{colour}: {', '.join(dict.fromkeys(places))}"
        for colour, red in (("red", True), ("green", False))
        if (places := [seen.where for seen in proof.sightings if seen.holds and seen.claim.red == red])
    ]
    word, colour = ("NOT PROVED", "red") if proof.problems() else ("one-sided" if proof.one_sided else "proved", None)
    simulated = " (simulated)" if any(seen.result.simulated for seen in proof.sightings) else ""
    click.echo(f"{proof.case.name:<{width}}  {click.style(f'{word:<10}', fg=colour)}  {'; '.join(sides)}{simulated}")
    for problem in proof.problems():
        click.echo(f"    {problem}")
