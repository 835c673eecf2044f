"""Gathers what the reader of a sign-off should know, although it does not change the answer."""

from collections.abc import Iterator

from tritoncheck.record.conditions import describe_setup
from tritoncheck.record.outcome import caveats_on_models, retries_in
from tritoncheck.record.schema import Verdict
from tritoncheck.signoff.requirements import Requirements, idle_leave_outs
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.support.wording import first_line


def notes(candidate: TargetResults, baseline: TargetResults | None, required: Requirements) -> Iterator[str]:
    yield from _failures_that_do_not_count(candidate, required)
    if outdated := dict.fromkeys(seen.check.case for seen in candidate.results if seen.outdated):
        yield f"Passes from before these cases were edited do not count: {', '.join(outdated)}."
    retries = dict.fromkeys(
        (seen.key, first_line(error)) for seen in candidate.results for error in seen.result.retries
    )
    yield from (f"{key} needed its server's start to be retried, after: {error}" for key, error in retries)
    yield from idle_leave_outs(required.policy, candidate)
    yield from caveats_on_models([seen.result for seen in candidate.results if seen.repository])
    yield from retries_in([seen.result for seen in baseline.results] if baseline else [])
    yield from _about_the_runs(candidate)
    if baseline and (there := "; ".join(dict.fromkeys(filter(None, map(describe_setup, baseline.runs))))):
        yield f"The baseline's servers ran with {there}."


def _about_the_runs(candidate: TargetResults) -> Iterator[str]:
    for path in candidate.repositories.elsewhere:
        yield f"{path} is not on this machine, so it could not be hashed again to see whether it has changed."
    yield from dict.fromkeys(note for run in candidate.runs for note in run.notes)
    if any(not run.setup for run in candidate.runs):
        yield "A run was stored by tritoncheck 0.1.0, which did not record server.env, flags or mounts."
    if not candidate.target.digest:
        yield "The target has no digest, so nothing ties this answer to one build of it."


def _failures_that_do_not_count(candidate: TargetResults, required: Requirements) -> Iterator[str]:
    """Gives each new failure a note of its own, so that known bugs cannot bury it."""
    new: dict[str, str] = {}
    others: dict[str, dict[str, None]] = {}
    for seen in candidate.results:
        if seen.result.verdict is not Verdict.FAILED or (seen.real and required.cover(seen)):
            continue
        if seen.real and not (seen.predicted and seen.result.symptom):
            new[str(seen.key)] = first_line(seen.result.message)
        else:
            why = "the policy leaves it out" if seen.real else "it ran on stand-ins (simulated)"
            others.setdefault(why, {})[str(seen.key)] = None
    for name, message in new.items():
        yield f"A new failure, which does not count because the policy leaves it out: {name}: {message}"
    for why, names in others.items():
        yield f"Failed, but does not count because {why}: {', '.join(names)}."
