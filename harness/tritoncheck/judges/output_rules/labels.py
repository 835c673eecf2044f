"""The rules for values that are either equal or not: integers, booleans, strings and labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tritoncheck.judges.output_rules.float_limits import Extent
from tritoncheck.judges.output_rules.rule import (
    CannotJudge,
    Mismatch,
    OutputRule,
    ReplyPair,
    Unlike,
    are_identical,
    example,
)
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import NamedRule

SHARE_OF_LABELS, FEWEST_TO_SPARE_ONE = 0.02, 8
_MOST_OF_ONE_SAMPLE = 0.25  # so that many right samples cannot make up for one that is another's
_NEAR_TIE = 0.04  # of the largest score


class EqualValues(OutputRule):
    """Lets a share of all samples' values differ. With no share, it is the default for labels."""

    def __init__(
        self, name: str, reference: Sequence[SampleOutputs], share: float | None, *, is_padded: bool = False
    ) -> None:
        super().__init__(name, reference, is_padded=is_padded)
        self._share, self._spares_one = SHARE_OF_LABELS if share is None else share, share is None
        self._counts_so_far: dict[int, int] = {}  # by sample, the most values that have differed in one reply

    def of_all(self, pairs: Iterable[ReplyPair]) -> Iterator[Mismatch]:
        counts: dict[int, int] = {}
        sizes: dict[int, int] = {}
        spared = []
        for pair in pairs:
            mismatch, count, sizes[pair.sample] = self._counted(pair)
            counts[pair.sample] = max(count, counts.get(pair.sample, 0))
            if self._may_spare(count, sizes[pair.sample]):
                spared.append(mismatch)
            else:
                yield mismatch
        count, size = sum(counts.values()), max(sum(sizes.values()), 1)
        for mismatch in spared:
            yield Mismatch(mismatch.sample, count / size, None if self._allows(count, size) else mismatch.problem)

    def of_the_next(self, pair: ReplyPair) -> Mismatch:
        mismatch, count, size = self._counted(pair)
        if not self._may_spare(count, size):
            return mismatch
        counts = self._counts_so_far
        counts[pair.sample] = max(count, counts.get(pair.sample, 0))
        total = sum(counts.copy().values())  # other threads may be adding to it
        return Mismatch(pair.sample, total / self._size, None if self._allows(total, self._size) else mismatch.problem)

    def _judge(self, pair: ReplyPair) -> Mismatch:
        mismatch, count, size = self._counted(pair)
        return mismatch._replace(problem=None) if 0 < count <= self._share * size else mismatch

    @cached_property
    def _size(self) -> int:
        return sum(array.size for array in self._reference_arrays())

    def _allows(self, count: int, size: int) -> bool:
        return count <= max(self._share * size, self._spares_one and size >= FEWEST_TO_SPARE_ONE)

    def _may_spare(self, count: int, size: int) -> bool:
        return self._share > 0 and 0 < count <= max(1, size * max(self._share, _MOST_OF_ONE_SAMPLE))

    def _counted(self, pair: ReplyPair) -> tuple[Mismatch, int, int]:
        """Also returns how many of the reply's values differ, and how many it has."""
        try:
            responses = self._lined_up(pair)
        except Unlike as unlike:
            return Mismatch(pair.sample, math.inf, str(unlike)), 0, 0
        size = sum(before.size for before, _ in responses)
        differing = [] if are_identical(responses) else [before != after for before, after in responses]
        counts = [int(np.count_nonzero(each)) for each in differing]
        if not (count := sum(counts)):
            return Mismatch(pair.sample), 0, size
        worst = int(np.argmax(counts))
        allowed = f"the tolerance is {self._share * 100:g}%"
        problem = f"differs in {count:,} of {size:,} values ({allowed}){example(*responses[worst], differing[worst])}"
        return Mismatch(pair.sample, count / size, problem), count, size


class ScoredLabels(OutputRule):
    """Lets a label change where the reference nearly chose it. The output is the labels, or else their scores."""

    def __init__(self, name: str, reference: Sequence[SampleOutputs], settings: NamedRule) -> None:
        super().__init__(name, reference, is_padded=settings.padded)
        self._scores = name if settings.scores is None else str(settings.scores)
        self._share = _NEAR_TIE if settings.share is None else settings.share

    def _judge(self, pair: ReplyPair) -> Mismatch:
        if are_identical(responses := self._lined_up(pair)):
            return Mismatch(pair.sample)
        for number, (before, after) in enumerate(responses):
            if self._scores != self.name:
                scores = self._scores_for(before, pair.before.get(self._scores, ())[number : number + 1])
            elif (np.isnan(after) != np.isnan(before)).any():
                return Mismatch(pair.sample, math.inf, "has NaN in other places")
            else:
                scores, before, after = before, before.argmax(axis=-1), after.argmax(axis=-1)
            if (is_wrong := (before != after) & ~self._is_near_the_best(scores, after)).any():
                problem = f"has another label, though the choice was clear{example(before, after, is_wrong)}"
                return Mismatch(pair.sample, math.inf, problem)
        return Mismatch(pair.sample, math.inf)

    def _scores_for(self, labels: Any, found: Sequence[Any]) -> Any:
        if not found or found[0].dtype.kind != "f" or math.prod(found[0].shape[:-1]) != labels.size:
            raise CannotJudge(f"{self._scores} does not hold a row of scores for each label")
        if labels.dtype.kind not in "iuf":
            raise CannotJudge(f"only labels that are numbers can be looked up in {self._scores}")
        return found[0].reshape(*labels.shape, found[0].shape[-1])

    def _is_near_the_best(self, scores: Any, labels: Any) -> Any:
        is_a_class = np.isin(labels, np.arange(scores.shape[-1]))
        chosen = np.take_along_axis(scores, np.where(is_a_class, labels, 0).astype(int)[..., None], axis=-1)[..., 0]
        return is_a_class & (chosen >= scores.max(axis=-1) - self._share * self._largest_score)

    @cached_property
    def _largest_score(self) -> float:
        return Extent.of(array for sample in self.reference for array in sample.get(self._scores, ())).largest
