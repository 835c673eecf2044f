"""Sends a model more requests at once than it can batch, and holds each reply to the one that it got alone."""

import re
import time
from itertools import cycle, islice
from statistics import median
from typing import Any

from tritoncheck.judges.findings import Findings
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.solo_replies import MOST_FOR_ADVICE, SoloReplies
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.record.schema import LoadStep
from tritoncheck.support.errors import NotRun
from tritoncheck.support.failures import WrongAnswer
from tritoncheck.support.grouping import grouped
from tritoncheck.traffic.exchange import seconds_lost_in

FEWEST_AT_ONCE, MOST_AT_ONCE = 8, 256
_WAVES_IN_A_TURN, _MOST_TURNS, _SECONDS = 2, 8, 1  # it stops early once the time is up
_SECONDS_FOR_ADVICE = 10
SHED = re.compile(r"Exceeds maximum queue size|Request timeout expired")  # as the model's queue policy asks


def judge_under_load(probe: Probe, facts: ModelFacts, steps: list[LoadStep]) -> Findings:
    if (at_once := _senders(probe)) > probe.permissions.most_at_once:
        raise NotRun(f"{probe}: its load needs a server.max_concurrency of {at_once}")
    solo, findings = SoloReplies(probe), Findings()
    solo.require_steady()
    seconds, wrong, shed = _put_under_load(solo, at_once, facts)
    steps += [_step(1, [solo.seconds] * len(solo.requests), 0), _step(at_once, seconds, len(wrong))]

    for first, *others in grouped(wrong, type).values():
        findings.problems.append(type(first)(f"{first} This was so for {1 + len(others)} of {len(seconds)} replies."))
    if shed:
        remarks = findings.notes if seconds else findings.unknowns
        remarks.append(f"{probe}: its queue policy turned away {shed} requests.")
    if {type(problem) for problem in findings.problems} == {WrongAnswer} and (advice := _advice(solo, at_once)):
        findings.problems = [WrongAnswer(f"{findings.problems[0]} {advice}")]
    if not solo.tells_samples_apart():
        findings.notes.append(f"{probe}: no two samples have different outputs, so mixed-up replies could not show.")
    if probe.config.response_cache.enable:
        findings.notes.append(f"{probe}: its response cache may have answered in its place.")
    return findings


def _put_under_load(
    solo: SoloReplies, at_once: int, facts: ModelFacts
) -> tuple[list[float], list[AssertionError], int]:
    """Returns the time of each request that was not turned away, what was wrong with those, and the others' count."""
    order, started = cycle(solo.in_runs_of_one_shape(at_once)), time.monotonic()
    seconds, problems, shed = [], [], 0
    for _ in range(_MOST_TURNS):
        numbers = list(islice(order, _WAVES_IN_A_TURN * at_once))
        exchanges = solo.send(numbers, at_once)
        started += seconds_lost_in(exchanges)
        for number, exchange in zip(numbers, exchanges, strict=True):
            if SHED.search(exchange.error or ""):
                shed += 1
            else:
                seconds.append(exchange.seconds)
                problems.append(solo.problem_with(number, exchange, f"at {at_once} at once"))
        if time.monotonic() > started + _SECONDS:
            break
    facts.requests_per_second = len(seconds) / (time.monotonic() - started)
    return seconds, list(filter(None, problems)), shed


def _advice(solo: SoloReplies, at_once: int) -> str | None:
    """The line has to hold under a longer load, so it rests on more replies than it took to fail."""
    if not solo.advice():
        return None
    order, deadline = cycle(solo.in_runs_of_one_shape(at_once)), time.monotonic() + _SECONDS_FOR_ADVICE
    for _ in range(0, MOST_FOR_ADVICE, _WAVES_IN_A_TURN * at_once):
        if time.monotonic() > deadline:
            break
        numbers = list(islice(order, _WAVES_IN_A_TURN * at_once))
        for number, exchange in zip(numbers, solo.send(numbers, at_once), strict=True):
            if not exchange.error:
                solo.differences(number, exchange)  # which keeps the reply
    return solo.advice()


def saturating_concurrency(probe: Probe) -> int:
    """Returns twice what the model, or its busiest step, can work on at once. More would only wait."""
    configs = (probe.config, *probe.steps.values())
    at_work = [_instances(each) * (each.max_batch_size if forms_batches(each) else 1) for each in configs]
    return min(2 * max(*at_work, (probe.served.text and probe.served.text.batch_size) or 1), MOST_AT_ONCE)


def forms_batches(config: Any) -> bool:
    has_a_batcher = config.HasField("dynamic_batching") or config.HasField("sequence_batching")
    return bool(has_a_batcher and config.max_batch_size > 1)


def _senders(probe: Probe) -> int:
    return min(max(2 * max(probe.config.max_batch_size, 1) * _instances(probe.config), FEWEST_AT_ONCE), MOST_AT_ONCE)


def _instances(config: Any) -> int:
    return sum(group.count * max(len(group.gpus), 1) for group in config.instance_group) or 1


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
