"""Spoils a sample in the ways that clients do by accident. None is an attack."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tritoncheck.client.tensors import Tensor
from tritoncheck.models.declared_tensors import inputs_of
from tritoncheck.samples.sample import Sample
from tritoncheck.samples.variants import Variants

NO_SUCH_NAME = "tritoncheck_no_such_name"
_LARGE_ID = 1_000_000
_MOST_NUMBERS_IN_A_SIZE = 8  # a shorter input of integers may be a count or a shape, which must not be made large


def against_the_config(sample: Sample) -> Variants:
    """Yields those that Triton itself can see to be wrong."""
    first, *others = sorted(sample.steps[0], key=lambda tensor: tensor.name)
    another_type = "INT32" if first.datatype != "INT32" else "FP32"
    in_its_place = {
        "a missing input": [],
        "an unknown input": [replace(first, name=NO_SUCH_NAME)],
        "a wrong datatype": [Tensor(first.name, another_type, np.zeros(first.array.shape, np.int32))],
        "an axis too many": [replace(first, array=first.array[..., np.newaxis])],
    }
    for name, tensors in in_its_place.items():
        yield name, replace(sample, steps=[[*tensors, *others]])
    yield "an unknown output", replace(sample, steps=sample.steps[:1], outputs=[NO_SUCH_NAME])


def with_odd_values(sample: Sample, config: Any) -> Variants:
    """Yields those that reach the model. One that would change no input is left out."""
    declared = inputs_of(config)

    def without_elements(tensor: Tensor) -> Any:
        return tensor.array[..., :0] if declared[tensor.name].dims[-1:] == (-1,) else None

    spoilers: dict[str, Callable[[Tensor], Any]] = {
        "negative numbers": _negative,
        "only zeros": lambda tensor: _all(tensor, 0, "iuf"),
        "NaN": lambda tensor: _all(tensor, np.nan, "f"),
        "ids that are out of range": _out_of_range,
        "empty strings": lambda tensor: _all(tensor, b"", "O"),
        "strings that are not UTF-8": lambda tensor: _all(tensor, b"caf\xe9", "O"),
        "an empty input": without_elements,
    }
    for name, spoil in spoilers.items():
        spoiled = [(tensor, spoil(tensor)) for tensor in sample.steps[0]]
        if any(array is not None for _, array in spoiled):
            inputs = [tensor if array is None else replace(tensor, array=array) for tensor, array in spoiled]
            yield name, replace(sample, steps=[inputs])


def _all(tensor: Tensor, value: object, kinds: str) -> Any:
    return np.full_like(tensor.array, value) if tensor.array.dtype.kind in kinds else None


def _negative(tensor: Tensor) -> Any:
    return -abs(tensor.array) - 1 if tensor.array.dtype.kind in "if" else None


def _out_of_range(tensor: Tensor) -> Any:
    may_be_ids = tensor.array.size > _MOST_NUMBERS_IN_A_SIZE and tensor.array.itemsize >= 4
    return _all(tensor, _LARGE_ID, "iu") if may_be_ids else None
