"""The rules for lists of ids, such as a search gives. Each list lies along the last axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tritoncheck.judges.output_rules.rule import (
    Mismatch,
    OutputRule,
    ReplyPair,
    Unlike,
    are_identical,
    other_shape,
    responses_of,
)
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import NamedRule

_SHARE, _PLACES = 0.1, 3


class Ids(OutputRule):
    def __init__(self, name: str, reference: Sequence[SampleOutputs], settings: NamedRule) -> None:
        super().__init__(name, reference)
        self._is_ranked = settings.rule == "ranked_ids"
        self._share = _SHARE if settings.share is None else settings.share

    def _judge(self, pair: ReplyPair) -> Mismatch:
        if are_identical(responses := responses_of(self.name, pair)):
            return Mismatch(pair.sample)
        for before, after in responses:
            if before.shape[:-1] != after.shape[:-1]:
                raise Unlike(other_shape(before, after))
            for row in np.ndindex(before.shape[:-1]):
                if problem := self._of_a_list(_places(before[row]), _places(after[row])):
                    return Mismatch(pair.sample, math.inf, f"{problem}, at {list(row)}" if row else problem)
        return Mismatch(pair.sample, math.inf)

    def _of_a_list(self, before: dict[Any, int], after: dict[Any, int]) -> str | None:
        length = len(before)
        lost, gained = len(before.keys() - after.keys()), len(after.keys() - before.keys())
        # However short the list, one id may go only if most stay, and a reversed list never passes.
        may_change = max(min(1, (length - 1) // 2), self._share * length) if self._share else 0
        may_move = max(min(_PLACES, length - 2), self._share * length) if self._share else 0
        if max(lost, gained) > may_change:
            return f"loses {lost:,} of {length:,} ids, and gains {gained:,}"
        moved = max((abs(after.get(each, length) - place) for each, place in before.items()), default=0)
        return f"moves an id by {moved:,} of {length:,} places" if self._is_ranked and moved > may_move else None


def _places(ids: Any) -> dict[Any, int]:
    """An id that repeats, as padding does, counts once."""
    return {each: place for place, each in enumerate(dict.fromkeys(np.atleast_1d(ids).tolist()))}
