"""Reads the samples that the user gives under `[requests]`: a table, perf_analyzer's JSON, `.npz`, or other files."""

import base64
import json
import struct
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tritoncheck.client.tensors import Tensor, from_raw_bytes, raw_bytes
from tritoncheck.models.declared_tensors import Declared, inputs_of, outputs_of
from tritoncheck.samples.sample import Sample, Samples
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import sample_files
from tritoncheck.support.wording import nearest

MOST_FILE_BYTES = 256 << 20
_PERF_ANALYZER_KEYS = ("data", "validation_data")


def given_samples(given: Path | Mapping[str, Any], config: Any) -> Samples:
    """Returns the samples. Reading one raises BadInput, with its file and tensor, if it does not fit the config."""
    if not isinstance(given, Path):
        return [partial(_sample, f"[requests] of {config.name}", [given], [], config)]
    files = sample_files(given)
    if not files:
        raise BadInput(f"{given} holds no samples for {config.name}.")
    samples = []
    for file in files:
        with _naming(file):
            if file.stat().st_size > MOST_FILE_BYTES:
                raise BadInput(f"it is larger than {MOST_FILE_BYTES >> 20} MiB. Split it into a folder of files.")
        # In a folder, a JSON file is itself the input of a model that takes whole files.
        if file.suffix.lower() == ".json" and (file == given or not _file_input(config)):
            samples += _from_perf_analyzer(file, config)
        else:
            samples.append(partial(_from_npz if file.suffix.lower() == ".npz" else _from_file, file, config))
    return samples


@contextmanager
def _naming(origin: object) -> Iterator[None]:
    try:
        yield
    except (BadInput, OSError, ValueError, EOFError, RecursionError, zipfile.BadZipFile) as error:
        raise BadInput(f"{origin}: {error}") from None
    except MemoryError:
        raise BadInput(f"{origin}: it does not fit in memory. Split it into a folder of smaller files.") from None


def _sample(origin: str, steps: Sequence[Any], expected: Sequence[Any], config: Any) -> Sample:
    inputs, outputs = inputs_of(config), outputs_of(config)
    with _naming(origin):
        fitted = [_tensors(step, inputs, f"{config.name} has no input") for step in steps]
        for step in steps:
            if missing := [name for name, tensor in inputs.items() if name not in step and not tensor.optional]:
                raise BadInput(f"it lacks {missing[0]}, which {config.name} requires.")
        for step in fitted:
            if len({len(tensor.array) for tensor in step if inputs[tensor.name].max_batch_size}) > 1:
                raise BadInput(f"its inputs ({', '.join(tensor.name for tensor in step)}) differ in their batch size.")
        wanted = [_tensors(step, outputs, f"{config.name} has no output", flat=True) for step in expected]
    return Sample(origin, fitted, [{tensor.name: tensor.array for tensor in step} for step in wanted])


def _tensors(values: Any, declared: Mapping[str, Declared], has_no: str, *, flat: bool = False) -> list[Tensor]:
    if not isinstance(values, Mapping):
        raise BadInput("a request has to give each tensor by its name.")
    if unknown := [name for name in values if name not in declared]:
        raise BadInput(f"{has_no} '{unknown[0]}'. {nearest(unknown[0], declared)}")
    return [_tensor(values[name], tensor, flat) for name, tensor in declared.items() if name in values]


def _tensor(value: Any, declared: Declared, flat: bool) -> Tensor:
    """Reads a value in any of perf_analyzer's forms. With `flat`, an output of unknown shape is left as a list."""
    shape = None
    if isinstance(value, Mapping):
        shape = value.get("shape")
        has_a_shape = shape is None or (isinstance(shape, list) and all(type(n) is int and n >= 0 for n in shape))
        if not has_a_shape or value.keys() - {"shape"} not in ({"content"}, {"b64"}):
            raise BadInput(f"{declared.name} takes a list, or `content` or `b64` with an optional `shape`.")
        value = value.get("content", value)
    if isinstance(value, Mapping):
        value = _from_base64(value.get("b64"), declared)
    elif isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
        value = np.concatenate([_from_base64(item.get("b64"), declared) for item in value])
    if flat and shape is None and declared.dims.count(-1) > 1 and np.ndim(value) == 1:
        declared = Declared(declared.name, declared.datatype, (-1,), 0)
    return declared.fit(value, shape)


def _from_base64(text: Any, declared: Declared) -> Any:
    try:
        raw = base64.b64decode("".join(text.split()), validate=True)
        if declared.datatype != "BYTES":
            return from_raw_bytes(raw, declared.datatype)
    except (ValueError, AttributeError):
        raise BadInput(f"the b64 of {declared.name} is not base64 of {declared.datatype} values.") from None
    # People write both the protocol's form, with a length before each element, and one element alone.
    with suppress(struct.error):
        elements = from_raw_bytes(raw, "BYTES")
        if raw and raw_bytes(Tensor(declared.name, "BYTES", elements)) == raw:
            return elements
    return np.array([raw], dtype=object)


def _from_perf_analyzer(file: Path, config: Any) -> list[partial[Sample]]:
    with _naming(file):
        document = json.loads(file.read_bytes())
        if not isinstance(document, dict) or not isinstance(document.get("data"), list) or not document["data"]:
            raise BadInput('it has to be perf_analyzer\'s input data, as in {"data": [{"x": [1, 2]}]}.')
        if unknown := document.keys() - _PERF_ANALYZER_KEYS:
            raise BadInput(f"unknown key '{min(unknown)}'. {nearest(min(unknown), _PERF_ANALYZER_KEYS)}")
        data, expected = (_grouped(document.get(key, []), config) for key in _PERF_ANALYZER_KEYS)
        if "validation_data" in document and list(map(len, expected)) != list(map(len, data)):
            raise BadInput("validation_data has to have one entry for each entry of data.")
    return [
        partial(_sample, f"{file}, sample {number + 1}", steps, expected[number] if expected else [], config)
        for number, steps in enumerate(data)
    ]


def _grouped(entries: Any, config: Any) -> list[list[Any]]:
    """Returns the steps of each sample. As in perf_analyzer, each inner list is a sequence, or else the whole is."""
    if not isinstance(entries, list) or [] in entries:
        raise BadInput("data and validation_data have to be lists, with no empty list in them.")
    streams = entries if all(isinstance(entry, list) for entry in entries) else [entries]
    return streams if config.HasField("sequence_batching") else [[step] for stream in streams for step in stream]


def _from_npz(file: Path, config: Any) -> Sample:
    with _naming(file):
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_FILE_BYTES:
                raise BadInput(f"it holds more than {MOST_FILE_BYTES >> 20} MiB.")
        arrays = {}
        with np.load(file, allow_pickle=False) as stored:
            for name in stored.files:
                try:
                    arrays[name] = stored[name]
                except ValueError as error:
                    raise BadInput(f"{name} cannot be read ({error}). Save text with dtype=str, not object.") from None
    outputs = outputs_of(config).keys() - inputs_of(config).keys()
    expected = {name: arrays.pop(name) for name in list(arrays) if name in outputs}
    return _sample(str(file), [arrays], [expected] if expected else [], config)


def _from_file(file: Path, config: Any) -> Sample:
    with _naming(file):
        if not (tensor := _file_input(config)):
            raise BadInput(f"{config.name} takes no whole file, as a model with one BYTES input does. Give it .npz.")
        content = file.read_bytes()
    value = np.array([content], dtype=object) if tensor.datatype == "BYTES" else np.frombuffer(content, np.uint8)
    return _sample(str(file), [{tensor.name: value}], [], config)


def _file_input(config: Any) -> Declared | None:
    """Returns the model's only required input, if that can hold a file: BYTES, or a UINT8 list as DALI takes it."""
    inputs = list(inputs_of(config).values())
    required = [tensor for tensor in inputs if not tensor.optional] or inputs
    takes_a_file = [t for t in required if t.datatype == "BYTES" or (t.datatype, t.dims) == ("UINT8", (-1,))]
    return takes_a_file[0] if takes_a_file and len(required) == 1 else None
