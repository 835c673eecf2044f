"""Turns a sample into other requests that its model's config allows: longer ones, and with other optional inputs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tritoncheck.client.tensors import Tensor
from tritoncheck.models.declared_tensors import Declared, inputs_of
from tritoncheck.samples.made_up import filled
from tritoncheck.samples.sample import Sample

LENGTHS = (160, 512, 2048)  # each is past a size at which backends change their kernels, and suits an image too
OWN_BATCHES = (4, 40)  # along the first axis of a model that does its own batching
_MOST_ELEMENTS, _MOST_OPTIONAL_INPUTS = 1 << 22, 8

Variants = Iterator[tuple[str, Sample]]  # each with its name


def longer(sample: Sample, config: Any) -> Variants:
    """Repeats the sample's own values along each variable axis, so that they stay ones that the model knows."""
    return _grown(sample, config, _variable_axes, {length: f"a request of length {length:,}" for length in LENGTHS})


def with_more_rows(samples: Sequence[Sample], config: Any) -> Variants:
    """Takes the rows of two samples in turn, for a model that does its own batching."""
    declared, (first, *others) = inputs_of(config), cut_to_one_shape(samples[:2])
    more = {tensor.name: tensor.array for other in others for tensor in other.steps[0]}
    inputs = [
        replace(tensor, array=np.concatenate([tensor.array, more.get(tensor.name, tensor.array)]))
        if declared[tensor.name].does_its_own_batching
        else tensor
        for tensor in first.steps[0]
    ]
    names = {rows: f"a request of {rows} rows" for rows in OWN_BATCHES}
    return _grown(replace(first, steps=[inputs]), config, _own_batch_axis, names)


def with_other_optional_inputs(sample: Sample, config: Any) -> Variants:
    declared, given = inputs_of(config), {tensor.name for tensor in sample.steps[0]}
    optional = sorted(name for name in declared if declared[name].optional)
    absent = [_made_up(declared[name], sample, config) for name in optional if name not in given]
    for tensor in absent[:_MOST_OPTIONAL_INPUTS]:
        yield f"a request with the optional input {tensor.name}", _with(sample, [tensor])
    if absent[1:]:
        yield f"a request with all {len(optional)} optional inputs", _with(sample, absent)
    for name in sorted(given.intersection(optional))[:_MOST_OPTIONAL_INPUTS] if len(given) > 1 else ():
        steps = [[tensor for tensor in step if tensor.name != name] for step in sample.steps]
        yield f"a request without the optional input {name}", replace(sample, steps=steps)


def cut_to_one_shape(samples: Sequence[Sample]) -> list[Sample]:
    """Cuts each input to the smallest that any of the samples has, so that they can share a batch."""
    smallest: dict[str, tuple[int, ...]] = {}
    for tensor in (tensor for sample in samples for tensor in sample.steps[0]):
        smallest[tensor.name] = tuple(map(min, tensor.array.shape, smallest.get(tensor.name, tensor.array.shape)))

    def cut(tensor: Tensor) -> Tensor:
        return replace(tensor, array=tensor.array[tuple(map(slice, smallest[tensor.name]))])

    return [replace(sample, steps=[list(map(cut, sample.steps[0]))]) for sample in samples]


def _grown(sample: Sample, config: Any, axes_of: Callable[[Declared], list[int]], names: dict[int, str]) -> Variants:
    declared = inputs_of(config)
    for size, name in names.items():
        shapes = [[_shape_at(size, tensor, axes_of(declared[tensor.name])) for tensor in step] for step in sample.steps]
        has_grown = shapes[0] != [tensor.array.shape for tensor in sample.steps[0]]
        if has_grown and sum(map(math.prod, shapes[0])) <= _MOST_ELEMENTS:
            steps = [list(map(_repeated, step, own)) for step, own in zip(sample.steps, shapes, strict=True)]
            yield name, replace(sample, steps=steps)


def _shape_at(size: int, tensor: Tensor, axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(max(own, size) if own and axis in axes else own for axis, own in enumerate(tensor.array.shape))


def _repeated(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    places = (np.arange(size) % max(own, 1) for size, own in zip(shape, tensor.array.shape, strict=True))
    return replace(tensor, array=tensor.array[np.ix_(*places)])


def _variable_axes(tensor: Declared) -> list[int]:
    """A list of strings is left as it is, since each of them may be a whole document or image."""
    axes = [axis + len(tensor.batch_axis) for axis, size in enumerate(tensor.dims) if size < 0]
    return [] if tensor.datatype == "BYTES" else [axis for axis in axes if axis not in _own_batch_axis(tensor)]


def _own_batch_axis(tensor: Declared) -> list[int]:
    return [0] if tensor.does_its_own_batching else []


def _made_up(tensor: Declared, sample: Sample, config: Any) -> Tensor:
    """A variable axis is as long as those of the sample's other inputs, as a mask has to be."""
    declared = inputs_of(config)
    lengths = (each.array.shape[axis] for each in sample.steps[0] for axis in _variable_axes(declared[each.name]))
    made = filled(tensor, tensor.dims_at(min(lengths, default=1)), np.random.RandomState(0))
    # A zero would often be the same as leaving the input out.
    return replace(made, array=np.ones_like(made.array)) if made.array.dtype.kind in "biu" else made


def _with(sample: Sample, tensors: Sequence[Tensor]) -> Sample:
    return replace(sample, steps=[[*step, *tensors] for step in sample.steps])
