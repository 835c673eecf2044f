"""Prints what `prove` found."""

from collections.abc import Sequence

import click

from tritoncheck.proving.aspects import AspectProof
from tritoncheck.proving.claims import provable
from tritoncheck.proving.proof import Proof
from tritoncheck.proving.range_ends import KnownRange
from tritoncheck.proving.stored import file_of
from tritoncheck.targets.releases import NEWEST


def show_proof(proof: Proof, known: KnownRange, width: int) -> None:
    sides = [
        f"{colour}: {', '.join(dict.fromkeys(places))}"
        for colour, red in (("red", True), ("green", False))
        if (places := [seen.where for seen in proof.sightings if seen.holds and seen.claim.red == red])
    ]
    problems = proof.problems()
    held = "on record" if proof.from_the_record else "one-sided" if proof.one_sided else "proved"
    word = click.style("NOT PROVED", fg="red") if problems else f"{held:<10}"
    simulated = " (simulated)" if any(seen.result.simulated for seen in proof.sightings) else ""
    click.echo(f"{proof.case.name:<{width}}  {word}  {'; '.join(sides)}{simulated}".rstrip())
    remarks = proof.stored.lines
    if proof.stored.outdated:
        remarks.append(f"{file_of(proof.case).name} has sightings by earlier code, which do not count.")
    if not problems and str(known):
        remarks.append(f"range: {known}")
    for line in [*problems, *(click.style(remark, dim=True) for remark in remarks)]:
        click.echo(f"    {line}")


def show_aspect_proof(proof: AspectProof, width: int) -> None:
    word = click.style("NOT PROVED", fg="red") if proof.problems else f"{'proved':<10}"
    seen = "" if proof.problems else f"worse: --fault {proof.fault}; same: {NEWEST}"
    click.echo(f"{proof.aspect:<{width}}  {word}  {seen}".rstrip())
    for problem in proof.problems:
        click.echo(f"    {problem}")


def show_totals(proofs: Sequence[Proof], *, allow_missed_races: bool) -> None:
    cases = [proof.case for proof in proofs]
    if left_out := [f"{c.name}.{check.name}" for c in cases for check in c.checks if check not in provable(c)]:
        click.echo(f"Left out, since they run only on a --model-repository: {', '.join(left_out)}")
    held = [proof for proof in proofs if not proof.problems()]
    on_record = [proof for proof in held if proof.from_the_record]
    broken = [proof for proof in proofs if proof.problems(allow_missed_races=allow_missed_races)]
    for heading, listed in {
        "Not seen red just now, but on record as seen red": on_record,
        "One-sided, since no release was seen to pass": [proof for proof in held if proof.one_sided],
        "Not proved, since the race did not fire": [proof for proof in proofs if proof not in (*held, *broken)],
        "Not proved": broken,
    }.items():
        if listed:
            click.echo(f"{heading}: {', '.join(proof.case.name for proof in listed)}")
    one_sided = sum(proof.one_sided for proof in held)
    by_fault = sum(proof.by_fault and not proof.one_sided for proof in held)
    total = f"{len(held)} of {len(proofs)} proved"
    if on_record:
        total += f" ({len(held) - len(on_record)} just now, {len(on_record)} on record)"
    click.echo(
        f"{total}: {len(held) - one_sided - by_fault} red and green on real releases, "
        f"{by_fault} by injected faults, {one_sided} one-sided."
    )
