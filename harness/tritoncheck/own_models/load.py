"""Sends a model more requests at once than it can batch, and holds each reply to the one that it got alone."""

import itertools
import re
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, wait
from statistics import median
from typing import Any

import numpy as np

from tritoncheck.client.tensor_calls import Answered
from tritoncheck.client.tensors import Tensor
from tritoncheck.judges.findings import Findings
from tritoncheck.own_models.alone import Alone
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.record.schema import LoadStep
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.errors import NotRun
from tritoncheck.support.failures import CrossTalk, Refused, WrongAnswer
from tritoncheck.support.grouping import grouped
from tritoncheck.support.privacy import private

FEWEST_AT_ONCE, MOST_AT_ONCE = 8, 256
FEWEST_ROUNDS, MOST_ROUNDS, SECONDS = 2, 16, 1  # of each sender; it stops early once the time is up
SHED = re.compile(r"Exceeds maximum queue size|Request timeout expired")  # as the model's queue policy asks


def judge_under_load(probe: Probe, facts: ModelFacts, steps: list[LoadStep]) -> Findings:
    at_once, gateway = _senders(probe), probe.deployment.endpoint.gateway
    if gateway and at_once > gateway.most_at_once:
        raise NotRun(f"{probe}: its load needs a server.max_concurrency of {at_once}")
    alone, findings = Alone(probe), Findings()
    alone.require_steady()
    order = in_runs_of_one_shape(alone, at_once)
    numbers, started = itertools.count(), time.perf_counter()
    seconds = probe.seconds + 2 * at_once * alone.seconds  # a request may wait for all the others
    is_over = threading.Event()

    def send() -> list[tuple[float, AssertionError | None]]:
        """Returns the time of each request that was served, and what was wrong with its reply."""
        served = []
        for done in range(MOST_ROUNDS):
            if is_over.is_set() or (done >= FEWEST_ROUNDS and time.perf_counter() - started > SECONDS):
                break
            number = order[next(numbers) % len(order)]
            answered = probe.calls.ask(alone.requests[number], seconds)
            if not SHED.search(answered.error or ""):
                served.append(
                    (answered.seconds, problem_under_load(probe, alone, number, answered, f"at {at_once} at once"))
                )
        return served

    try:
        senders = [on_a_thread(send) for _ in range(at_once)]
        wait(senders, return_when=FIRST_EXCEPTION)
    finally:
        is_over.set()
    failures = [sender.exception() for sender in senders]  # so that all have ended before any is raised
    if failure := next(filter(None, failures), None):
        raise failure
    served = [reply for sender in senders for reply in sender.result()]
    facts.requests_per_second = len(served) / (time.perf_counter() - started)
    wrong = [problem for _, problem in served if problem]
    steps += [_step(1, [alone.seconds] * len(alone.requests), 0), _step(at_once, [s for s, _ in served], len(wrong))]

    for first, *others in grouped(wrong, type).values():
        findings.problems.append(type(first)(f"{first} This was so for {1 + len(others)} of {len(served)} replies."))
    if shed := next(numbers) - len(served):
        remarks = findings.notes if served else findings.unknowns
        remarks.append(f"{probe}: its queue policy turned away {shed} requests.")
    findings.problems += _in_one_batch(probe, alone)
    if not alone.tells_samples_apart():
        findings.notes.append(f"{probe}: no two samples have different outputs, so mixed-up replies could not show.")
    if probe.config.response_cache.enable:
        findings.notes.append(f"{probe}: its response cache may have answered in its place.")
    return findings


def saturating_concurrency(probe: Probe) -> int:
    """Returns twice what the model, or its busiest step, can work on at once. More would only wait."""
    at_work = []
    for config in (probe.config, *probe.steps.values()):
        forms_batches = config.HasField("dynamic_batching") or config.HasField("sequence_batching")
        at_work.append(_instances(config) * (max(config.max_batch_size, 1) if forms_batches else 1))
    return min(2 * max(*at_work, (probe.served.text and probe.served.text.batch_size) or 1), MOST_AT_ONCE)


def _senders(probe: Probe) -> int:
    return min(max(2 * max(probe.config.max_batch_size, 1) * _instances(probe.config), FEWEST_AT_ONCE), MOST_AT_ONCE)


def _instances(config: Any) -> int:
    return sum(group.count * max(len(group.gpus), 1) for group in config.instance_group) or 1


def _by_shape(alone: Alone) -> list[list[int]]:
    """Returns the numbers of the samples in groups that Triton can batch together, largest first."""
    inputs = [sample.steps[0] for sample in alone.samples]
    groups = grouped(range(len(inputs)), lambda number: tuple((t.name, t.array.shape) for t in inputs[number]))
    return sorted(groups.values(), key=len, reverse=True)


def in_runs_of_one_shape(alone: Alone, length: int) -> list[int]:
    """Orders the samples so that batches fill, since Triton ends a batch at the first request of another shape."""
    runs = (
        itertools.islice(itertools.cycle(group), max(length, len(group)) if group[1:] else 1)
        for group in _by_shape(alone)
    )
    return [number for run in runs for number in run]


def problem_under_load(probe: Probe, alone: Alone, number: int, answered: Answered, when: str) -> AssertionError | None:
    origin = alone.samples[number].origin
    if answered.error:
        return Refused(f"{probe}: {when}, {origin} got the error: {private(answered.error)}")
    if not alone.differences(number, answered):
        return None
    return _mismatch(probe, alone, number, answered.arrays(), when)


def _mismatch(probe: Probe, alone: Alone, number: int, arrays: dict[str, list[object]], when: str) -> AssertionError:
    origin = alone.samples[number].origin
    for other, sample in enumerate(alone.samples):
        if other != number and alone.reference.matches(other, arrays):
            return CrossTalk(f"{probe}: {when}, {origin} got the answer to {sample.origin}.")
    name, problem = min(alone.hold_to(number, arrays).items())
    return WrongAnswer(f"{probe}: {when}, {name} of {origin} is not as it was alone: it {problem}.")


def _in_one_batch(probe: Probe, alone: Alone) -> list[AssertionError]:
    """Sends several samples as the rows of one request, which batches them even without the dynamic batcher."""
    config = probe.config
    if config.max_batch_size < 2 or config.HasField("sequence_batching") or config.model_transaction_policy.decoupled:
        return []
    inputs = [sample.steps[0] for sample in alone.samples]
    single_rows = (group for group in _by_shape(alone) if all(len(tensor.array) == 1 for tensor in inputs[group[0]]))
    numbers = next(single_rows, [])[: config.max_batch_size]
    if len(numbers) < 2:
        return []
    columns = zip(*(inputs[number] for number in numbers), strict=True)
    batch = [Tensor(each[0].name, each[0].datatype, np.concatenate([t.array for t in each])) for each in columns]
    arrays = probe.calls.ask([probe.calls.encode(batch)]).arrays()
    for row, number in enumerate(numbers):
        own: dict[str, list[object]] = {}
        for name, [as_alone] in alone.arrays[number].items():
            # Many models take only one row a request, or pad the rows to the longest. Then there is nothing to hold.
            shape = (len(numbers), *as_alone.shape[1:])
            if name not in arrays or arrays[name][0].shape != shape or as_alone.shape[:1] != (1,):
                return []
            own[name] = [arrays[name][0][row : row + 1]]
        if alone.hold_to(number, own):
            return [_mismatch(probe, alone, number, own, f"as row {row + 1} of {len(numbers)} in one request")]
    return []


def _step(at_once: int, seconds: list[float], bad_replies: int) -> LoadStep:
    return LoadStep(
        concurrency=at_once,
        replies=len(seconds),
        bad_replies=bad_replies,
        peak_in_flight=at_once,
        first_token_seconds=None,
        latency_seconds=median(seconds) if seconds else None,
        worst_latency_seconds=max(seconds, default=None),
        tokens_per_second=0,
    )
