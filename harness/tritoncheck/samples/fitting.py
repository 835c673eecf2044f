"""Holds the requests that the user wrote to a model's config, and turns their values into tensors."""

import base64
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tritoncheck.client.tensors import Tensor, from_raw_bytes, raw_bytes
from tritoncheck.models.declared_tensors import Declared, inputs_of, outputs_of
from tritoncheck.samples.sample import Parameters, Sample
from tritoncheck.samples.steps import SEQUENCE_MARKS, Unread, Written, WrittenStep
from tritoncheck.support.errors import BadInput
from tritoncheck.support.sample_files import naming
from tritoncheck.support.wording import nearest
from tritoncheck.targets.releases import NEWEST
from tritoncheck.text.dialects import recognise


class ModelInterface:
    """What a model takes and gives."""

    def __init__(self, config: Any) -> None:
        self.name: str = config.name
        self.inputs, self.outputs = inputs_of(config), outputs_of(config)
        self.takes_sequences: bool = config.HasField("sequence_batching")
        self.is_for_text = recognise(config, NEWEST) is not None
        self.required = [tensor for tensor in self.inputs.values() if not tensor.optional]
        main = self.required or list(self.inputs.values())
        self.only_input = main[0] if len(main) == 1 else None  # which takes a value that has no name

    @property
    def takes_a_string(self) -> bool:
        return self.only_input is not None and self.only_input.datatype == "BYTES"

    @property
    def takes_a_file(self) -> bool:
        """Tells whether its only input is a string, or a list of UINT8 as DALI takes it."""
        only = self.only_input
        return self.takes_a_string or (only is not None and (only.datatype, only.dims) == ("UINT8", (-1,)))

    @property
    def advice_on_raw_bytes(self) -> str:
        return f" To send each file as it is, put {self.name} in raw_samples." if self.takes_a_file else ""

    def unnamed(self, value: Any) -> list[WrittenStep]:
        """Returns the request that gives a value to the only input."""
        if not self.only_input:
            names = ", ".join(tensor.name for tensor in self.required or self.inputs.values())
            raise BadInput(f"it does not say which input it is for, and {self.name} has several: {names}.")
        return [WrittenStep({self.only_input.name: value})]

    def split(self, values: Mapping[str, Any]) -> WrittenStep:
        """Takes whatever is named after an output for its expected values."""
        expected = {name: values[name] for name in values if name in self.outputs and name not in self.inputs}
        return WrittenStep({name: values[name] for name in values if name not in expected}, expected)

    def fit(self, unread: Unread) -> Sample:
        """Reads a sample, or raises BadInput with its origin and the tensor that does not fit."""
        with naming(unread.origin):
            steps = unread.read()
            inputs = [self._inputs_of(step) for step in steps]
            expected = [self._expected_of(step) for step in steps]
            outputs = list(dict.fromkeys(name for step in steps for name in step.outputs))
            _require_known(outputs, self.outputs, f"{self.name} has no output")
        parameters = [_without_marks(step.parameters) for step in steps]
        asks_for_all = not all(step.outputs for step in steps)
        return Sample(
            unread.origin,
            inputs,
            expected if any(expected) else (),
            parameters if any(parameters) else (),
            () if asks_for_all else outputs,
            steps[0].way_in,
        )

    def _inputs_of(self, step: WrittenStep) -> list[Tensor]:
        _require_known(step.inputs, self.inputs, f"{self.name} has no input", self.advice_on_raw_bytes)
        for tensor in self.required:
            if tensor.name not in step.inputs:
                raise BadInput(f"it lacks {tensor.name}, which {self.name} requires.")
        tensors = [_input(step.inputs[name], each) for name, each in self.inputs.items() if name in step.inputs]
        if len({len(tensor.array) for tensor in tensors if self.inputs[tensor.name].max_batch_size}) > 1:
            raise BadInput(f"its inputs ({', '.join(tensor.name for tensor in tensors)}) differ in their batch size.")
        return tensors

    def _expected_of(self, step: WrittenStep) -> dict[str, Any]:
        _require_known(step.expected, self.outputs, f"{self.name} has no output")
        return {name: _expected(value, self.outputs[name]) for name, value in step.expected.items()}


def _without_marks(parameters: Parameters) -> Parameters:
    return {name: value for name, value in parameters.items() if name not in SEQUENCE_MARKS}


def _require_known(names: Any, declared: Mapping[str, Declared], has_no: str, advice: str = "") -> None:
    for name in names:
        if name not in declared:
            raise BadInput(f"{has_no} '{name}'. {nearest(name, declared)}{advice}")


def _input(value: Any, declared: Declared) -> Tensor:
    values, shape = _values_and_shape(value, declared)
    if _shape_is_open(values, shape, declared):
        raise BadInput(
            f"{declared.name} is declared {declared}, so the shape of a flat list would be a guess. "
            "Nest the list, or give it as `content` with a `shape`."
        )
    return declared.fit(values, shape)


def _expected(value: Any, declared: Declared) -> Any:
    """Leaves the values flat if their shape is open, since the answer will show it."""
    values, shape = _values_and_shape(value, declared)
    if _shape_is_open(values, shape, declared):
        declared = Declared(declared.name, declared.datatype, (-1,), 0)
    return declared.fit(values, shape).array


def _shape_is_open(values: Any, shape: list[int] | None, declared: Declared) -> bool:
    if shape is not None or declared.dims.count(-1) < 2:
        return False
    array = np.asarray(values, dtype=object)
    return array.ndim == 1 and array.size != 1


def _values_and_shape(value: Any, declared: Declared) -> tuple[Any, list[int] | None]:
    values, shape, datatype = value if isinstance(value, Written) else _from_perf_analyzer(value, declared)
    if datatype not in (None, declared.datatype):
        raise BadInput(f"{declared.name} is given as {datatype}, but the model declares {declared}.")
    if shape is not None and not (isinstance(shape, list) and all(type(n) is int and n >= 0 for n in shape)):
        raise BadInput(f"the shape of {declared.name} has to be a list of sizes.")
    if isinstance(values, bytes) and (values := _from_the_protocol(values, declared)) is None:
        raise BadInput(f"the bytes of {declared.name} are not a whole number of {declared.datatype} values.")
    return values, shape


def _from_the_protocol(raw: bytes, declared: Declared) -> Any:
    with suppress(ValueError, struct.error):
        values = from_raw_bytes(raw, declared.datatype)
        if declared.datatype != "BYTES" or raw_bytes(Tensor(declared.name, "BYTES", values)) == raw:
            return values
    return None


def _from_perf_analyzer(value: Any, declared: Declared) -> Written:
    """Reads a list, or `content` or `b64` with an optional `shape`."""
    shape = None
    if isinstance(value, dict):
        if value.keys() - {"shape"} not in ({"content"}, {"b64"}):
            raise BadInput(f"{declared.name} takes a list, or `content` or `b64` with an optional `shape`.")
        value, shape = value.get("content", value), value.get("shape")
    if isinstance(value, dict):
        value = _from_base64(value.get("b64"), declared)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = np.concatenate([_from_base64(item.get("b64"), declared) for item in value])
    return Written(value, shape)


def _from_base64(text: Any, declared: Declared) -> Any:
    with suppress(ValueError, AttributeError):
        raw = base64.b64decode("".join(text.split()), validate=True)
        values = _from_the_protocol(raw, declared)
        # People write both the protocol's form, with a length before each element, and one element alone.
        if declared.datatype == "BYTES" and (values is None or not raw):
            return np.array([raw], dtype=object)
        if values is not None:
            return values
    raise BadInput(f"the b64 of {declared.name} is not base64 of {declared.datatype} values.")
