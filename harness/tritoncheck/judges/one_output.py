"""Judges whether two sets of one output's values are the same. docs/reference/comparing.md gives the rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tritoncheck.support.privacy import private

FLOAT_TOLERANCE = 0.02
LONGEST_SHORT_AXIS, TOLERANCE_OF_AN_INDEX = 16, 0.25
_ROUNDING = 1e-5  # of the whole output's magnitude; an index is not held to less than this
_MASKS_BELOW, _MASK_RATIO, _LOWEST_HALF = -9000, 50, -65504

Arrays = Sequence[Any]


@dataclass(frozen=True)
class Mismatch:
    share: float  # the error, in the tolerance's terms; infinite if the values cannot be lined up
    problem: str | None = None  # None if it is within the tolerance
    array: int = 0  # the one that differs most


def default_tolerance(has_floats: bool) -> float:
    return FLOAT_TOLERANCE if has_floats else 0


class OutputRule:
    """Holds the magnitudes of one output over all samples, so that a sample near zero is not held to its own."""

    def __init__(self, reference: Arrays, tolerance: float | None = None) -> None:
        self._is_float = any(array.dtype.kind == "f" for array in reference)
        self._tolerance = default_tolerance(self._is_float) if tolerance is None else tolerance
        self._mask_below = -math.inf
        self._magnitude = 0.0
        self._by_index: dict[int, Any] = {}
        if self._is_float:
            self._mask_below = _mask_threshold(reference)
            sizes = [np.abs(self._plain(array)) for array in reference]
            self._magnitude = max(float(size.max(initial=0)) for size in sizes)
            self._by_index = {axis: _largest_by_index(sizes, axis) for axis in _short_axes(reference)}

    def mismatch(self, before: Arrays, after: Arrays, *, alone: bool = False) -> Mismatch:
        """With `alone`, these are one sample of an output that differs, and any of its labels that differs counts."""
        if len(before) != len(after):
            return Mismatch(math.inf, f"came in {len(after)} responses, not {len(before)}")
        for place, (one, other) in enumerate(zip(before, after, strict=True)):
            if one.shape != other.shape:
                return Mismatch(math.inf, f"has the shape {list(other.shape)}, not {list(one.shape)}", place)
            if one.dtype.kind != other.dtype.kind:
                return Mismatch(math.inf, f"is {other.dtype}, not {one.dtype}", place)
        if not before:
            return Mismatch(0)
        return self._of_floats(before, after) if self._is_float else self._of_others(before, after, alone)

    def _of_others(self, before: Arrays, after: Arrays, alone: bool) -> Mismatch:
        differing = [one != other for one, other in zip(before, after, strict=True)]
        counts, total = list(map(np.count_nonzero, differing)), sum(array.size for array in before)
        share, place = float(sum(counts) / max(total, 1)), int(np.argmax(counts))
        if share <= (0 if alone else self._tolerance):
            return Mismatch(share, None, place)
        where = _example(before[place], after[place], differing[place])
        return Mismatch(share, f"differs in {sum(counts):,} of {total:,} values{self._allowed}{where}", place)

    def _of_floats(self, before: Arrays, after: Arrays) -> Mismatch:
        errors = []
        for place, (one, other) in enumerate(zip(before, after, strict=True)):
            if (other_kind := self._kinds(one) != self._kinds(other)).any():
                problem = f"has NaN, infinity or mask values in other places{_example(one, other, other_kind)}"
                return Mismatch(math.inf, problem, place)
            if self._masks_differ(one, other):
                return Mismatch(math.inf, f"has other values below {_MASKS_BELOW}", place)
            errors.append(np.abs(self._plain(one) - self._plain(other)))
        largest = [float(error.max(initial=0)) for error in errors]
        place = int(np.argmax(largest))
        share = largest[place] / self._magnitude if self._magnitude else math.inf if largest[place] else 0
        if share > self._tolerance:
            example = _example(before[place], after[place], errors[place])
            size = f"{share:.1%} of its largest value" if self._magnitude else "more than its zeros allow"
            return Mismatch(share, f"is off by {size}{self._allowed}{example}", place)
        for number, (one, error) in enumerate(zip(before, largest, strict=True)):
            own = float(np.abs(self._plain(one)).max(initial=0))
            if error > max(own * max(TOLERANCE_OF_AN_INDEX, self._tolerance), self._magnitude * self._tolerance / 2):
                example = _example(one, after[number], errors[number])
                return Mismatch(share, f"is off by over a quarter of one sample's own size{example}", number)
        for axis, magnitudes in self._by_index.items():
            allowed = np.maximum(magnitudes * max(TOLERANCE_OF_AN_INDEX, self._tolerance), self._magnitude * _ROUNDING)
            for place, error in enumerate(errors):
                if (over := np.flatnonzero(_largest_by_index([error], axis) > allowed)).size:
                    where = f"index {over[0]} of axis {error.ndim + axis}"
                    return Mismatch(share, f"is off by over a quarter of the largest value at {where}", place)
        return Mismatch(share, None, place)

    @property
    def _allowed(self) -> str:
        return f" (the tolerance is {self._tolerance * 100:g}%)"

    def _masks_differ(self, one: Any, other: Any) -> bool:
        """Tells whether a mask has changed by more than rounding, or than the lowest value of another type."""
        masked = self._kinds(one) == 3
        before, after = (np.maximum(array[masked].astype(np.float64), _LOWEST_HALF) for array in (one, other))
        return not np.allclose(after, before, rtol=self._tolerance, atol=0)

    def _plain(self, array: Any) -> Any:
        """Returns the values with zero in place of each that is no ordinary number."""
        return np.where(self._kinds(array) == 0, array, 0).astype(np.float64)

    def _kinds(self, array: Any) -> Any:
        is_masked = array.astype(np.float64) <= self._mask_below
        return np.select([np.isnan(array), array == math.inf, is_masked], [1, 2, 3], 0)


def _example(before: Any, after: Any, errors: Any) -> str:
    """Names the place of the largest error, and the two values there if they are numbers."""
    at = np.unravel_index(errors.argmax(), errors.shape)
    place = f", at {list(map(int, at))}"
    if before.dtype.kind not in "biuf":
        return place
    form = "{:.5g} for {:.5g}" if before.dtype.kind == "f" else "{} for {}"
    return f"{place}: {private(form.format(after[at], before[at]))}"


def _mask_threshold(arrays: Arrays) -> float:
    """Returns the value at or under which a number only marks a position as masked, as -10000 and -1e9 do."""
    finite = [array[np.isfinite(array)].astype(np.float64) for array in arrays]
    lowest = min(float(values.min(initial=0)) for values in finite)
    rest = [np.abs(values[values > _MASKS_BELOW]) for values in finite]
    largest = max(float(values.max(initial=0)) for values in rest)
    nearest_mask = max(float(values[values <= _MASKS_BELOW].max(initial=lowest)) for values in finite)
    are_masks = lowest <= _MASKS_BELOW and 0 < largest * _MASK_RATIO < -nearest_mask
    return _MASKS_BELOW if are_masks else -math.inf


def _short_axes(arrays: Arrays) -> list[int]:
    """Returns the axes, counted from the last, that have the same few entries in every array."""
    axes = range(-min(array.ndim for array in arrays), 0)
    lengths = {axis: {array.shape[axis] for array in arrays} for axis in axes}
    return [axis for axis, seen in lengths.items() if len(seen) == 1 and 1 < min(seen) <= LONGEST_SHORT_AXIS]


def _largest_by_index(arrays: Arrays, axis: int) -> Any:
    others = [tuple(other for other in range(array.ndim) if other != array.ndim + axis) for array in arrays]
    return np.max([array.max(axis=rest, initial=0) for array, rest in zip(arrays, others, strict=True)], axis=0)
