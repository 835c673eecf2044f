"""Keeps all that a model replied under `private/`, so that any later sign-off can hold another server to it.

A file holds each array's bytes, then a table of contents as JSON, then that table's length. Arrays are written as they
come and read when they are needed, so that memory does not grow with the number of samples.
"""

import hashlib
import io
import json
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from tritoncheck.record.model_facts import Answers, TextReplies
from tritoncheck.record.stored_file import StoredFile
from tritoncheck.support.digests import file_digest
from tritoncheck.support.errors import BadInput
from tritoncheck.support.privacy import for_the_owner

MOST_STORED_BYTES = 16 << 30  # for each version of a model
_LENGTH = np.dtype("<u8")

SampleOutputs = Mapping[str, Sequence[Any]]  # by output, its array from each response


class Index(BaseModel):
    """Says what was asked, and holds the replies that are not tensors."""

    digests: list[str] = []  # two sides that share one of them were sent the same samples
    origins: list[str] = []  # the name of each sample
    inputs: list[str] = []  # the beginning of each sample, in words
    seconds: list[float] = []  # that each sample took
    errors: dict[int, str] = {}  # by sample
    labels: dict[str, dict[int, str]] | None = None  # by output and class; None if they were not asked for
    texts: list[TextReplies] = []
    replay: list[Any] | None = None  # in the form of judges/text_requests.py; None if there was none
    context_tokens: int | None = None


@dataclass
class Replies:
    index: Index = field(default_factory=Index)
    outputs: Sequence[SampleOutputs] = ()  # of the first samples, if not all fit

    def origin(self, sample: int) -> str:
        return self.index.origins[sample] if self.index.origins else f"sample {sample + 1}"


class _Place(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    start: int
    length: int


class _Contents(BaseModel):
    index: Index
    places: list[dict[str, list[_Place]]]  # by sample and output
    salt: str  # or the public hash would confirm a guess at the outputs


class _OnDisk(SampleOutputs):
    """One sample's outputs, which are read each time that they are asked for."""

    def __init__(self, file: Path, places: dict[str, list[_Place]]) -> None:
        self._file, self.places = file, places

    def __getitem__(self, name: str) -> list[Any]:
        places, arrays = self.places[name], []
        with self._file.open("rb") as stored:
            for place in places:
                stored.seek(place.start)
                arrays.append(_decoded(stored.read(place.length), place))
        return arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.places)

    def __len__(self) -> int:
        return len(self.places)


class RepliesFile:
    """Takes each sample's outputs as they come. `outputs` gives back those that it has."""

    def __init__(self, folder: Path, most_bytes: int = MOST_STORED_BYTES) -> None:
        self._file, self._most_bytes = folder / f"outputs-{secrets.token_hex(4)}.bin", most_bytes
        self._digest, self._size = hashlib.sha256(), 0
        self.outputs: list[_OnDisk] = []

    def add(self, sample: SampleOutputs) -> None:
        if self._size < self._most_bytes:
            places = {name: [self._add_array(array) for array in arrays] for name, arrays in sample.items()}
            self.outputs.append(_OnDisk(self._file, places))

    def finish(self, index: Index, run_folder: Path) -> StoredFile:
        contents = _Contents(index=index, places=[sample.places for sample in self.outputs], salt=secrets.token_hex())
        table = contents.model_dump_json().encode()
        self._write(table + np.array(len(table), _LENGTH).tobytes())
        name = str(self._file.relative_to(run_folder))
        return StoredFile(file=name, sha256=self._digest.hexdigest(), samples=len(self.outputs))

    def _add_array(self, array: Any) -> _Place:
        start = self._size
        self._write(_encoded(array))
        return _Place(array.dtype.str, array.shape, start, self._size - start)

    def _write(self, content: bytes) -> None:
        with open(self._file, "ab", opener=for_the_owner) as stored:
            self._size += stored.write(content)
        self._digest.update(content)


def store_replies(replies: Replies, folder: Path, run_folder: Path) -> StoredFile:
    file = RepliesFile(folder)
    for sample in replies.outputs:
        file.add(sample)
    return file.finish(replies.index, run_folder)


def read_replies(answers: Answers, run_folder: Path) -> Replies:
    """Raises BadInput if the file is lost or changed."""
    in_the_record = Index(digests=[answers.samples_digest], texts=answers.replies)
    if not (stored := answers.outputs):
        return Replies(in_the_record)
    if stored.file.endswith(".npz"):
        return Replies(in_the_record, _of_format_1(_unchanged(stored, run_folder), stored.samples))
    return read_stored(stored, run_folder)


def read_stored(stored: StoredFile, run_folder: Path) -> Replies:
    """Raises BadInput if the file is lost or changed."""
    file = _unchanged(stored, run_folder)
    with file.open("rb") as content:
        end = content.seek(-_LENGTH.itemsize, io.SEEK_END)
        length = int(np.frombuffer(content.read(), _LENGTH)[0])
        content.seek(end - length)
        contents = _Contents.model_validate_json(content.read(length))
    return Replies(contents.index, [_OnDisk(file, places) for places in contents.places])


def as_format_1_has_it(array: Any) -> Any:
    """Format 1 kept only a hash of each string."""
    hashes = [hashlib.sha256(item).hexdigest()[:16] for item in array.flat]
    return np.array(hashes, dtype="S16").reshape(array.shape)


def _unchanged(stored: StoredFile, run_folder: Path) -> Path:
    file = run_folder / stored.file
    try:
        file.stat()  # a lost file has a digest too
        digest = file_digest(file)
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}") from None
    if digest != stored.sha256:
        raise BadInput(f"{file} has changed since its run")
    return file


def _encoded(array: Any) -> bytes:
    if array.dtype.kind != "O":
        return bytes(array.tobytes())
    return np.array([len(item) for item in array.flat], _LENGTH).tobytes() + b"".join(array.flat)


def _decoded(content: bytes, place: _Place) -> Any:
    if np.dtype(place.dtype).kind != "O":
        return np.frombuffer(content, place.dtype).reshape(place.shape)
    strings = io.BytesIO(content)
    lengths = np.frombuffer(strings.read(math.prod(place.shape) * _LENGTH.itemsize), _LENGTH)
    return np.array([strings.read(length) for length in lengths.tolist()], object).reshape(place.shape)


def _of_format_1(file: Path, count: int) -> Sequence[SampleOutputs]:
    """Reads one flat array for each output, and the shapes that divide it."""
    samples: list[dict[str, list[Any]]] = [{} for _ in range(count)]
    with np.load(file, allow_pickle=False) as arrays:
        for number, (name, shapes) in enumerate(json.loads(arrays["shapes"].item()).items()):
            values, start = arrays[f"arr_{number}"], 0
            for sample, own in zip(samples, shapes, strict=True):
                for shape in own:
                    sample.setdefault(name, []).append(values[start : start + math.prod(shape)].reshape(shape))
                    start += math.prod(shape)
    return samples
