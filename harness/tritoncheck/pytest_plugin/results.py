"""Turns what a check observed into its result in the record."""

from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from tritoncheck.authoring.events import MOST_MESSAGE_CHARACTERS, events_of
from tritoncheck.authoring.observations import Observations
from tritoncheck.deployment.evidence import diagnose_log, excerpt, folder_name
from tritoncheck.judges.verdict import Decision, Expectation, decide
from tritoncheck.planning.plan import Planned
from tritoncheck.record.schema import PRIVATE, Check, Result, TargetRecord, Verdict
from tritoncheck.settings.policy import Waiver, known_impact_of, waiver_in_force
from tritoncheck.support import privacy, redaction
from tritoncheck.support.errors import MissingBackend
from tritoncheck.support.nested import with_each_text

_QUOTING_FIELDS = {"message", "notes", "retries", "diagnosis", "log_excerpt", "measurements"}


def unstarted(planned: Planned, run_id: str, problem: str) -> Result:
    return Result(
        id=planned.id,
        run=run_id,
        case=planned.case.name,
        check=planned.name,
        target=planned.variant.target.name,
        engine=planned.variant.source,
        model=planned.variant.model,
        model_version=planned.variant.model_version,
        frontend=planned.variant.frontend,
        repetition=planned.variant.repetition,
        verdict=Verdict.ERROR,
        simulated=False,
        symptom=False,
        message=problem,
        seconds=0,
        finished=datetime.now(timezone.utc),
    )


def observed(planned: Planned, run_id: str, seen: Observations, folder: Path) -> Result:
    """Returns a result that holds the facts of a check, with no verdict yet."""
    result = unstarted(planned, run_id, "")
    result.simulated = bool(seen.stand_ins)
    result.stand_ins = seen.stand_ins
    result.attempts = seen.attempts
    result.retries = seen.servers.retries
    result.gpus = seen.servers.leased
    result.notes = list(seen.notes)
    result.measurements = seen.measurements
    result.evidence = [str(log.folder.relative_to(folder)) for log in seen.servers.logs]
    result.assertion_held = seen.judged
    result.failed_only_afterwards = seen.failed_only_afterwards
    result.symptom_blocks_passed = seen.blocks_passed
    result.symptom_blocks_failed = list(dict.fromkeys(symptom.block for symptom in seen.symptoms))
    result.after_a_control = any(symptom.after_a_control for symptom in seen.symptoms)
    return result


def judged(
    result: Result, seen: Observations, case_file: Path, check: Check, target: TargetRecord, waivers: list[Waiver]
) -> Result:
    """Adds the verdict and its reasons, and clears the result of secrets."""
    today = datetime.now(timezone.utc).date()
    waiver = waiver_in_force(waivers, result, target, today, known_impact_of(check, check.affected))
    built_in = check.affected and target.kind == "embedded"
    expected = Expectation(bool(waiver) or built_in, must_show=built_in, known_race=check.affected and check.race)
    decision = decide(list(events_of(seen, case_file)), expected)

    result.verdict, result.symptom = decision.verdict, decision.only_the_symptom
    result.race_missed, result.unexpected_pass = decision.race_missed, decision.unexpected_pass
    result.missing_backend = any(isinstance(error, MissingBackend) for error in seen.raised)
    result.message = _message(decision, check, seen)
    if decision.verdict is Verdict.KNOWN and waiver:
        result.notes.append(f"Waived by {waiver.owner} until {waiver.expires}: {waiver.reason}")
    elif seen.symptoms and not decision.only_the_symptom:
        result.notes.append("The case's symptom showed, but something else went wrong too, which no waiver covers.")
    elif decision.verdict is Verdict.FAILED and check.affected and seen.raised and not seen.symptoms:
        result.notes.append("This release has the case's bug, but this failure is not its symptom.")
    if decision.verdict in (Verdict.FAILED, Verdict.ERROR, Verdict.KNOWN) and seen.servers.logs:
        diagnosed = [(log, diagnose_log(log)) for log in reversed(seen.servers.logs)]
        log, result.diagnosis = next((pair for pair in diagnosed if pair[1].cause), diagnosed[0])
        result.log_excerpt = excerpt(log, result.diagnosis.line_number)
    return _rewritten(result, redaction.clear_everywhere)


def published(result: Result, check: Check, printed: Sequence[tuple[str, str]], folder: Path) -> Result:
    """Returns the result without anything that may quote a sample. The whole of it goes to a file under `private/`."""
    if not privacy.is_withholding():
        return result
    public = _rewritten(result, lambda fields: with_each_text(fields, privacy.public))
    if result.diagnosis:
        from tritoncheck.diagnosis import without_quotes  # which is slow to import

        public.diagnosis = without_quotes(result.diagnosis)
    public.log_excerpt, public.measurements.bad_replies = "", []
    if public != result or printed:
        bad_replies = [reply.model_dump_json(indent=1) for reply in result.measurements.bad_replies]
        parts = [explain(result, check, folder), *bad_replies, result.log_excerpt, *map("\n".join, printed)]
        file = privacy.private_folder(folder / PRIVATE) / f"{folder_name(result.id)}.txt"
        with open(file, "a", encoding="utf-8", errors="replace", opener=privacy.for_the_owner) as details:
            details.write(redaction.clear_message(privacy.revealed("\n\n".join(filter(None, parts)))) + "\n")
        public.notes.append(f"What may quote a sample is in {file.relative_to(folder)}.")
    return public


def _rewritten(result: Result, rewrite: Callable[[Any], Any]) -> Result:
    fields = result.model_dump()
    return Result.model_validate(fields | rewrite({name: fields[name] for name in _QUOTING_FIELDS}))


def explain(result: Result, check: Check, folder: Path) -> str:
    """Returns the text that the terminal shows for a failure or an error."""
    lines = [result.message, ""]
    if result.diagnosis and result.diagnosis.cause:
        from tritoncheck import diagnosis  # which is slow to import

        lines += [diagnosis.describe(result.diagnosis), ""]
    facts = [
        ("Target", " with ".join(filter(None, [result.target, result.model or result.engine]))),
        *(("Simulated", stand_in) for stand_in in result.stand_ins),
        *(("Note", note) for note in result.notes),
        *(("Report", link) for link in check.reports),
        *(("Evidence", str(folder / evidence)) for evidence in result.evidence),
        *([("After", f"{', '.join(result.after)}, on the same server")] if result.after else []),
        ("Rerun", result.rerun_command(check)),
    ]
    return "\n".join([*lines, *(f"{name + ':':<11}{text}" for name, text in facts)])


def _message(decision: Decision, check: Check, seen: Observations) -> str:
    if decision.race_missed:
        return f"this release has the race, but it did not fire in {seen.attempts or 'its'} attempts."
    if decision.unexpected_pass:
        return f"unexpected pass: `affects` says that {check.target} has this bug, but it did not show."
    message = redaction.shorten("\n".join(decision.reasons), MOST_MESSAGE_CHARACTERS) or check.title
    if decision.only_the_symptom and check.affected:
        fix = f"Triton {check.fixed_in} fixes it" if check.fixed_in else "no release is known to fix it"
        message += f"\nThis is a known bug of this release; {fix}."
    return message
