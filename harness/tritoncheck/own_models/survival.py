"""Troubles a model as real clients do, and then holds it to the answers that it gave before."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from tritoncheck.client.tensors import Tensor
from tritoncheck.deployment.endings import require_well
from tritoncheck.judges.findings import Findings
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.solo_replies import SoloReplies
from tritoncheck.samples.sample import Sample
from tritoncheck.traffic.driving import drive
from tritoncheck.traffic.over_grpc import GrpcCaller
from tritoncheck.traffic.tensor_caller import TensorCaller

_MOMENTS = (0.25, 0.5, 0.75)  # at which a request is given up, as shares of the time that it takes
_MOST_ASKED_AGAIN = 4


def judge_survival(probe: Probe, *, gently: bool) -> Findings:
    """`gently` gives up fewer requests, and early, since Triton's own races are with a request's end."""
    solo, moments = SoloReplies(probe), _MOMENTS[:1] if gently else _MOMENTS
    solo.require_steady()
    troubles: dict[str, Callable[[], None]] = {
        "refused": lambda: _refused(probe, solo),
        "cancelled": lambda: _cancel(probe, solo, moments),
        "abandoned": lambda: _abandon(probe, solo, moments),
    }
    numbers = range(min(len(solo.requests), _MOST_ASKED_AGAIN))
    for name, trouble in troubles.items():
        trouble()
        for number, exchange in zip(numbers, solo.send(numbers), strict=True):
            if problem := solo.problem_with(number, exchange, f"after a request was {name}"):
                return Findings([problem])
    require_well(probe.deployment.require_process(), probe.settings.timeouts.request)  # it may answer as it crashes
    return Findings()


def _refused(probe: Probe, solo: SoloReplies) -> None:
    stranger = Tensor("tritoncheck_no_such_input", "INT8", np.zeros((1, 1), np.int8))
    probe.send([probe.caller.prepare(Sample("a wrong request", [[*solo.samples[0].steps[0][1:], stranger]]))])


def _cancel(probe: Probe, solo: SoloReplies, moments: Sequence[float]) -> None:
    for moment in moments:
        _give_up_at(moment, probe.caller, solo)


def _abandon(probe: Probe, solo: SoloReplies, moments: Sequence[float]) -> None:
    for moment in moments:
        with closing(GrpcCaller(probe.deployment.endpoint, probe.config, probe.version)) as caller:
            probe.send(solo.requests[:1], caller=caller)  # so that it is connected
            _give_up_at(moment, caller, solo)


def _give_up_at(moment: float, caller: TensorCaller, solo: SoloReplies) -> None:
    """Sends one step, as a whole sequence if the model has them, and cancels it."""
    whole = solo.samples[0]
    drive(caller, [caller.prepare(replace(whole, steps=whole.steps[:1]))], 1, solo.seconds / len(whole.steps) * moment)
