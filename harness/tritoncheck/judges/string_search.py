"""Finds text that repeats, within a string or between several, in near-linear time and without splitting words."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

SMALLEST_PROBE = 8


class Repetition(NamedTuple):
    """Says that `text[start:end]` is `unit` over and over, perhaps ending part of the way through it."""

    start: int
    end: int
    unit: str

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def repeats(self) -> float:
        return self.length / len(self.unit)


def runs(text: str) -> list[Repetition]:
    """Returns the runs of two or more repeats, in order. Those under 16 characters or three repeats may be missed.

    A piece of a run turns up again one unit later. Pieces of doubling size find units of any length.
    """
    found: dict[tuple[int, int], Repetition] = {}
    size = SMALLEST_PROBE
    while size < len(text):
        at = 0
        while at + size < len(text):
            again = text.find(text[at : at + size], at + 1, at + 3 * size)
            if again >= 0:
                period = again - at
                start, end = _match_around(text, at, text, again)
                if end - start >= period:
                    found.setdefault(
                        (start, end + period), Repetition(start, end + period, text[start : start + period])
                    )
                at = max(at, end - size)
            at += size // 2
        size *= 2
    return sorted(found.values())


def shared_stretches(text: str, sources: Iterable[str], length: int) -> Iterator[tuple[int, int]]:
    """Yields the spans of `text`, at least `length` long, that are also in one of `sources`."""
    # However a stretch of that length lies in its source, it covers one of these pieces.
    step = length // 3
    size = length - step + 1
    pieces: dict[str, tuple[str, int]] = {}
    for source in sources:
        for offset in range(0, len(source) - size + 1, step):
            pieces.setdefault(source[offset : offset + size], (source, offset))
    at = 0
    while pieces and at + size <= len(text):
        if place := pieces.get(text[at : at + size]):
            start, end = _match_around(text, at, *place)
            if end - start >= length:
                yield start, end
                at = end - step
        at += 1


def common_prefix(a: str, b: str) -> int:
    return _match_around(a, 0, b, 0)[1]


def _match_around(a: str, i: int, b: str, j: int) -> tuple[int, int]:
    """Returns the widest span of `a` around `i` that agrees with `b` around `j`."""
    before = _reach(lambda near, far: a[i - far : i - near] == b[j - far : j - near], min(i, j))
    after = _reach(lambda near, far: a[i + near : i + far] == b[j + near : j + far], min(len(a) - i, len(b) - j))
    return i - before, i + after


def _reach(agrees: Callable[[int, int], bool], limit: int) -> int:
    """Returns how far two texts agree. It advances in strides, so that the comparing is done in C."""
    reached, stride = 0, 1
    while stride:
        if reached + stride <= limit and agrees(reached, reached + stride):
            reached += stride
            stride *= 2
        else:
            stride //= 2
    return reached
