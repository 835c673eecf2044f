"""The assertions of a case. Each passes evidence to a pure function in `judges/`, and records the figures."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tritoncheck.authoring import observations
from tritoncheck.authoring.observations import Symptom, parts_of
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.load import LoadRun, judge_load
from tritoncheck.judges.placement import judge_placement
from tritoncheck.judges.placement_evidence import GpuMemory
from tritoncheck.judges.questions import Answer, judge_answers
from tritoncheck.judges.shutdown import Shutdown, judge_ucx
from tritoncheck.support.errors import BadInput, NotRun
from tritoncheck.support.failures import CannotLoad, NoAnswer, NotReady, Refused, Runaway, ServerDied
from tritoncheck.support.privacy import private, revealed

MOST_BAD_REPLIES = 5
# A slip in a case, such as a misspelt name, often ends in one of these.
_ONLY_IF_NAMED = (ServerDied, NoAnswer, NotReady, Refused, Runaway, CannotLoad)


@contextmanager
def symptom(*kinds: type[AssertionError], match: str = "") -> Iterator[None]:
    """Marks a failure in the block as the case's own bug, which is the only failure that can be waived.

    A crash, a hang, a refusal or a missing model counts only if its kind is named. `match` narrows it by its message.
    """
    __tracebackhide__ = True
    if not all(isinstance(kind, type) and issubclass(kind, AssertionError) for kind in kinds):
        raise BadInput("symptom() takes kinds of failure, such as ServerDied or Refused. Give a message as match=.")
    seen, caller = observations.current(), sys._getframe(2)  # past contextlib's own frame
    block = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
    if isinstance(in_flight := sys.exc_info()[1], AssertionError):  # the block is in a `finally` or an `except`
        seen.record(in_flight)
    try:
        yield
    except AssertionError as failure:
        for part in parts_of(failure):
            unnamed = isinstance(part, AssertionError) and not isinstance(part, _ONLY_IF_NAMED)
            expected = isinstance(part, kinds) if kinds else unnamed
            is_the_targets = seen.servers.logs or isinstance(part, CannotLoad)
            if expected and is_the_targets and re.search(match, revealed(str(part))):
                seen.symptoms.append(Symptom(part, block, after_a_control=seen.judged))
                seen.record(failure)  # it stands even if the case goes on to catch it
        raise
    if block not in seen.blocks_passed:
        seen.blocks_passed.append(block)


def expect(what: str, observed: object, wanted: object) -> None:
    """Asserts that two values are equal. The message has one form, so `symptom(match=...)` can name the bug's value."""
    __tracebackhide__ = True
    if observed != wanted:
        raise observations.failed_judgement(AssertionError(f"{what}: wanted {wanted!r}, but got {observed!r}."))
    observations.judgement_held()


def require(holds: object, reason: str) -> None:
    """States a precondition. If it does not hold, the check is `not_run`, since it could show nothing."""
    if callable(holds):
        raise BadInput("require() was given a function, which is always true. Call it.")
    if not holds:
        raise NotRun(private(reason))


def note(text: str) -> None:
    """Adds a remark to the result, whatever its verdict."""
    observations.note(private(text))


def attempts(budget: int, at_a_time: int = 1) -> Iterator[int]:
    """Yields the rounds of a race. The result says how many attempts had been made when the check ended."""
    if not 0 < at_a_time <= budget:
        raise BadInput(f"attempts({budget}, at_a_time={at_a_time}) would make no attempt.")
    for made in range(at_a_time, budget + 1, at_a_time):
        observations.current().attempts = made
        yield made


@dataclass
class FailedStart:
    message: str = ""
    exit_code: int | None = None  # None if the server stayed up without its model
    log: str = ""


@contextmanager
def failed_start(match: str) -> Iterator[FailedStart]:
    """Expects the block's `triton.serve` to fail for the reason in `match`. What it yields is filled in afterwards."""
    failed = FailedStart()
    try:
        yield failed
    except (ServerDied, NotReady) as failure:
        log = observations.current().servers.logs[-1]
        failed.message, failed.exit_code = str(failure), log.exit_code
        failed.log = log.text()
        if not re.search(match, f"{failed.message}\n{failed.log}"):
            raise
        observations.judgement_held()
    else:
        raise AssertionError("wanted the start to fail, but the server became ready.")


def assert_placed(memory: GpuMemory, /, **wanted: int | Sequence[int]) -> None:
    """Asserts where models are. Each keyword names a model, and gives its GPU, or that of each instance or rank."""
    gpus = {name: [where] if isinstance(where, int) else list(where) for name, where in wanted.items()}
    if not memory.gpus:
        raise NotRun("the server has no GPU, so nothing can be placed")
    _require_real(gpus, memory)
    findings, placements = judge_placement(memory, gpus)
    observations.current().measurements.placements += placements
    conclude(findings)


def assert_as_configured(memory: GpuMemory) -> None:
    """Asserts that each model whose config names its GPUs is on them."""
    wanted = {name: model.configured for name, model in memory.models.items() if model.configured}
    if wanted:
        assert_placed(memory, **wanted)
    else:
        observations.note("No model's config puts it on a GPU, so there was no placement to check.")


def assert_right(*answers: Answer) -> None:
    if not answers:
        raise NotRun("there is no answer to judge")
    conclude(judge_answers(answers))


def assert_right_under_load(*runs: LoadRun) -> None:
    if not runs:
        raise NotRun("no model was put under load")
    together, measurements = Findings(), observations.current().measurements
    every_way = [each for run in runs for each in (run, *run.other_ways)]
    for run in every_way:
        findings, bad_replies, steps = judge_load(run)
        if not measurements.load or (findings.problems and not together.problems):
            measurements.load, measurements.bad_replies = steps, bad_replies[:MOST_BAD_REPLIES]
        if len(every_way) > 1:
            measurements.load_by_model[run.model] = steps
        together.add(findings)
    conclude(together)


def assert_no_ucx_leftovers(shutdown: Shutdown) -> None:
    conclude(judge_ucx(shutdown))


def _require_real(wanted: Mapping[str, Sequence[int]], memory: GpuMemory) -> None:
    if not wanted:
        raise BadInput("assert_placed needs at least one model=gpu.")
    for name, gpus in wanted.items():
        if name not in memory.models or not gpus or not set(gpus) <= set(range(len(memory.gpus))):
            raise BadInput(
                f"assert_placed({name}={gpus}): the server has {list(memory.models)} on {len(memory.gpus)} GPUs."
            )


def conclude(findings: Findings) -> None:
    for text in findings.notes:
        observations.note(text)
    for problem in findings.problems:
        observations.failed_judgement(problem)
    findings.raise_unless_right()
    observations.judgement_held()
