"""Cuts off the padding that an output gets from the longest row of its batch."""

from typing import Any

import numpy as np


def without_padding(before: Any, after: Any) -> tuple[Any, Any]:
    """Returns the part that both have, or the arrays as they are if the rest is no padding."""
    if before.ndim != after.ndim or (before.ndim > 1 and len(before) != len(after)):
        return before, after
    common = tuple(map(min, before.shape, after.shape))
    at_the_start, at_the_end = tuple(map(slice, common)), tuple(slice(-size or None, size and None) for size in common)
    fitting = [
        (before[kept], after[kept])
        for kept in (at_the_start, at_the_end)
        # A network computes something for its padded places too, so a reply's floats there may be anything.
        if _is_padding(before, kept) and (after.dtype.kind == "f" or _is_padding(after, kept))
    ]
    return min(fitting, key=lambda parts: _distance(*parts), default=(before, after))


def _is_padding(array: Any, kept: tuple[slice, ...]) -> bool:
    is_cut = np.ones(array.shape, bool)
    is_cut[kept] = False
    if not (cut := array[is_cut]).size:
        return True
    is_a_mask_that_grew = bool(cut[0]) and (array == cut[0]).all()
    return bool((cut == cut[0]).all() and not is_a_mask_that_grew)


def _distance(before: Any, after: Any) -> float:
    if before.dtype.kind == "f":
        return float(np.nansum(np.abs(before.astype(np.float64) - after)))
    return float(np.count_nonzero(before != after))
