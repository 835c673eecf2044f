from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tritoncheck.cli.options import only_given, run_options, trials_folder

if TYPE_CHECKING:
    from tritoncheck.authoring.catalog import DeclaredCase
    from tritoncheck.proving.proof import Proof, Sighting


@click.command()
@click.argument("names", metavar="[CASE]...", nargs=-1)
@click.option(
    "--triton",
    metavar="TARGET",
    multiple=True,
    help="also prove on this image, install or embedded release (repeatable)",
)
@click.option("--record", is_flag=True, help="store beside each case what was seen on those targets")
@click.option("--note", metavar="TEXT", default="", help="store this with it, such as how the target was built")
@run_options("runtime", "base-image", "gpus")
@trials_folder
@click.option("--allow-missed-races", is_flag=True, help="name a race that never fired, but do not exit 1 for it")
def command(
    names: tuple[str, ...], record: bool, note: str, report_dir: Path | None, allow_missed_races: bool, **options: Any
) -> None:
    """Show that each case fails where its bug is, and passes where it is not.

    Each check has to show its symptom at both ends of `affects`, or under one of the case's faults, and to pass on
    the neighbouring releases and the newest. On a --triton target, `affects` says whether it has to fail or to pass.
    A bug that no release at hand has is proved by what --record once stored. An aspect of `compare`, such as
    `batches`, has to be worse under a fault. Exits 1 unless every proof holds.

    \b
    Examples:
      tritoncheck prove float_parameter gpu_selection
      tritoncheck prove dead_stub_ready --triton nvcr.io/nvidia/tritonserver:26.06-py3 --record
    """
    from tritoncheck.cli.proof_lines import show_aspect_proof, show_proof, show_totals
    from tritoncheck.proving.aspects import FAULT_OF_ASPECT, prove_aspects
    from tritoncheck.proving.claims import claims_of
    from tritoncheck.proving.gathering import gather
    from tritoncheck.proving.named_targets import examine_targets
    from tritoncheck.proving.proof import Proof
    from tritoncheck.proving.range_ends import known_range
    from tritoncheck.proving.recording import to_store
    from tritoncheck.proving.stored import read_stored, store
    from tritoncheck.proving.trials import cases_named, settings_for, trials_in
    from tritoncheck.support.background_thread import on_a_thread
    from tritoncheck.support.errors import BadInput
    from tritoncheck.support.versions import release_of
    from tritoncheck.targets.releases import RELEASES

    if record and not options["triton"]:
        raise BadInput("--record stores what is seen on the targets that --triton names. Name one.")
    if note and not record:
        raise BadInput("--note is stored by --record. Give both.")
    settings = settings_for(only_given(options))
    aspects = [aspect for aspect in FAULT_OF_ASPECT if aspect in names or not (names or options["triton"])]
    of_cases = [name for name in names if name not in aspects]
    cases = cases_named(of_cases, settings) if of_cases or not names else []
    stored = {case.name: read_stored(case) for case in cases}
    races = [case for case in cases_named((), settings) if case.declaration.race]
    named = examine_targets(settings) if options["triton"] else []
    claims = [claim for case in cases for claim in claims_of(case, list(RELEASES), races, named)]
    if idle := [target for target in named if all(claim.target != target for claim in claims)]:
        raise BadInput(f"Nothing would run on {idle[0].name}: no check applies to it and has a range of releases.")

    def conclude(case: "DeclaredCase", sightings: "Sequence[Sighting]") -> "Proof":
        proof = Proof(case, sightings, stored[case.name])
        if record and (new := list(to_store(proof, note))):
            store(case, new)
            proof = Proof(case, sightings, read_stored(case))
        show_proof(proof, known_range(case, proof.stored, races), width=max(len(case.name) for case in cases))
        return proof

    releases = ", ".join(sorted({claim.release for claim in claims}, key=release_of))
    with trials_in(report_dir, "prove", only_given(options)) as trials:
        if claims:
            click.echo(f"Proving on Triton {releases}. The runs go in {trials.folder}.")
        meanwhile = on_a_thread(lambda: prove_aspects(aspects, trials) if aspects else [])
        proofs, of_aspects = gather(cases, claims, trials, conclude), meanwhile.result()
    for proof in of_aspects:
        show_aspect_proof(proof, width=max(map(len, [*aspects, *(case.name for case in cases)])))
    if named and (unasked := [p.case.name for p in proofs if not any(seen.claim.target for seen in p.sightings)]):
        click.echo(f"Not run on the named targets, which `affects` or `since` does not speak of: {', '.join(unasked)}")
    if proofs:
        show_totals(proofs, allow_missed_races=allow_missed_races)
    problems = [proof.problems(allow_missed_races=allow_missed_races) for proof in proofs]
    raise SystemExit(1 if any([*problems, *(proof.problems for proof in of_aspects)]) else 0)
