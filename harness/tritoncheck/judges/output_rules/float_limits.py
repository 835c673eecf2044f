"""The default rule for floats: an error must be small beside the output's size, and beside how much its slice varies.

A slice is the whole output, or all values that share one index on one axis.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tritoncheck.judges.output_rules.rule import is_whole
from tritoncheck.record.tolerances import FLOAT_TOLERANCE

_OF_SPREAD, _OF_MEDIAN, _DUST = 0.25, 2**-8, 1e-5  # the last is of the largest value, and no limit is below it
_PAST_THE_ROUNDING = 10  # times the largest error of the values that kept their size
_FEWEST_IN_A_SLICE, _LONGEST_SHORT_AXIS = 6, 16
_ALWAYS_WHOLE = 1024  # from here up, FP16 has no fractions
_HIGHEST_MASK, _MASK_RATIO = -9000, 50

SIZE = "its largest value"


@dataclass(frozen=True)
class Extent:
    """What all of a reference's samples say of one output, so that a sample near zero is not held to its own size."""

    largest: float
    masks_below: float  # a value at or under it, as -10000 and -1e9 may be, only marks its place as masked
    are_probabilities: bool
    are_ids: bool  # all are whole, though their type could hold fractions

    @classmethod
    def of(cls, arrays: Iterable[Any]) -> "Extent":
        lowest, largest, nearest_mask, are_ids = math.inf, 0.0, -math.inf, True
        for array in arrays:
            values = array[np.isfinite(array)]
            is_low = values <= _HIGHEST_MASK
            lowest = min(lowest, float(values.min(initial=math.inf)))
            largest = max(largest, float(np.abs(values).max(initial=0, where=~is_low)))
            nearest_mask = max(nearest_mask, float(values.max(initial=-math.inf, where=is_low)))
            are_ids = are_ids and is_whole(values) and largest < 2 ** np.finfo(array.dtype).nmant
        if 0 < largest * _MASK_RATIO < -nearest_mask < math.inf:
            return cls(largest, _HIGHEST_MASK, False, are_ids)
        return cls(max(largest, -lowest), -math.inf, lowest > 0 and largest <= 1, are_ids)


class FloatLimit(NamedTuple):
    beside: str  # what the errors are measured against
    share: float  # the least tolerance at which they all pass
    scale: Any  # by value: those to blame have errors over the tolerance times this


def float_limits(before: Any, errors: Any, after: Any, extent: Extent, tolerance: float) -> Iterator[FloatLimit]:
    """Yields each limit of the rule. Samples are on axis 0, and zero stands for NaN, masks and padding."""
    largest = max(extent.largest, float(np.finfo(before.dtype).tiny) / _DUST)
    size, dust = float(errors.max(initial=0)), largest * _DUST
    yield FloatLimit(SIZE, size / largest, largest)
    if size <= dust * tolerance / FLOAT_TOLERANCE:
        return
    if extent.are_probabilities:
        scale = (_OF_SPREAD * before + dust) / FLOAT_TOLERANCE
        yield FloatLimit("the probability itself", float((errors / scale).max()), scale)
    for axis in (None, *(axis for axis, length in enumerate(before.shape) if length > 1)):
        if before.size >= _FEWEST_IN_A_SLICE * (1 if axis is None else before.shape[axis]):
            old, error, new = (_slices(each, axis) for each in (before, errors, after))
            shape = [-1 if other == axis else 1 for other in range(before.ndim)]
            if (are_renumbered := _are_renumbered(old, new)).any():
                yield FloatLimit("whole numbers", math.inf, np.where(are_renumbered, 0, math.inf).reshape(shape))
            shares, scales = _beside_the_spread(old, error, dust)
            scale = np.where(shares > tolerance, scales, math.inf).reshape(shape)
            yield FloatLimit("how much its values vary", float(shares.max()), scale)


def limit_of_own_size(before: Any, errors: Any, extent: Extent) -> Iterator[FloatLimit]:
    """Keeps large values from hiding small ones, since rounding errs no more on small values than on large.

    Near zero, rounding alone may double a value. So the values that kept their size show how much rounding there is.
    """
    own = _OF_SPREAD * np.abs(before) + extent.largest * _DUST
    is_off = errors > own
    if is_off.any() and (kept_their_size := ~is_off & (before != 0)).any():
        scale = (own + _PAST_THE_ROUNDING * errors.max(initial=0, where=kept_their_size)) / FLOAT_TOLERANCE
        yield FloatLimit("the value itself", float((errors / scale).max()), scale)


def _slices(array: Any, axis: int | None) -> Any:
    return array.reshape(1, -1) if axis is None else np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)


def _are_renumbered(old: Any, new: Any) -> Any:
    """Tells of each slice whether it holds whole numbers, such as classes, of which most have changed."""
    found = np.zeros(len(old), bool)
    [whole] = np.nonzero(old[:, 0] == old[:, 0].round())  # which spares most slices a full reading
    old, new = old[whole], new[whole]
    are_whole = ((old == old.round()) & (new == new.round()) & (np.abs(old) < _ALWAYS_WHOLE)).all(axis=1)
    in_use = np.maximum(((old != 0) | (new != 0)).sum(axis=1), _FEWEST_IN_A_SLICE)
    found[whole] = are_whole & (2 * (old != new).sum(axis=1) > in_use)
    return found


def _beside_the_spread(old: Any, errors: Any, dust: float) -> tuple[Any, Any]:
    """Holds each slice's largest errors, in order, to its largest distances from its median."""
    values, half = np.sort(old), old.shape[1] // 2
    is_judged = (values[:, 1:] > values[:, :-1]).sum(axis=1) + 1 >= _FEWEST_IN_A_SLICE
    median = values[:, [half]]
    errors, distances = (np.sort(each)[:, -half:] for each in (errors, np.abs(values - median)))
    scales = (_OF_SPREAD * distances + _OF_MEDIAN * np.abs(median) + dust) / FLOAT_TOLERANCE
    shares = errors / scales
    # Zeros mean padding, or clipping as by ReLU, and say nothing of the spread. Then only the largest error counts.
    has_zeros = ~old.all(axis=1)
    is_judged &= ~has_zeros | (len(old) <= _LONGEST_SHORT_AXIS)
    worst = np.arange(len(old)), np.where(has_zeros, -1, shares.argmax(axis=1))
    return np.where(is_judged, shares[worst], 0), scales[worst]
