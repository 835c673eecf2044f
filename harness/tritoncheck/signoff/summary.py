"""The headline of a sign-off, and the facts that go with it."""

from collections.abc import Iterator, Mapping

from tritoncheck.differences.difference import (
    ANSWERS,
    GRAVEST_FIRST,
    LOGPROBS,
    REFUSED,
)
from tritoncheck.record.labels import describe_gpus, describe_target
from tritoncheck.signoff.answer import Baseline, SignOff
from tritoncheck.support.wording import counted, some_of


def headline(answer: SignOff) -> str:
    return f"{answer.answer}: {describe_target(answer.target)}{''.join(qualifications(answer))}"


def qualifications(answer: SignOff) -> Iterator[str]:
    """Yields what the answer must not be read without, each with its punctuation."""
    yield from (f", with {text}" for text in answer.settings)
    if "address" in (answer.target.kind, answer.baseline and answer.baseline.target.kind):
        yield ", compared by its answers alone"
    yield from (f"; {engine} was not tested" for engine in answer.untested_engines)
    of_answers = [each for each in (*answer.differences, *answer.not_compared) if each.aspect == ANSWERS]
    compared = {each.of.name for each in of_answers if each.state in ("worse", "changed", "same")}
    if answer.answer == "GO" and (names := [each.of.name for each in of_answers if each.of.name not in compared]):
        yield f"; no output of {', '.join(dict.fromkeys(names))} was compared"
    if names := [each.of.name for each in of_answers if each.part == REFUSED]:
        yield f"; the requests to {', '.join(dict.fromkeys(names))} that production refuses were not compared"
    measured = {each.of.name for each in answer.differences if each.part == LOGPROBS}
    if names := [each.of.name for each in of_answers if each.part == LOGPROBS and each.of.name not in measured]:
        yield f"; subtle damage to {', '.join(dict.fromkeys(names))} cannot be seen without log-probabilities"
    if names := answer.on_the_cpu:
        yield f"; with no GPU here, {', '.join(some_of(names, 3))} ran on the CPU"
    if made_up := {row.of.name for row in answer.models if row.made_up}:
        models = counted(len({row.of.name for row in answer.models}), "model")
        yield f"; {len(made_up)} of {models} had only made-up samples"
    if waived := [each for each in answer.differences if each.waived]:
        yield f"; {counted(len(waived), 'difference')} waived"
    if changes := answer.standing_as("changed"):
        yield f"; {counted(len(changes), 'change')} listed"
    if answer.baseline and not answer.baseline.what_differs:
        yield "; the two sides are the same, so this says nothing about an upgrade"


def facts(answer: SignOff) -> list[str]:
    baseline = answer.baseline
    sides = [f"In place of: {describe_target(baseline.target)}. {what_differs(baseline)}"] if baseline else []
    return [*tallies(answer), *sides, *provenance(answer)]


def tallies(answer: SignOff) -> Iterator[str]:
    counts = {
        "passed": len(answer.passed),
        "waived": len(answer.waived),
        "as in production": len({entry.check for entry in answer.inherited}),
        "not applicable": len(answer.never_had),
        "not tested": sum(map(len, answer.untested_engines.values())),
        "failed": len({failure.check for failure in answer.failures}),
        "open": answer.open,
    }
    yield f"Checks: {_tally(counts) or 'none'}"
    states: dict[str, int] = {state: len(answer.standing_as(state)) for state in GRAVEST_FIRST}
    if differences := _tally({**states, "waived": sum(bool(each.waived) for each in answer.differences)}):
        yield f"Differences: {differences}"


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def what_differs(baseline: Baseline) -> str:
    return f"The sides differ in: {', '.join(baseline.what_differs) or 'nothing'}."


def provenance(answer: SignOff) -> list[str]:
    hardware = dict.fromkeys(f"{describe_gpus(record.gpus)} on {record.host}" for record in answer.records)
    required = "only the repository" if answer.policy.require == [] else "every case"
    by_default = f"no tritoncheck.toml was found, so {required} is required"
    repositories = {record.repository_digest: record.model_repository for record in answer.records}
    return [
        f"Digest: {answer.target.digest or 'none'}",
        *(f"Repository: {path}, {digest}" for digest, path in repositories.items() if digest),
        *dict.fromkeys(f"Model: {record.model}" for record in answer.records if record.model),
        f"From: {counted(len(answer.records), 'run')} with {'; '.join(hardware)}",
        f"Policy: {answer.policy_file or by_default}",
    ]
