"""Says what is wrong with one server's attempts, whatever production would do. A refusal never is."""

from collections.abc import Callable
from pathlib import Path

from tritoncheck.judges.attempts import AnsweredAttempts
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.line_to_paste import advice_for
from tritoncheck.own_models.asking import Asking, HarmfulAttempt
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.client_view import GENERATE, HTTP_JSON, Attempts
from tritoncheck.support.failures import CrossTalk, WrongAnswer
from tritoncheck.support.grouping import grouped


def judge_attempts(
    ask: Callable[[Asking], None], probe: Probe, record: Attempts, run_folder: Path
) -> tuple[Findings, bool]:
    """Asks, and stores what was seen however that ends. It also tells whether the server has been harmed."""
    asking = Asking(probe, record)
    try:
        ask(asking)
    except HarmfulAttempt as harm:
        # A healthy model may choke on made-up input, or take very long over it.
        is_excused = harm.attempt.kind == "made_up" or (harm.attempt.kind, harm.attempt.outcome) == (
            "mistake",
            "silent",
        )
        return Findings(notes=[str(harm)]) if is_excused else Findings([harm]), True
    finally:
        record.stored = asking.file.finish(asking.index, run_folder)
    return _unlike_alone(probe, asking.answered()), False


def _unlike_alone(probe: Probe, answered: AnsweredAttempts) -> Findings:
    findings = Findings()
    held = [place for place in range(len(answered.entries)) if _has_to_be_as_alone(answered, place)]
    problems = [problem for place in held if (problem := _problem(probe, answered, place))]
    findings.problems = [alike[0] for alike in grouped(problems, type).values()]
    if set(map(type, problems)) == {WrongAnswer}:
        numbers = [number for place in held for number in answered.entries[place].rows]
        replies = [reply for place in held for reply in answered.rows_of(place)]
        if advice := advice_for(probe.name_in_the_settings, answered.alone, replies, numbers, varies=True):
            findings.problems = [WrongAnswer(f"{problems[0]} {advice}")]
    return findings


def _has_to_be_as_alone(answered: AnsweredAttempts, place: int) -> bool:
    """Many models take only one row a request, or pad the rows. `generate` guesses shapes, and JSON spoils bytes."""
    attempt = answered.entries[place]
    if attempt.outcome != "served" or not attempt.rows or attempt.name == GENERATE:
        return False
    has_strings = any(array.dtype == object for arrays in answered.outputs[place].values() for array in arrays)
    return answered.lines_up(place) and not (attempt.name == HTTP_JSON and has_strings)


def _problem(probe: Probe, answered: AnsweredAttempts, place: int) -> AssertionError | None:
    attempt, agreements = answered.entries[place], answered.unlike_alone(place)
    if not agreements:
        return None
    output, agreement = min(agreements.items())
    origins = [entry.origin for entry in answered.entries]
    for number, reply in zip(attempt.rows, answered.rows_of(place), strict=True):
        if answered.alone.matches(number, reply):
            continue
        if (other := answered.alone.mistaken_for(number, reply, set(attempt.rows))) is not None:
            return CrossTalk(f"{probe}: in {attempt.name}, {origins[number]} got the answer to {origins[other]}.")
    where = f"in {attempt.name}, {output} of {origins[agreement.sample]}"
    return WrongAnswer(f"{probe}: {where} is not as it was alone: it {agreement.problem}.")
