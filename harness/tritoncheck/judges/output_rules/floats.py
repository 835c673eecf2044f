"""Applies the default rule for floats to any number of replies, a block of them at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tritoncheck.judges.output_rules.float_limits import SIZE, Extent, FloatLimit, float_limits, limit_of_own_size
from tritoncheck.judges.output_rules.rule import (
    Mismatch,
    OutputRule,
    ReplyPair,
    Unlike,
    are_identical,
    example,
)
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import FLOAT_TOLERANCE

VALUES_IN_A_BLOCK = 1 << 20
_VALUES_OF_COMPANY, _MOST_COMPANY = 1 << 13, 32  # a small reply has too few values to show how much they vary
_LOWEST_HALF = -65504
_ROUNDING = 0.5  # any further from a whole number is nearer to another


class _Response(NamedTuple):
    sample: int
    before: Any
    after: Any


class Floats(OutputRule):
    def __init__(
        self,
        name: str,
        reference: Sequence[SampleOutputs],
        tolerance: float | None,
        *,
        is_padded: bool = False,
        is_absolute: bool = False,
    ) -> None:
        super().__init__(name, reference, is_padded=is_padded)
        self._tolerance = FLOAT_TOLERANCE if tolerance is None else tolerance
        self._is_absolute = is_absolute  # its values only look like probabilities, as similarities may

    def of_all(self, pairs: Iterable[ReplyPair]) -> Iterator[Mismatch]:
        return self._in_blocks(pairs, holds_own_size=not self._is_absolute)

    def _in_blocks(self, pairs: Iterable[ReplyPair], *, holds_own_size: bool) -> Iterator[Mismatch]:
        block: list[_Response] = []
        shape: tuple[int, ...] = ()
        for pair in pairs:
            try:
                responses = [_Response(pair.sample, *arrays) for arrays in self._lined_up(pair)]
            except Unlike as unlike:
                yield Mismatch(pair.sample, math.inf, str(unlike))
                continue
            for response in responses:
                own = response.before.shape
                shape = tuple(map(max, shape, own)) if len(shape) == len(own) else own
                if block and (block[0].before.ndim != len(own) or len(block) * math.prod(shape) >= VALUES_IN_A_BLOCK):
                    yield from self._of_a_block(block, holds_own_size=holds_own_size)
                    block, shape = [], own
                block.append(response)
        yield from self._of_a_block(block, holds_own_size=holds_own_size)

    def _judge(self, pair: ReplyPair) -> Mismatch:
        if are_identical(self._lined_up(pair)):
            return Mismatch(pair.sample)
        company = (ReplyPair(number, outputs, outputs) for number, outputs in self._company if number != pair.sample)
        # The company has no errors, so it cannot show how much rounding there is.
        mismatches = self._in_blocks([pair, *company], holds_own_size=False)
        return max(mismatches, key=lambda mismatch: (bool(mismatch.problem), mismatch.share))

    @cached_property
    def _extent(self) -> Extent:
        extent = Extent.of(self._reference_arrays())
        return replace(extent, are_probabilities=False) if self._is_absolute else extent

    @cached_property
    def _company(self) -> list[tuple[int, SampleOutputs]]:
        company: list[tuple[int, SampleOutputs]] = []
        size = 0
        for number, sample in enumerate(islice(self.reference, _MOST_COMPANY)):
            arrays = sample.get(self.name, ())
            if (size := size + sum(array.size for array in arrays)) > _VALUES_OF_COMPANY:
                break
            company.append((number, {self.name: arrays}))
        return company

    def _of_a_block(self, block: Sequence[_Response], *, holds_own_size: bool) -> list[Mismatch]:
        if are_identical((each.before, each.after) for each in block):
            return []
        with np.errstate(all="ignore"):
            before, after = _stacked([each.before for each in block], [each.after for each in block])
            is_ordinary = np.isfinite(before) & (before > self._extent.masks_below)
            if (is_changed := self._changed_specials(before, after, is_ordinary)).any():
                others = [response for response, own in zip(block, is_changed, strict=True) if not own.any()]
                blamed = _blamed(block, is_changed, "has other NaN, infinity or mask values")
                return blamed + self._of_a_block(others, holds_own_size=holds_own_size)
            before[~is_ordinary] = after[~is_ordinary] = 0
            errors = np.abs(after - before)
            if self._extent.are_ids and self._tolerance <= FLOAT_TOLERANCE and (errors > _ROUNDING).any():
                return _blamed(block, errors > _ROUNDING, "has other whole numbers")
            limits = list(float_limits(before, errors, after, self._extent, self._tolerance))
            limits += limit_of_own_size(before, errors, self._extent) if holds_own_size else ()
            share = max(limit.share for limit in limits)
            if broken := next((limit for limit in limits if limit.share > self._tolerance), None):
                return [Mismatch(block[0].sample, share), *self._over(broken, block, errors)]
        return [Mismatch(block[0].sample, share)]

    def _changed_specials(self, before: Any, after: Any, is_ordinary: Any) -> Any:
        is_changed = ~np.isfinite(after)
        # A mask may be rounded, or be the lowest value of another type.
        old, new = (np.maximum(each[~is_ordinary], _LOWEST_HALF) for each in (before, after))
        is_changed[~is_ordinary] = ~np.isclose(new, old, rtol=self._tolerance, atol=0, equal_nan=True)
        return is_changed

    def _over(self, limit: FloatLimit, block: Sequence[_Response], errors: Any) -> Iterator[Mismatch]:
        shares = np.nan_to_num(errors.astype(np.float64) / limit.scale, nan=0, posinf=math.inf)
        worst = shares.max()
        for response, own in zip(block, shares, strict=True):
            if (share := float(own.max(initial=0))) > self._tolerance or share == worst:
                yield Mismatch(response.sample, share, self._problem(limit, share) + _example(response, own))

    def _problem(self, limit: FloatLimit, share: float) -> str:
        allowed = f"the tolerance is {self._tolerance * 100:g}%"
        if not self._extent.largest:
            return "is not zero"
        if limit.beside == SIZE:
            return f"is off by {_percent(share)} of {SIZE} ({allowed})"
        if math.isinf(limit.share):
            return f"has other {limit.beside} in most of a row or column"
        return f"is off by too much beside {limit.beside} ({allowed})"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{share * 100:.1g}%"


def _stacked(before: Sequence[Any], after: Sequence[Any]) -> tuple[Any, Any]:
    shape = map(max, zip(*(array.shape for array in before), strict=True))
    dtype = np.result_type(np.float32, *{array.dtype for array in (*before, *after)})
    stacks = np.zeros((2, len(before), *shape), dtype)
    for stack, arrays in zip(stacks, (before, after), strict=True):
        for row, array in enumerate(arrays):
            stack[(row, *map(slice, array.shape))] = array
    return stacks[0], stacks[1]


def _blamed(block: Sequence[_Response], is_wrong: Any, problem: str) -> list[Mismatch]:
    wrong = [(response, own) for response, own in zip(block, is_wrong, strict=True) if own.any()]
    return [Mismatch(response.sample, math.inf, problem + _example(response, own)) for response, own in wrong]


def _example(response: _Response, padded_errors: Any) -> str:
    return example(response.before, response.after, padded_errors[tuple(map(slice, response.before.shape))])
