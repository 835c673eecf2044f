"""Asks a model for the labels that a client gets with `classification`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tritoncheck.own_models.probe import Probe
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.samples.sample import Samples
from tritoncheck.traffic.over_http import GenerateCaller
from tritoncheck.traffic.tensor_caller import arrays_of

_MOST_CLASSES = 100_000  # Triton gives as many as there are
_CLASS = re.compile(r"[^:]*:(\d+):?(.*)", re.DOTALL)
_NOT_CLASSIFIED = ("BOOL", "FP16", "BF16", "BYTES")


def labels_of(probe: Probe, samples: Samples, replies: Sequence[SampleOutputs]) -> dict[str, dict[int, str]] | None:
    """Makes one request for each output that has labels, with the first sample that got that output."""
    if isinstance(probe.caller, GenerateCaller):  # which has no way to ask
        return None
    labels = {}
    for name in sorted(_labelled(probe.config, probe)):
        read = next((read for read, reply in zip(samples, replies, strict=False) if name in reply), None)
        if read and probe.outputs[name].datatype not in _NOT_CLASSIFIED:
            sample = replace(read(), outputs={name: {"classification": _MOST_CLASSES}})
            [exchange] = probe.send([probe.caller.prepare(sample)])
            labels[name] = {} if exchange.error else _by_class(arrays_of(exchange).get(name, []))
    return labels


def _labelled(config: Any, probe: Probe) -> set[str]:
    """An ensemble's output has the labels of the step that gives it."""
    inherited = {
        step.output_map.get(name)
        for step in config.ensemble_scheduling.step
        for name in _labelled(probe.steps[step.model_name], probe)
    }
    return {output.name for output in config.output if output.label_filename or output.name in inherited}


def _by_class(arrays: Sequence[Any]) -> dict[int, str]:
    """Reads strings of the form SCORE:CLASS:LABEL, in which a class that has no label lacks the last part."""
    items = (item for array in arrays if array.dtype == object for item in array.flat)
    found = (_CLASS.fullmatch(item.decode(errors="backslashreplace")) for item in items)
    return {int(parts[1]): parts[2] for parts in found if parts}
