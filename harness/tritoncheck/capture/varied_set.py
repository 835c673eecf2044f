"""Keeps a bounded set of one model's samples on disk, in which a rare kind of request outlives a common one."""

import hashlib
import pickle
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from tritoncheck.samples.kserve import is_kserve_body
from tritoncheck.samples.recorded import RecordedSample
from tritoncheck.support.folders import write_whole

MOST_SAMPLES, MOST_BYTES = 100, 256 << 20


class KeptFile(NamedTuple):
    path: Path
    size: int


class VariedSet:
    """Of each kind it keeps the lowest hashes. That drops repeats, and favours neither early nor late requests."""

    def __init__(self, folder: Path) -> None:
        self.count = 0
        self._folder = folder
        self._kinds: dict[Hashable, dict[bytes, KeptFile]] = {}  # each by its hash
        self._bytes = 0
        self._written = 0

    def offer(self, way_in: str, version: str, steps: list[bytes]) -> None:
        """Takes a sample whose steps are pickled bodies, which is the cheapest form to hash and to hold."""
        size = sum(map(len, steps))
        digest = hashlib.blake2b(b"".join(steps), digest_size=16).digest()
        kind = (way_in, version, size.bit_length(), len(steps).bit_length(), _outline(pickle.loads(steps[0])))
        if digest in self._kinds.get(kind, ()):
            return
        file = KeptFile(self._folder / f"{self._written + 1:06}.json", size)
        self._kinds.setdefault(kind, {})[digest] = file
        self.count, self._bytes = self.count + 1, self._bytes + size
        while self.count > MOST_SAMPLES or self._bytes > MOST_BYTES:
            self._drop(*self._most_dispensable())
        if digest not in self._kinds.get(kind, ()):
            return
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            write_whole(file.path, RecordedSample(way_in, list(map(pickle.loads, steps)), version).as_json(), 0o600)
            self._written += 1
        except OSError:
            self._drop(kind, digest)
            raise

    def _most_dispensable(self) -> tuple[Hashable, bytes]:
        most = max(map(len, self._kinds.values()))
        fullest = (kind for kind, files in self._kinds.items() if len(files) == most)
        return max(((kind, max(self._kinds[kind])) for kind in fullest), key=lambda pair: pair[1])

    def _drop(self, kind: Hashable, digest: bytes) -> None:
        file = self._kinds[kind].pop(digest)
        if not self._kinds[kind]:
            del self._kinds[kind]
        self.count, self._bytes = self.count - 1, self._bytes - file.size
        file.path.unlink(missing_ok=True)


def _outline(body: dict[str, Any]) -> Hashable:
    """Returns which inputs, outputs and parameters a request has, and its sizes to within a factor of two."""
    if not is_kserve_body(body):
        nested = body.get("parameters")
        return frozenset(body), frozenset(nested if isinstance(nested, dict) else ()), body.get("stream") is True
    inputs = frozenset((each["name"], *(int(size).bit_length() for size in each["shape"])) for each in body["inputs"])
    return inputs, frozenset(each["name"] for each in body["outputs"]), frozenset(body["parameters"])
