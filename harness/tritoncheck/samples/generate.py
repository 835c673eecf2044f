"""Reads an object that gives inputs by name, by the rules of Triton's `generate` route."""

import math
from typing import Any

from tritoncheck.models.declared_tensors import Declared
from tritoncheck.samples.fitting import ModelInterface
from tritoncheck.samples.near_misses import require_no_input_among
from tritoncheck.samples.sample import WayIn
from tritoncheck.samples.steps import Written, WrittenStep, request_parameters
from tritoncheck.support.errors import BadInput


def names_an_input(value: object, model: ModelInterface) -> bool:
    return isinstance(value, dict) and not model.inputs.keys().isdisjoint(_flattened(value, model))


def generate_step(body: object, model: ModelInterface, way_in: WayIn | None = None) -> WrittenStep:
    """A field that is no input is a parameter of the request, unless it has an output's name and so is expected."""
    if not isinstance(body, dict):
        raise BadInput("a request has to give each tensor by its name.")
    fields = _flattened(body, model)
    step = WrittenStep(fields) if way_in else model.split(fields)
    inputs, parameters = {}, {}
    for name, value in step.inputs.items():
        if name in model.inputs:
            inputs[name] = _shaped(value, model.inputs[name], was_served=way_in is not None)
        elif isinstance(value, list | dict):
            inputs[name] = value  # which is refused by its name
        elif value is not None:
            parameters[name] = value
    if not way_in:  # a recorded request is what the model got
        require_no_input_among(parameters, model.inputs.keys() - inputs.keys())
    return WrittenStep(inputs, step.expected, request_parameters(parameters), (), way_in)


def _flattened(body: dict[str, Any], model: ModelInterface) -> dict[str, Any]:
    nested = body.get("parameters")
    if "parameters" in model.inputs or not isinstance(nested, dict):
        return body
    return {name: value for name, value in body.items() if name != "parameters"} | nested


def _shaped(value: Any, declared: Declared, *, was_served: bool) -> Any:
    """Gives a flat list Triton's shape: the innermost variable axis takes all that the fixed ones leave.

    With several such axes that may not be what a file meant, but it is what a recorded request's model got.
    """
    is_flat = isinstance(value, list) and not any(isinstance(item, list | dict) for item in value[:1])
    dims = [-1] * len(declared.batch_axis) + list(declared.dims)
    if not is_flat or -1 not in dims or (declared.dims.count(-1) > 1 and not was_served):
        return value
    rest, left_over = divmod(len(value), math.prod(size for size in dims if size > 0))
    if left_over:
        return value
    shape = [abs(size) for size in dims]
    shape[max(axis for axis, size in enumerate(dims) if size == -1)] = rest
    return Written(value, shape)
