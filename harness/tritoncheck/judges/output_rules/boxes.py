"""The rule for a detector: each box has a partner, in any order, unless it scores near the detector's threshold."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tritoncheck.judges.output_rules.box_layout import BoxLayout, Detections
from tritoncheck.judges.output_rules.rule import (
    CannotJudge,
    Mismatch,
    OutputRule,
    ReplyPair,
    Unlike,
    are_identical,
    responses_of,
)
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import NamedRule
from tritoncheck.support.privacy import private

_LEAST_OVERLAP, _MARGIN = 0.5, 0.1
_OF_THE_RANGE, _OF_OTHER_COLUMNS, _OUTLINE = 0.2, 0.1, 1e-3


class _OfAllBoxes(NamedTuple):
    """What all of the reference's boxes have in common."""

    sure_from: float  # a box with a lower score may come and go
    are_corners: bool  # or else a centre and a size
    largest_coordinate: float
    largest_of_the_rest: Any  # by column


class Boxes(OutputRule):
    def __init__(self, layout: BoxLayout, reference: Sequence[SampleOutputs], settings: NamedRule) -> None:
        super().__init__(layout.boxes, reference)
        self.outputs, self._layout = layout.outputs, layout
        self._least = _LEAST_OVERLAP if settings.least is None else settings.least
        self._margin = _MARGIN if settings.margin is None else settings.margin

    def _judge(self, pair: ReplyPair) -> Mismatch:
        if all([are_identical(responses_of(name, pair)) for name in self.outputs]):  # noqa: C419 (each may raise)
            return Mismatch(pair.sample)
        overall = self._of_all_boxes
        there, here = list(self._layout.images(pair.before)), list(self._layout.images(pair.after))
        if len(there) != len(here):
            raise Unlike(f"has boxes for {len(here)} images, not {len(there)}")
        for row, (before, after) in enumerate(zip(there, here, strict=True)):
            if before.rest.shape[1] != after.rest.shape[1]:
                raise Unlike("has another number of columns")
            if problem := self._of_an_image(before, after, overall):
                return Mismatch(pair.sample, math.inf, f"{problem}, in row {row + 1}" if len(there) > 1 else problem)
        return Mismatch(pair.sample, math.inf)

    def _of_an_image(self, before: Detections, after: Detections, overall: _OfAllBoxes) -> str | None:
        before, after = (each._replace(coordinates=_corners(each.coordinates, overall)) for each in (before, after))
        lone_before, lone_after = np.ones(len(before.scores), bool), np.ones(len(after.scores), bool)
        for verb, own, own_are_lone, others, others_are_lone in (
            ("loses", before, lone_before, after, lone_after),
            ("gains", after, lone_after, before, lone_before),
        ):
            must_pair = own_are_lone & ~(own.scores < overall.sure_from)
            for box in sorted(np.flatnonzero(must_pair).tolist(), key=lambda box: -own.scores[box]):
                overlaps = np.where(others_are_lone, self._overlaps(own, box, others, overall), 0)
                if not (overlaps >= self._least).any():
                    corners = ", ".join(f"{value:.4g}" for value in own.coordinates[box])
                    return f"{verb} a box: {private(f'[{corners}] with the score {own.scores[box]:.3g}')}"
                own_are_lone[box] = others_are_lone[np.nanargmax(overlaps)] = False
        return None

    def _overlaps(self, own: Detections, box: int, others: Detections, overall: _OfAllBoxes) -> Any:
        """Returns the intersection over union with each of the others, or zero where anything else is not alike."""
        is_alike = (others.classes == own.classes[box]) & (np.abs(others.scores - own.scores[box]) <= self._margin)
        is_alike &= (np.abs(others.rest - own.rest[box]) <= _OF_OTHER_COLUMNS * overall.largest_of_the_rest).all(axis=1)
        outline = _OUTLINE * overall.largest_coordinate  # so that a box without area still overlaps itself
        one, all_others = own.coordinates[box], others.coordinates
        sides = np.minimum(one[2:], all_others[:, 2:]) - np.maximum(one[:2], all_others[:, :2])
        shared = (sides + outline).clip(0).prod(axis=1)
        areas = (one[2:] - one[:2] + outline).prod() + (all_others[:, 2:] - all_others[:, :2] + outline).prod(axis=1)
        with np.errstate(all="ignore"):
            return np.where(is_alike, shared / (areas - shared), 0)

    @cached_property
    def _of_all_boxes(self) -> _OfAllBoxes:
        lowest, highest, are_corners, largest, of_the_rest = math.inf, -math.inf, True, 0.0, np.float64(0)
        try:
            for image in (image for sample in self.reference for image in self._layout.images(sample)):
                lowest, highest = image.scores.min(initial=lowest), image.scores.max(initial=highest)
                are_corners &= bool((image.coordinates[:, 2:] >= image.coordinates[:, :2]).all())
                largest = np.abs(image.coordinates).max(initial=largest)
                of_the_rest = np.maximum(of_the_rest, np.abs(image.rest).max(axis=0, initial=0))
        except Unlike as unlike:
            raise CannotJudge(f"the rule boxes does not fit, since it {unlike}") from None
        sure_from = lowest + min(self._margin, _OF_THE_RANGE * (highest - lowest)) if lowest < math.inf else -math.inf
        return _OfAllBoxes(sure_from, are_corners, largest, of_the_rest)


def _corners(coordinates: Any, overall: _OfAllBoxes) -> Any:
    if overall.are_corners:
        return coordinates
    centres, sizes = coordinates[:, :2], coordinates[:, 2:]
    return np.hstack([centres - sizes / 2, centres + sizes / 2])
