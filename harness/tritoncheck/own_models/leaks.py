"""Keeps a model under load for as long as it takes to tell whether the server leaks."""

import time
from collections.abc import Sequence
from itertools import count

from tritoncheck.judges.findings import Findings
from tritoncheck.judges.leaks import HOST_MEMORY, RESOURCES, SUSTAINED_REQUESTS, calls_for_more, growth_of
from tritoncheck.own_models.budgets import ON_A_SIGN, LoadBudget
from tritoncheck.own_models.holdings import Meter, may_hold_gpu_memory
from tritoncheck.own_models.load import forms_batches
from tritoncheck.own_models.model_load import ModelLoad, Plan
from tritoncheck.own_models.turns_apart import plans_apart, turns_apart
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.support.failures import Leak

# Memory that looks level is believed after one of these numbers of requests, once as many seconds have passed too.
Enough = Sequence[tuple[int, float]]
_ENOUGH: Enough = ((1000, 0), (256, 1), (96, 3), (16, 20))
# A framework's pool of GPU memory hides a leak until it is full, so a model on a GPU gets more requests.
_ENOUGH_ON_A_GPU: Enough = ((SUSTAINED_REQUESTS, 0), (16, 20))
_ON_A_SUSPICION = LoadBudget(requests=2 * SUSTAINED_REQUESTS, seconds=20)
_FEWEST_READINGS = 3


def judge_leaks(load: ModelLoad, facts: ModelFacts, soak_seconds: float | None, *, is_a_side: bool) -> Findings:
    """With `is_a_side`, a server that fills its GPU takes its turns for a comparison here, which saves a start."""
    assert load.probe
    probe, deployment = load.probe, load.probe.deployment
    configs, watch = (probe.config, *probe.steps.values()), deployment.require_gpu_watch()
    Meter(deployment)  # which says so if memory cannot be measured
    load.connect()
    if is_a_side and not (any(each.response_cache.enable for each in configs) or watch.has_room_for_as_much_again()):
        facts.rounds = list(turns_apart(load, plans_apart(load)))
    enough = _ENOUGH_ON_A_GPU if may_hold_gpu_memory(deployment, probe.name) else _ENOUGH
    facts.holdings = load.holdings
    _keep_up(load, load.plan("saturated"), enough, soak_seconds)
    # What leaks for each batch is spread thin by full batches, and is worst when requests come one at a time.
    if any(map(forms_batches, configs)) and not (probe.served.text or _has_a_sign(load)):
        alone = load.afresh()
        _keep_up(alone, alone.plan("alone")._replace(load="saturated"), _ENOUGH, None)
        if _has_a_sign(alone):
            load, facts.holdings = alone, alone.holdings
    findings = _findings(str(probe), load, has_a_gpu=bool(watch.gpus))
    if load.problem:
        findings.notes.append(f"{load.problem} It came only once in {load.requests:,} requests.")
    return findings


def _keep_up(load: ModelLoad, plan: Plan, enough: Enough, soak_seconds: float | None) -> None:
    started = time.monotonic()
    for number in count(load.requests // plan.requests + 1):
        if load.problem and (load.wrong_replies or load.errors > 1):
            raise load.problem
        seconds = time.monotonic() - started
        is_enough = any(load.requests >= requests and seconds >= least for requests, least in enough)
        if _is_over(load, seconds, soak_seconds, is_enough=is_enough):
            return
        load.take(plan, number)


def _has_a_sign(load: ModelLoad) -> bool:
    return any(growth.is_a_sign for growth in growth_of(load.holdings))


def _is_over(load: ModelLoad, seconds: float, soak_seconds: float | None, *, is_enough: bool) -> bool:
    if is_enough and soak_seconds and seconds >= soak_seconds:
        load.read()
    if len(load.holdings) < _FEWEST_READINGS or load.holdings[-1].requests < load.requests:
        return False
    growths = growth_of(load.holdings)
    if any(growth.runs_away for growth in growths):
        return True
    if soak_seconds or not is_enough:
        return is_enough and seconds >= (soak_seconds or 0)
    if calls_for_more(growths) or load.errors:
        return not ON_A_SIGN.has_room(load.requests, seconds)
    return not (load.keeps_touching_new_memory and _ON_A_SUSPICION.has_room(load.requests, seconds))


def _findings(model: str, load: ModelLoad, *, has_a_gpu: bool) -> Findings:
    findings, growths, requests = Findings(), growth_of(load.holdings), load.requests
    for growth in growths:
        over = f"{model}: {growth}, over the last {growth.requests:,} of {requests:,} requests."
        if growth.state == "leak":
            findings.problems.append(Leak(over))
        elif growth.state == "undecided":
            findings.unknowns.append(f"{over} To see whether that stops, give it longer, as with --soak 20m.")
        elif growth.state == "slow":
            findings.notes.append(f"{over} That is less than what counts as a leak.")
        elif growth.state == "stepped":
            findings.notes.append(f"{over} It did not grow steadily, so it was taken for a pool or a cache.")
        elif growth.resource is HOST_MEMORY:
            least = growth.resource.amount(growth.resolution)
            findings.notes.append(
                f"{model}: in {requests:,} requests, {least} of host memory a request would have shown."
            )
        elif growth.resource.field == "gpu_bytes":
            findings.notes.append(
                f"{model}: a leak into a framework's pool of GPU memory shows only once that is full."
            )
    if findings.problems:
        findings.unknowns = []
    measured = [growth.resource for growth in growths]
    for resource in (each for each in RESOURCES if each not in measured and (has_a_gpu or each.field != "gpu_bytes")):
        findings.notes.append(f"{model}: {resource.name} could not be measured.")
    return findings
