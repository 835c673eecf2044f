"""Keeps a model's outputs in the run's folder, so that a later sign-off can hold another target to them."""

import hashlib
import io
import json
import math
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tritoncheck.record.model_facts import StoredOutputs
from tritoncheck.record.private_files import read, store

MOST_STORED_BYTES = 64 << 20  # for each version of a model

SampleOutputs = Mapping[str, Sequence[Any]]  # by output, its array from each response


def store_outputs(samples: Sequence[SampleOutputs], file: Path, run_folder: Path) -> StoredOutputs:
    """Writes an `.npz` file with one flat array for each output, and the shapes that divide it."""
    names = sorted({name for sample in samples for name in sample})
    shapes = {name: [[array.shape for array in sample.get(name, [])] for sample in samples] for name in names}
    values = [np.concatenate([_storable(a) for sample in samples for a in sample.get(name, [])]) for name in names]
    content = io.BytesIO()
    np.savez(content, *values, shapes=json.dumps(shapes), salt=secrets.token_hex())
    return store(content.getvalue(), len(samples), file, run_folder)


def read_outputs(stored: StoredOutputs, run_folder: Path) -> list[SampleOutputs]:
    content = read(stored, run_folder)
    samples: list[dict[str, list[Any]]] = [{} for _ in range(stored.samples)]
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        for number, (name, shapes) in enumerate(json.loads(arrays["shapes"].item()).items()):
            values, start = arrays[f"arr_{number}"], 0
            for sample, own in zip(samples, shapes, strict=True):
                for shape in own:
                    sample.setdefault(name, []).append(values[start : start + math.prod(shape)].reshape(shape))
                    start += math.prod(shape)
    return list(samples)


def _storable(array: Any) -> Any:
    """Returns the flat values. Bytes are kept as hashes, which compare just as well and cannot hold a secret."""
    if array.dtype.kind != "O":
        return array.ravel()
    return np.array([hashlib.sha256(item).hexdigest()[:16] for item in array.flat], dtype="S16")
