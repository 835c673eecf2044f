"""Makes samples up from a model's config, for a model that the user gave none."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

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
_OUTSIDE_THE_PROFILE = re.compile(r"(?:input '([^']+)'.*)?dimension (\d+) to be between (\d+) and (\d+)")
_MOST_RESIZINGS = 8

Ranges = Mapping[tuple[str, int], tuple[int, int]]  # the sizes that are allowed, by input and axis


class MadeUpSamples(NamedTuple):
    all: Samples
    taken: Samples  # those that the model serves, or all if it serves none
    were_resized: bool = False


def tried_on(refusal_of: Callable[[Sample], str | None], config: Any, folder: Path | None) -> MadeUpSamples:
    """Sends each made-up sample. If a TensorRT plan names the sizes that it takes, they are made up again."""
    ranges: dict[tuple[str, int], tuple[int, int]] = {}
    for _ in range(_MOST_RESIZINGS):
        samples = made_up(config, folder, ranges)
        refusals = [refusal_of(read()) for read in samples]
        found = filter(None, (_OUTSIDE_THE_PROFILE.search(refusal or "") for refusal in refusals))
        named = {(each[1] or "", int(each[2])): (int(each[3]), int(each[4])) for each in found}
        if named.keys() <= ranges.keys():
            break
        ranges = ranges | named
    taken = [read for read, refusal in zip(samples, refusals, strict=True) if not refusal]
    return MadeUpSamples(samples, taken or samples, were_resized=bool(ranges))


def made_up(config: Any, folder: Path | None, ranges: Ranges | None = None) -> Samples:
    """Returns the model's own warm-up data if it has any in files, and otherwise seeded samples."""
    if texts := texts_to_embed(None, model := ModelInterface(config)):
        return [partial(model.fit, text) for text in texts]
    declared = dict(sorted(inputs_of(config).items()))  # so that a config's order does not change the values
    required = [tensor for tensor in declared.values() if not tensor.optional] or list(declared.values())
    warmups = [warmup for warmup in config.model_warmup if all(tensor.name in warmup.inputs for tensor in required)]
    in_files = [each for each in warmups if any(data.input_data_file for data in each.inputs.values())]
    if in_files and folder:
        return [partial(_from_warmup, warmup, declared, folder) for warmup in in_files]
    dims = {name: tuple(data.dims) for warmup in warmups[:1] for name, data in warmup.inputs.items()}
    has_images = any(tensor.dims.count(-1) > 1 and len(tensor.dims) > 2 for tensor in required)
    shapes = [
        {tensor: dims.get(tensor.name) or _dims_within(ranges or {}, tensor, size) for tensor in required}
        for size in (_SIZES_FOR_IMAGES if has_images else _VARIABLE_SIZES)
    ]
    return [partial(_seeded, config, shapes[number % 2], number) for number in range(MADE_UP_SAMPLES)]


def _dims_within(ranges: Ranges, tensor: Declared, size: int) -> tuple[int, ...]:
    """An input that no error has named follows the others, as a mask has to follow its ids."""
    dims = list(tensor.dims_at(size))
    for (_, axis), (least, most) in sorted(ranges.items(), key=lambda each: each[0][0] == tensor.name):
        if 0 <= (own := axis - len(tensor.batch_axis)) < len(dims) and tensor.dims[own] < 0:
            dims[own] = min(max(dims[own], least), most)
    return tuple(dims)


def _seeded(config: Any, shapes: Mapping[Declared, tuple[int, ...]], number: int) -> Sample:
    for is_text, most in ((False, MOST_MADE_UP_NUMBERS), (True, MOST_MADE_UP_STRINGS)):
        count = sum(math.prod(shape) for tensor, shape in shapes.items() if (tensor.datatype == "BYTES") == is_text)
        if count > most:
            raise CouldNotAsk(
                f"{config.name}: a made-up request would have {count:,} elements, and the limit is {most:,}. "
                f"{request_advice(config.name)}"
            )
    random = np.random.RandomState(number)  # whose stream is the same in every release of NumPy
    steps = range(STEPS_IN_A_SEQUENCE if config.HasField("sequence_batching") else 1)
    made = [[filled(tensor, shape, random) for tensor, shape in shapes.items()] for _ in steps]
    return Sample(f"made-up sample {number + 1}", made)


def filled(tensor: Declared, dims: tuple[int, ...], random: Any) -> Tensor:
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
            tensors.append(filled(tensor, tuple(data.dims), np.random.RandomState(0)))
    return Sample(f"its warm-up sample {warmup.name}".strip(), [tensors])
