"""Gathers what the reader of a sign-off should know, although it does not change the answer."""

from collections.abc import Iterator

from tritoncheck.record.conditions import describe_setup
from tritoncheck.record.outcome import caveats_on_models
from tritoncheck.record.schema import RUNNING_SERVER, Verdict
from tritoncheck.signoff.requirements import Requirements, idle_leave_outs
from tritoncheck.signoff.target_results import TargetResults
from tritoncheck.support.wording import first_line


def notes(candidate: TargetResults, baseline: TargetResults | None, required: Requirements) -> Iterator[str]:
    yield from _failures_that_do_not_count(candidate, required)
    outdated = [seen.check.case for found in candidate.observations.values() for seen in found if seen.outdated]
    if outdated:
        yield f"Passes from before these cases were edited do not count: {', '.join(dict.fromkeys(outdated))}."
    for key, found in candidate.observations.items():
        for error in dict.fromkeys(first_line(error) for seen in found for error in seen.result.retries):
            yield f"{key} needed its server's start to be retried, after: {error}"
    for path, digest in candidate.repositories.digests.items():
        if not digest and path != RUNNING_SERVER:
            yield f"{path} is not on this machine, so it could not be hashed again to see whether it has changed."
    yield from idle_leave_outs(required.policy, candidate)
    of_models = [seen for key, found in candidate.observations.items() if key.repository for seen in found]
    yield from caveats_on_models([seen.result for seen in of_models])
    yield from dict.fromkeys(note for run in candidate.runs for note in run.notes)
    if any(not run.setup for run in candidate.runs):
        yield "A run was stored by tritoncheck 0.1.0, which did not record server.env, flags or mounts."
    if baseline and (there := "; ".join(dict.fromkeys(filter(None, map(describe_setup, baseline.runs))))):
        yield f"The baseline's servers ran with {there}."
    if not candidate.target.digest:
        yield "The target has no digest, so nothing ties this answer to one build of it."


def _failures_that_do_not_count(candidate: TargetResults, required: Requirements) -> Iterator[str]:
    """Gives each new failure a note of its own, so that known bugs cannot bury it."""
    new: dict[str, str] = {}
    others: dict[str, dict[str, None]] = {}
    for key, found in candidate.observations.items():
        for seen in found:
            if seen.result.verdict is not Verdict.FAILED or (seen.real and required.cover(seen)):
                continue
            if seen.real and not (seen.predicted and seen.result.symptom):
                new[str(key)] = first_line(seen.result.message)
            else:
                why = "the policy leaves it out" if seen.real else "it ran on stand-ins (simulated)"
                others.setdefault(why, {})[str(key)] = None
    for name, message in new.items():
        yield f"A new failure, which does not count because the policy leaves it out: {name}: {message}"
    for why, names in others.items():
        yield f"Failed, but does not count because {why}: {', '.join(names)}."
