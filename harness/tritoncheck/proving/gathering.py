"""Runs every claim, several runs at a time."""

import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tritoncheck.authoring.catalog import DeclaredCase
from tritoncheck.engines.reference import Reference
from tritoncheck.proving.claims import Claim
from tritoncheck.proving.proof import Proof, Sighting
from tritoncheck.proving.reference_repository import write_repository
from tritoncheck.proving.trials import Trials, bare_check
from tritoncheck.support import progress
from tritoncheck.support.grouping import grouped

RACE_TRIES = 3
# A run costs as much to start as several checks, so batches are as large as they can be with no worker left idle.
_BATCHES_PER_WORKER, _SMALLEST_SPLIT = 2, 10


def gather(
    cases: Sequence[DeclaredCase],
    claims: Sequence[Claim],
    trials: Trials,
    conclude: Callable[[DeclaredCase, Sequence[Sighting]], Proof],
) -> list[Proof]:
    """Runs the claims and returns each case's proof, which `conclude` makes as soon as that case's runs are over."""
    sightings: dict[Claim, list[Sighting]] = {}
    proofs: dict[str, Proof] = {}

    def conclude_complete() -> None:
        for case in [case for case in cases if case.name not in proofs]:
            own = [claim for claim in claims if claim.case == case.name]
            if all(claim in sightings for claim in own):
                proofs[case.name] = conclude(case, [seen for claim in own for seen in sightings[claim]])

    conclude_complete()
    # Three runs share each core, since most of a check is waiting.
    workers = 3 * len(os.sched_getaffinity(0))
    batches = _batches(claims, max(_SMALLEST_SPLIT, len(claims) // (_BATCHES_PER_WORKER * workers)))
    pool = ThreadPoolExecutor(workers)
    try:
        with progress.step(f"proving: {len(batches)} runs to make") as step:
            runs = [pool.submit(_examine, batch, trials, number) for number, batch in enumerate(batches, start=1)]
            for ended, run in enumerate(as_completed(runs), start=1):
                sightings |= grouped(run.result(), lambda seen: seen.claim)
                with progress.aside():
                    conclude_complete()
                step.text = f"proving: {ended} of {len(runs)} runs have ended, and {len(proofs)} of {len(cases)} cases"
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [proofs[case.name] for case in cases]


def _batches(claims: Sequence[Claim], largest: int) -> list[list[Claim]]:
    """Splits the claims into batches that each share a run. The slowest come first: races, models, and large ones."""
    batches = []
    by_run = grouped(claims, lambda c: (c.release, c.target, c if c.race else c.fault, c.on_the_reference_model))
    for shared in by_run.values():
        count = -(-len(shared) // largest)
        batches += [shared[start::count] for start in range(count)]
    return sorted(batches, key=lambda batch: (not batch[0].race, not batch[0].on_the_reference_model, -len(batch)))


def _examine(batch: Sequence[Claim], trials: Trials, number: int, tries: int = 1) -> list[Sighting]:
    first = batch[0]
    triton = first.target.name if first.target else first.release
    fault = {"fault": first.fault} if first.fault else {}
    label = "-".join([f"{number:02}", first.release, *fault.values(), *([f"try{tries}"] if first.race else [])])
    claim_of = {(claim.case, claim.check): claim for claim in batch}
    if first.on_the_reference_model:
        with tempfile.TemporaryDirectory() as scratch:
            repository = str(write_repository(Path(scratch), first.fault))
            results = trials.run(label, list(claim_of), triton=triton, model_repository=repository)
    else:
        results = trials.run(label, list(claim_of), triton=triton, engine=Reference.name, **fault)
    sightings = [Sighting(claim_of[result.case, bare_check(result)], result, tries) for result in results]
    if any(seen.missed_race for seen in sightings) and tries < RACE_TRIES:
        return _examine(batch, trials, number, tries + 1)
    return sightings
