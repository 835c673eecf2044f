"""Troubles a model as real clients do, and then holds it to the answers that it gave before."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import grpc
import numpy as np

from tritoncheck.client.tensors import Tensor
from tritoncheck.judges.findings import Findings
from tritoncheck.own_models.alone import Alone
from tritoncheck.own_models.probe import Probe
from tritoncheck.support.failures import Refused, WrongAnswer
from tritoncheck.support.privacy import private

_MOMENTS = (0.25, 0.5, 0.75)  # at which a request is given up, as shares of the time that it takes
_MOST_ASKED_AGAIN = 4


def judge_survival(probe: Probe) -> Findings:
    alone = Alone(probe)
    alone.require_steady()
    troubles: dict[str, Callable[[Probe, Alone], None]] = {
        "refused": _refused,
        "cancelled": _cancel,
        "abandoned": _abandon,
    }
    for name, trouble in troubles.items():
        trouble(probe, alone)
        for number, request in enumerate(alone.requests[:_MOST_ASKED_AGAIN]):
            answered, after = probe.calls.ask(request, probe.seconds), f"{probe}: after a request was {name}"
            origin = alone.samples[number].origin
            if answered.error:
                return Findings([Refused(f"{after}, {origin} got the error: {private(answered.error)}")])
            for output, problem in alone.differences(number, answered).items():
                return Findings([WrongAnswer(f"{after}, {output} of {origin} is not as before: it {problem}.")])
    return Findings()


def _refused(probe: Probe, alone: Alone) -> None:
    stranger = Tensor("tritoncheck_no_such_input", "INT8", np.zeros((1, 1), np.int8))
    probe.calls.ask([probe.calls.encode([*alone.samples[0].steps[0][1:], stranger])])


def _cancel(probe: Probe, alone: Alone) -> None:
    for moment in _MOMENTS:
        call = probe.calls.begin(alone.requests[0][0])
        _let_it_run(call, alone, moment)
        call.cancel()


def _abandon(probe: Probe, alone: Alone) -> None:
    for moment in _MOMENTS:
        with closing(probe.connect()) as calls:
            calls.ask(alone.requests[0], probe.seconds)  # so that it is connected
            _let_it_run(calls.begin(alone.requests[0][0]), alone, moment)


def _let_it_run(call: Any, alone: Alone, moment: float) -> None:
    with suppress(grpc.FutureTimeoutError):
        call.exception(timeout=alone.seconds / len(alone.requests[0]) * moment)
