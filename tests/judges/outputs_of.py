"""Makes a model's outputs from plain values, and judges them under one line of `[tolerances]`."""

import numpy as np
import tomli
from hypothesis import settings

from tritoncheck.judges.line_to_paste import advice_for
from tritoncheck.judges.outputs import ReferenceOutputs, tolerances_by_output
from tritoncheck.settings.file import Settings

quick = settings(derandomize=True, deadline=None, max_examples=15)


def samples(values):
    """Each value is one sample: the output `y`, or a dict of outputs. A tuple has those of several responses."""
    by_output = (value if isinstance(value, dict) else {"y": value} for value in values)
    return [{name: _arrays(own) for name, own in sample.items()} for sample in by_output]


def _arrays(values):
    arrays = map(np.asarray, values if isinstance(values, tuple) else [values])
    return [array.astype(object) if array.dtype.kind == "S" else array for array in arrays]


def reference(values, tolerance="{}"):
    given = Settings.model_validate(tomli.loads(f"tolerances.m = {tolerance}")).tolerances["m"]
    outputs = samples(values)
    has_floats = {name: arrays[0].dtype.kind == "f" for sample in outputs for name, arrays in sample.items()}
    return ReferenceOutputs(outputs, tolerances_by_output("m", given, has_floats))


def problem(before, after, tolerance="{}"):
    """Returns what is wrong with all outputs, or an empty text."""
    agreements = reference(before, tolerance).compare(samples(after)).values()
    return "; ".join(agreement.problem for agreement in agreements if agreement.problem)


def problems_in_turn(before, after, tolerance="{}"):
    """Judges one reply at a time, as a check under load does, and returns the samples that fail."""
    held = reference(before, tolerance)
    agreements = (held.compare_one(number, reply) for number, reply in enumerate(samples(after)))
    return [number for number, own in enumerate(agreements) if any(each.problem for each in own.values())]


def offered(before, after, tolerance="{}", **how):
    """Returns the value in the line to paste, once it has been seen to let these replies pass."""
    if not (advice := advice_for("m", reference(before, tolerance), samples(after), **how)):
        return None
    value = advice.partition("tritoncheck.toml: m = ")[2]
    assert not problem(before, after, value)
    return value


def swapped(values):
    return [values[1], values[0], *values[2:]]


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, "f4")


def detections(seed, images=4, boxes=6):
    """Rows of x1, y1, x2, y2, score and class. The scores fall from 0.95 to 0.3."""
    random = np.random.default_rng(seed)
    corner, size = random.uniform(0, 500, (images, 1, boxes, 2)), random.uniform(40, 140, (images, 1, boxes, 2))
    scores = np.linspace(0.95, 0.3, boxes)[:, None] + random.uniform(0, 0.01, (images, 1, boxes, 1))
    classes = random.integers(1, 80, (images, 1, boxes, 1))
    return np.concatenate([corner, corner + size, scores, classes], axis=-1).astype("f4")
