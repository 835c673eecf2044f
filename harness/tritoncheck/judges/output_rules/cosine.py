"""The rule for embeddings. Each row of a reply is one vector."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tritoncheck.judges.output_rules.rule import NUMERIC, CannotJudge, Mismatch, OutputRule, ReplyPair, are_identical
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import NamedRule
from tritoncheck.support.grouping import grouped

LEAST_COSINE, _LENGTH = 0.95, 0.1
FEWEST_IN_A_VECTOR = 16  # a shorter one may fall near another by chance
_VALUES_IN_A_SKETCH, _ROWS_IN_A_GROUP = 512, 1024
_ROUNDING = 0.01  # of a vector's length


class Cosine(OutputRule):
    def __init__(self, name: str, reference: Sequence[SampleOutputs], settings: NamedRule) -> None:
        super().__init__(name, reference, is_padded=settings.padded)
        self._least = LEAST_COSINE if settings.least is None else settings.least
        self._length = _LENGTH if settings.length is None else settings.length
        self._sketches = lru_cache(4)(self._sketches_of)

    def _judge(self, pair: ReplyPair) -> Mismatch:
        if are_identical(responses := self._lined_up(pair)):
            return Mismatch(pair.sample)
        for before, after in responses:
            if before.dtype.kind not in NUMERIC:
                raise CannotJudge("the rule cosine needs numbers")
            there, here = _vectors(before), _vectors(after)
            for row, (old, new) in enumerate(zip(there, here, strict=True)):
                if problem := self._of_a_vector(pair.sample, old.astype(np.float64), new.astype(np.float64)):
                    return Mismatch(
                        pair.sample, math.inf, f"{problem}, in row {row + 1}" if len(there) > 1 else problem
                    )
        return Mismatch(pair.sample, math.inf)

    def _of_a_vector(self, sample: int, before: Any, after: Any) -> str | None:
        if np.array_equal(before, after, equal_nan=True):
            return None
        old_length, new_length = np.linalg.norm(before), np.linalg.norm(after)
        if not 0 < old_length * new_length < math.inf:
            return "differs, and one of the two is zero or not finite"
        if (cosine := before @ after / (old_length * new_length)) < self._least:
            return f"has a cosine of {cosine:.3f} (the least is {self._least:g})"
        if (change := abs(new_length / old_length - 1)) > self._length:
            return f"differs in length by {change:.1%} (the most is {self._length * 100:g}%)"
        return (
            "is much nearer another sample's vector than its own" if self._is_anothers(sample, before, after) else None
        )

    def _is_anothers(self, sample: int, before: Any, after: Any) -> bool:
        """Some models give every input much the same direction, so a cosine alone would let mixed rows pass."""
        old, new = _sketch(before), _sketch(after)
        distance = np.linalg.norm(new - old)
        if len(before) < FEWEST_IN_A_VECTOR or distance <= _ROUNDING * np.linalg.norm(old):
            return False
        others = self._sketches(sample // self._samples_in_a_group).get(len(before), old[None])
        return bool((np.linalg.norm(others - new.astype(np.float32), axis=1) < distance / 2).any())

    @cached_property
    def _samples_in_a_group(self) -> int:
        return max(_ROWS_IN_A_GROUP // max(len(_vectors(next(self._reference_arrays()))), 1), 2)

    def _sketches_of(self, group: int) -> dict[int, Any]:
        """Returns, by a vector's size, those of the samples that were sent at about the same time."""
        samples = self.reference[group * self._samples_in_a_group : (group + 1) * self._samples_in_a_group]
        vectors = (vector for sample in samples for array in sample.get(self.name, ()) for vector in _vectors(array))
        by_size = grouped(((len(each), _sketch(each).astype(np.float32)) for each in vectors), lambda each: each[0])
        return {size: np.stack([sketch for _, sketch in alike]) for size, alike in by_size.items()}


def _vectors(array: Any) -> Any:
    return array.reshape(len(array), math.prod(array.shape[1:])) if array.ndim > 1 else array.reshape(1, array.size)


def _sketch(vector: Any) -> Any:
    return vector[:: len(vector) // _VALUES_IN_A_SKETCH | 1]  # an odd step meets every column of an even width
