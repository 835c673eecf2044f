"""Keeps all that a model replied under `private/`, so that any later sign-off can hold another server to it."""

import hashlib
import io
import json
import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from tritoncheck.record.model_facts import Answers, StoredFile, TextReplies
from tritoncheck.support.errors import BadInput
from tritoncheck.support.privacy import for_the_owner

MOST_STORED_BYTES = 64 << 20  # for each version of a model

SampleOutputs = Mapping[str, Sequence[Any]]  # by output, its array from each response


class Index(BaseModel):
    """Says what was asked, and holds the replies that are not tensors."""

    digests: list[str] = []  # two sides that share one of them were sent the same samples
    origins: list[str] = []  # the name of each sample
    errors: dict[int, str] = {}  # by sample
    texts: list[TextReplies] = []


@dataclass
class Replies:
    index: Index = field(default_factory=Index)
    outputs: list[SampleOutputs] = field(default_factory=list)  # of the first samples, if not all fit

    def origin(self, sample: int) -> str:
        return self.index.origins[sample] if self.index.origins else f"sample {sample + 1}"


def store_replies(replies: Replies, folder: Path, run_folder: Path) -> StoredFile:
    """Writes an `.npz` file with one flat array for each output, and the shapes that divide it."""
    samples = replies.outputs
    names = sorted({name for sample in samples for name in sample})
    shapes = {name: [[array.shape for array in sample.get(name, [])] for sample in samples] for name in names}
    values = [np.concatenate([_storable(a) for sample in samples for a in sample.get(name, [])]) for name in names]
    content, salt = io.BytesIO(), secrets.token_hex()  # or the public hash would confirm a guess at the contents
    np.savez(content, *values, shapes=json.dumps(shapes), index=replies.index.model_dump_json(), salt=salt)
    file = folder / f"outputs-{secrets.token_hex(4)}.npz"
    with open(file, "wb", opener=for_the_owner) as stored:
        stored.write(content.getbuffer())
    digest = hashlib.sha256(content.getbuffer()).hexdigest()
    return StoredFile(file=str(file.relative_to(run_folder)), sha256=digest, samples=len(samples))


def read_replies(answers: Answers, run_folder: Path) -> Replies:
    """Raises BadInput if the file is lost or changed."""
    in_the_record = Index(digests=[answers.samples_digest], texts=answers.replies)
    if not (stored := answers.outputs):
        return Replies(in_the_record)
    samples: list[dict[str, list[Any]]] = [{} for _ in range(stored.samples)]
    with np.load(io.BytesIO(_content(stored, run_folder)), allow_pickle=False) as arrays:
        for number, (name, shapes) in enumerate(json.loads(arrays["shapes"].item()).items()):
            values, start = arrays[f"arr_{number}"], 0
            for sample, own in zip(samples, shapes, strict=True):
                for shape in own:
                    sample.setdefault(name, []).append(values[start : start + math.prod(shape)].reshape(shape))
                    start += math.prod(shape)
        index = Index.model_validate_json(arrays["index"].item()) if "index" in arrays else in_the_record
    return Replies(index, list(samples))


def _content(stored: StoredFile, run_folder: Path) -> bytes:
    file = run_folder / stored.file
    try:
        content = file.read_bytes()
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}") from None
    if hashlib.sha256(content).hexdigest() != stored.sha256:
        raise BadInput(f"{file} has changed since its run")
    return content


def _storable(array: Any) -> Any:
    """Returns the flat values. Bytes are kept as hashes, which compare just as well."""
    if array.dtype.kind != "O":
        return array.ravel()
    return np.array([hashlib.sha256(item).hexdigest()[:16] for item in array.flat], dtype="S16")
