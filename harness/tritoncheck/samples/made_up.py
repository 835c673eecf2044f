"""Makes samples up from a model's config, for a model that the user gave none."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient.utils import triton_to_np_dtype

from tritoncheck.client.tensors import Tensor, from_raw_bytes
from tritoncheck.judges.questions import request_advice
from tritoncheck.models.declared_tensors import Declared, inputs_of
from tritoncheck.samples.embeddings import texts_to_embed
from tritoncheck.samples.fitting import ModelInterface
from tritoncheck.samples.sample import Sample, Samples
from tritoncheck.support.errors import CouldNotAsk

MADE_UP_SAMPLES, STEPS_IN_A_SEQUENCE = 8, 3
MOST_MADE_UP_NUMBERS, MOST_MADE_UP_STRINGS = 1 << 24, 1 << 20  # in one request
# Samples alternate between two sizes. Triton batches only equal shapes, and the load has to make it batch.
_VARIABLE_SIZES, _SIZES_FOR_IMAGES = (16, 8), (64, 32)


def made_up(config: Any, folder: Path | None) -> Samples:
    """Returns the model's own warm-up data if it has any in files, and otherwise seeded samples."""
    if texts := texts_to_embed(None, model := ModelInterface(config)):
        return [partial(model.fit, text) for text in texts]
    declared = inputs_of(config)
    required = [tensor for tensor in declared.values() if not tensor.optional] or list(declared.values())
    warmups = [warmup for warmup in config.model_warmup if all(tensor.name in warmup.inputs for tensor in required)]
    in_files = [each for each in warmups if any(data.input_data_file for data in each.inputs.values())]
    if in_files and folder:
        return [partial(_from_warmup, warmup, declared, folder) for warmup in in_files]
    dims = {name: tuple(data.dims) for warmup in warmups[:1] for name, data in warmup.inputs.items()}
    return [partial(_seeded, config, required, dims, number) for number in range(MADE_UP_SAMPLES)]


def _seeded(config: Any, inputs: Sequence[Declared], known_dims: Mapping[str, tuple[int, ...]], number: int) -> Sample:
    has_images = any(tensor.dims.count(-1) > 1 and len(tensor.dims) > 2 for tensor in inputs)
    size = (_SIZES_FOR_IMAGES if has_images else _VARIABLE_SIZES)[number % 2]
    shapes = {tensor: known_dims.get(tensor.name) or _shape(tensor, size) for tensor in inputs}
    for is_text, most in ((False, MOST_MADE_UP_NUMBERS), (True, MOST_MADE_UP_STRINGS)):
        count = sum(math.prod(shape) for tensor, shape in shapes.items() if (tensor.datatype == "BYTES") == is_text)
        if count > most:
            raise CouldNotAsk(
                f"{config.name}: a made-up request would have {count:,} elements, and the limit is {most:,}. "
                f"{request_advice(config.name)}"
            )
    random = np.random.RandomState(number)  # whose stream is the same in every release of NumPy
    steps = range(STEPS_IN_A_SEQUENCE if config.HasField("sequence_batching") else 1)
    made = [[_filled(tensor, shape, random) for tensor, shape in shapes.items()] for _ in steps]
    return Sample(f"made-up sample {number + 1}", made)


def _shape(tensor: Declared, size: int) -> tuple[int, ...]:
    dims = [1 if tensor.datatype == "BYTES" and each < 0 else size if each < 0 else each for each in tensor.dims]
    if not tensor.max_batch_size and len(dims) > 1 and tensor.dims[0] < 0:
        dims[0] = 1  # the model does its own batching
    return tuple(dims)


def _filled(tensor: Declared, dims: tuple[int, ...], random: Any) -> Tensor:
    shape = tensor.batch_axis + dims
    if tensor.datatype == "BYTES":  # digits suit a model that reads numbers as well as one that reads text
        values = np.array([b"%d" % n for n in random.randint(1, 100, math.prod(shape))], dtype=object).reshape(shape)
        return Tensor(tensor.name, tensor.datatype, values)
    dtype = np.dtype(triton_to_np_dtype("FP32" if tensor.datatype == "BF16" else tensor.datatype))
    if "mask" in tensor.name.lower():
        values = np.ones(shape)
    else:
        values = 1 - random.random_sample(shape) * 0.999 if dtype.kind == "f" else random.randint(0, 2, shape)
    return Tensor(tensor.name, tensor.datatype, values.astype(dtype))


def _from_warmup(warmup: Any, declared: Mapping[str, Declared], folder: Path) -> Sample:
    tensors = []
    for name in sorted(warmup.inputs.keys() & declared.keys()):
        data, tensor = warmup.inputs[name], declared[name]
        if data.input_data_file:
            values = from_raw_bytes((folder / "warmup" / data.input_data_file).read_bytes(), tensor.datatype)
            tensors.append(tensor.fit(values[: math.prod(data.dims)], list(data.dims)))
        else:
            tensors.append(_filled(tensor, tuple(data.dims), np.random.RandomState(0)))
    return Sample(f"its warm-up sample {warmup.name}".strip(), [tensors])
