"""Reads a model's inputs and outputs from its config, and fits a sample's values to them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from tritonclient.grpc.model_config_pb2 import DataType

from tritoncheck.client.tensors import Tensor, as_declared
from tritoncheck.support.errors import BadInput


@dataclass(frozen=True)
class Declared:
    name: str
    datatype: str  # as the protocol names it
    dims: tuple[int, ...]  # without the batch; -1 is any size
    max_batch_size: int  # 0 if the tensor has no axis for the batch
    optional: bool = False

    def __str__(self) -> str:
        return f"{self.datatype}{list(self.dims)}"

    @property
    def batch_axis(self) -> tuple[int, ...]:
        """The axis that a batch of one puts in front, if the tensor has such an axis."""
        return (1,) if self.max_batch_size else ()

    @property
    def does_its_own_batching(self) -> bool:
        return not self.max_batch_size and len(self.dims) > 1 and self.dims[0] < 0

    def dims_at(self, length: int) -> tuple[int, ...]:
        """Returns the dims of one row in which each variable axis has this length, or holds one string."""
        dims = [size if size >= 0 else 1 if self.datatype == "BYTES" else length for size in self.dims]
        return (1, *dims[1:]) if self.does_its_own_batching else tuple(dims)

    def allows(self, shape: tuple[int, ...]) -> bool:
        if self.max_batch_size:
            if not shape or not 1 <= shape[0] <= self.max_batch_size:
                return False
            shape = shape[1:]
        return len(shape) == len(self.dims) and all(d in (-1, size) for d, size in zip(self.dims, shape, strict=True))

    def fit(self, value: Any, shape: list[int] | None = None) -> Tensor:
        """Returns the value as a tensor of this type, or raises BadInput. A flat list takes the declared shape."""
        datatype = "FP32" if self.datatype == "BF16" else self.datatype
        try:
            array = as_declared(self.name, value, {"datatype": datatype, "shape": [-1]})
        except BadInput:  # which quotes the value
            raise BadInput(f"{self.name} is {self.datatype}, which cannot hold the values that it is given.") from None
        if datatype == "BYTES":
            items = [item if isinstance(item, bytes) else str(item).encode() for item in array.flat]
            array = np.array(items, dtype=object).reshape(array.shape)
        if shape is not None:
            if array.size != math.prod(shape):
                raise BadInput(f"{self.name} has {array.size} values, which do not fill the shape {shape}.")
            array = array.reshape(shape)
        elif array.ndim == 1 and self._can_be_filled_by(array.size):
            array = array.reshape(self.dims)
        missing_axes = len(self.batch_axis) + len(self.dims) - array.ndim
        fitted = array.reshape((1,) * missing_axes + array.shape)
        if not self.allows(fitted.shape):
            batch = f", in batches of up to {self.max_batch_size}" if self.max_batch_size else ""
            raise BadInput(f"{self.name} has the shape {list(array.shape)}, but the model declares {self}{batch}.")
        return Tensor(self.name, self.datatype, np.ascontiguousarray(fitted))

    def _can_be_filled_by(self, count: int) -> bool:
        fixed, variable = math.prod(size for size in self.dims if size > 0), self.dims.count(-1)
        return count == fixed if not variable else variable == 1 and count % fixed == 0


def inputs_of(config: Any) -> dict[str, Declared]:
    """A shape tensor has no axis for the batch as an input, though it has one as an output."""
    return {
        tensor.name: _declared(tensor, 0 if tensor.is_shape_tensor else config.max_batch_size, tensor.optional)
        for tensor in config.input
    }


def outputs_of(config: Any) -> dict[str, Declared]:
    return {tensor.name: _declared(tensor, config.max_batch_size, optional=False) for tensor in config.output}


def _declared(tensor: Any, max_batch_size: int, optional: bool) -> Declared:
    datatype = DataType.Name(tensor.data_type).removeprefix("TYPE_").replace("STRING", "BYTES")
    return Declared(tensor.name, datatype, tuple(tensor.dims), max_batch_size, optional)
