"""Sends a model one request after another, for as long as it takes to tell whether the server leaks."""

import time
from dataclasses import replace

from tritoncheck.judges.findings import Findings
from tritoncheck.judges.leaks import HOST_MEMORY, RESOURCES, SUSTAINED_REQUESTS, Growth, growth_of, keeps_rising
from tritoncheck.own_models.holdings import Meter, TouchMeter, may_hold_gpu_memory
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.solo_replies import SoloReplies
from tritoncheck.record.model_facts import Holdings, ModelFacts
from tritoncheck.support.failures import Leak

# Memory that looks level is believed after one of these numbers of requests, once as many seconds have passed too.
ENOUGH = ((1000, 0), (256, 1), (96, 3), (16, 20))
# A framework's pool of GPU memory hides a leak until it is full, so a model on a GPU gets more requests.
ENOUGH_ON_A_GPU = ((SUSTAINED_REQUESTS, 0), (16, 20))
MOST_SECONDS = 120  # while it is still growing, without --soak
_REQUESTS_A_READING, _SECONDS_A_READING = 50, 0.2
_MOST_READINGS = 400


def judge_leaks(probe: Probe, facts: ModelFacts, soak_seconds: float | None) -> Findings:
    alone, meter = SoloReplies(probe), Meter(probe.deployment)  # which also warms the model up
    enough = ENOUGH_ON_A_GPU if may_hold_gpu_memory(probe.deployment, probe.name) else ENOUGH
    touch_meter = TouchMeter(probe.deployment, probe.name)
    readings, touched = [meter.read(0)], [touch_meter.read(0)]
    facts.holdings, started = readings, time.monotonic()
    while True:
        sent = _send_some(alone, readings[-1].requests)
        _add(readings, meter.read(sent))
        _add(touched, touch_meter.read(sent))
        growths, seconds = growth_of(readings), time.monotonic() - started
        if growths[0].state in ("level", "slow") and keeps_rising(touched):
            # This is only a suspicion, which the memory that is held will bear out or not.
            growths[0] = replace(growth_of(touched)[0], state="undecided")
        is_enough = any(sent >= count and seconds >= least for count, least in enough)
        is_settled = is_enough and not soak_seconds and all(each.state != "undecided" for each in growths)
        is_spent = is_enough and seconds > (soak_seconds or MOST_SECONDS)  # too few requests could show nothing
        if is_settled or is_spent or any(each.state == "leak" for each in growths):
            return _findings(probe, growths, sent)


def _send_some(alone: SoloReplies, sent: int) -> int:
    until = time.monotonic() + _SECONDS_A_READING
    for _ in range(_REQUESTS_A_READING):
        number = sent % len(alone.requests)
        if problem := alone.problem_with(number, alone.send([number])[0], f"after {sent:,} requests"):
            raise problem
        sent += 1
        if time.monotonic() > until:
            break
    return sent


def _add(readings: list[Holdings], reading: Holdings) -> None:
    """Adds a reading. Past a bound it drops the one closest to its neighbours, so that a soak's memory stays flat."""
    readings.append(reading)
    if len(readings) > _MOST_READINGS:
        older = range(1, len(readings) * 3 // 4)
        del readings[min(older, key=lambda place: readings[place + 1].requests - readings[place - 1].requests)]


def _findings(probe: Probe, growths: list[Growth], requests: int) -> Findings:
    findings = Findings()
    for growth in growths:
        over = f"{probe}: {growth}, over the last {growth.requests:,} of {requests:,} requests."
        if growth.state == "leak":
            findings.problems.append(Leak(over))
        elif growth.state == "undecided":
            findings.unknowns.append(f"{over} To see whether that stops, give it longer, as with --soak 20m.")
        elif growth.state == "slow":
            findings.notes.append(f"{over} That is less than what counts as a leak.")
        elif growth.resource is HOST_MEMORY:
            least = growth.resource.amount(growth.resolution)
            findings.notes.append(
                f"{probe}: in {requests:,} requests, {least} of host memory a request would have shown."
            )
        elif growth.resource.field == "gpu_bytes":
            findings.notes.append(
                f"{probe}: a leak into a framework's pool of GPU memory shows only once that is full."
            )
    if findings.problems:
        findings.unknowns = []
    measured = [growth.resource for growth in growths]
    has_a_gpu = bool(probe.deployment.require_gpu_watch().gpus)
    for resource in (each for each in RESOURCES if each not in measured and (has_a_gpu or each.field != "gpu_bytes")):
        findings.notes.append(f"{probe}: {resource.name} could not be measured.")
    return findings
