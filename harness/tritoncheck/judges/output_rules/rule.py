"""What all rules share: lining a reply's arrays up with the reference's, and saying where they differ."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tritoncheck.judges.output_rules.padding import without_padding
from tritoncheck.record.stored_replies import SampleOutputs, as_format_1_has_it
from tritoncheck.support.privacy import private

NUMERIC = "biuf"  # NumPy's kinds of type


class CannotJudge(Exception):
    """The rule does not fit the output, or the user's function failed. That is neither a pass nor a difference."""


class Unlike(Exception):
    """Two replies cannot be lined up. The message completes "it ..."."""


class ReplyPair(NamedTuple):
    sample: int
    before: SampleOutputs
    after: SampleOutputs


class Mismatch(NamedTuple):
    sample: int
    share: float = 0  # the error, in a numeric tolerance's terms; infinite if no number describes it
    problem: str | None = None  # it completes "it ..."; None if the rule lets it pass


class OutputRule(ABC):
    """A rule studies its reference only once a reply differs, so identical outputs cost one comparison of bytes."""

    def __init__(self, name: str, reference: Sequence[SampleOutputs], *, is_padded: bool = False) -> None:
        self.name, self.reference = name, reference
        self.outputs = [name]  # all that it judges
        self._is_padded = is_padded

    def of_all(self, pairs: Iterable[ReplyPair]) -> Iterator[Mismatch]:
        return map(self.of_one, pairs)

    def of_one(self, pair: ReplyPair) -> Mismatch:
        try:
            return self._judge(pair)
        except Unlike as unlike:
            return Mismatch(pair.sample, math.inf, str(unlike))

    def of_the_next(self, pair: ReplyPair) -> Mismatch:
        """Like `of_one`, for one of a run of replies. A rule that spares a few values keeps count of them here."""
        return self.of_one(pair)

    @abstractmethod
    def _judge(self, pair: ReplyPair) -> Mismatch:
        """May raise Unlike."""

    def _reference_arrays(self) -> Iterator[Any]:
        return (array for sample in self.reference for array in sample.get(self.name, ()))

    def _lined_up(self, pair: ReplyPair) -> list[tuple[Any, Any]]:
        """Returns each response's array beside the reference's, with one shape and one kind of type."""
        lined_up = []
        for before, after in responses_of(self.name, pair):
            if self._is_padded and before.shape != after.shape:
                before, after = without_padding(before, after)
            if before.shape != after.shape:
                raise Unlike(other_shape(before, after))
            lined_up.append((before, after))
        return lined_up


def responses_of(name: str, pair: ReplyPair) -> list[tuple[Any, Any]]:
    """Returns each response's array beside the reference's, with one kind of type."""
    there, here = pair.before.get(name, ()), pair.after.get(name, ())
    if len(there) != len(here):
        raise Unlike(f"came in {len(here)} responses, not {len(there)}")
    responses = []
    for before, after in zip(there, here, strict=True):
        if {before.dtype.kind, after.dtype.kind} == {"O", "S"}:
            before, after = (as_format_1_has_it(each) if each.dtype.kind == "O" else each for each in (before, after))
        if before.dtype.kind != after.dtype.kind:
            raise Unlike(f"is {after.dtype}, not {before.dtype}")
        responses.append((before, after))
    return responses


def other_shape(before: Any, after: Any) -> str:
    return f"has the shape {list(after.shape)}, not {list(before.shape)}"


def are_identical(responses: Iterable[tuple[Any, Any]]) -> bool:
    for before, after in responses:
        if (before.dtype, before.shape) != (after.dtype, after.shape):
            return False
        if not (np.array_equal(before, after) if before.dtype.kind == "O" else before.tobytes() == after.tobytes()):
            return False
    return True


def is_whole(array: Any) -> bool:
    return array.dtype.kind != "f" or bool((array == array.round()).all())


def example(before: Any, after: Any, errors: Any) -> str:
    """Names the place of the largest error, and the two values there if they are numbers."""
    at = np.unravel_index(np.argmax(errors), np.shape(errors))
    place = f", at {list(map(int, at))}"
    if before.dtype.kind not in NUMERIC:
        return place
    form = "{:.7g} for {:.7g}" if before.dtype.kind == "f" else "{} for {}"
    return f"{place}: {private(form.format(after[at], before[at]))}"
