"""Finds where a detector keeps its boxes, scores, classes and count, and reads them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tritoncheck.judges.output_rules.rule import NUMERIC, CannotJudge, Unlike, is_whole
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import NamedRule

USUAL_WIDTHS = range(4, 8)  # of a box's row: four coordinates, and perhaps its score, class and more
_SAMPLES_STUDIED = 64


class Detections(NamedTuple):
    """Those of one image, with a row of each array for each."""

    coordinates: Any
    scores: Any
    classes: Any
    rest: Any  # the other columns, such as key points


@dataclass(frozen=True)
class BoxLayout:
    boxes: str
    scores: str | int | None  # another output, or a column of the boxes
    classes: str | int | None
    count: str | None

    @property
    def outputs(self) -> list[str]:
        return [name for name in (self.boxes, self.scores, self.classes, self.count) if isinstance(name, str)]

    def images(self, sample: SampleOutputs) -> Iterator[Detections]:
        """Yields the detections of each row of each response. Raises Unlike if the outputs do not fit each other."""
        arrays = {name: sample.get(name, ()) for name in self.outputs}
        if len(set(map(len, arrays.values()))) > 1:
            raise Unlike(f"does not come in as many responses as {' and '.join(self.outputs[1:])}")
        for response in zip(*arrays.values(), strict=True):
            yield from self._in_a_response(dict(zip(arrays, response, strict=True)))

    def _in_a_response(self, arrays: Mapping[str, Any]) -> Iterator[Detections]:
        boxes = arrays[self.boxes]
        named = [column for column in (self.scores, self.classes) if isinstance(column, int)]
        if boxes.ndim < 2 or boxes.dtype.kind not in NUMERIC:
            raise Unlike(f"has no rows of numbers, but {boxes.dtype}{list(boxes.shape)}")
        others = [column for column in range(boxes.shape[-1]) if column not in named]
        if len(others) < 4 or len(others) + len(named) != boxes.shape[-1]:
            raise Unlike(f"has {boxes.shape[-1]} columns, which do not hold a box with its score and class")
        shape = math.prod(boxes.shape[:-2]), boxes.shape[-2]
        rows = boxes.reshape(*shape, boxes.shape[-1]).astype(np.float64)
        scores, classes = (_for_each_box(where, arrays, rows) for where in (self.scores, self.classes))
        counts = _reshaped(self.count, arrays, shape[:1]) if self.count else [shape[1]] * shape[0]
        for own, score, kind, count in zip(rows[..., others], scores, classes, counts, strict=True):
            if not 0 <= count <= len(own):
                raise Unlike(f"has {len(own):,} rows, which {self.count} does not fit")
            is_filler = (own[:, :4] == own[:, :1]).all(axis=1) | np.isnan(own[:, :4]).all(axis=1) | (score == 0)
            kept = (np.arange(len(own)) < count) & ~is_filler
            yield Detections(own[kept, :4], score[kept].astype(np.float64), kind[kept], own[kept, 4:])


def _for_each_box(where: str | int | None, arrays: Mapping[str, Any], rows: Any) -> Any:
    if isinstance(where, str):
        return _reshaped(where, arrays, rows.shape[:2])
    return np.ones(rows.shape[:2]) if where is None else rows[..., where]


def _reshaped(name: str, arrays: Mapping[str, Any], shape: tuple[int, ...]) -> Any:
    if arrays[name].size != math.prod(shape):
        raise Unlike(f"does not fit {name}, which has the shape {list(arrays[name].shape)}")
    return arrays[name].reshape(shape)


def likeliest_boxes(reference: Sequence[SampleOutputs], among: Collection[str]) -> str | None:
    """Returns the output that is most like rows of boxes, if any is."""
    found = []
    for name in among:
        arrays = _studied(reference, name)
        if arrays and all(a.ndim > 1 and a.shape[-1] in USUAL_WIDTHS and a.dtype.kind in NUMERIC for a in arrays):
            found.append((-arrays[0].ndim, arrays[0].shape[-1], name))
    return min(found)[-1] if found else None


def find_layout(
    name: str, reference: Sequence[SampleOutputs], settings: NamedRule, others: Collection[str]
) -> BoxLayout:
    """Fills in what the settings leave open, from the boxes' own columns and from those `others` that fit them."""
    boxes = _studied(reference, name)
    if len({array.shape[-1:] for array in boxes}) != 1 or any(a.ndim < 2 or a.dtype.kind not in NUMERIC for a in boxes):
        raise CannotJudge("the rule boxes needs rows of numbers, all of one length")
    scores: list[str | int] = []
    classes: list[str | int] = []
    counts: list[str] = []
    for other in sorted(set(others) - {name, *settings.other_outputs}):
        arrays = _studied(reference, other)
        sizes, are_whole = [array.size for array in arrays], all(map(is_whole, arrays))
        if sizes == [math.prod(array.shape[:-1]) for array in boxes]:
            (classes if are_whole else scores).append(other)
        elif are_whole and sizes == [math.prod(array.shape[:-2]) for array in boxes]:
            counts.append(other)
    if settings.scores is None or settings.classes is None:
        has_named_columns = isinstance(settings.scores, int) or isinstance(settings.classes, int)
        for column in range(4, min(boxes[0].shape[-1], 6)) if not has_named_columns else ():
            (classes if all(is_whole(array[..., column]) for array in boxes) else scores).append(column)
    return BoxLayout(
        name,
        next(iter(scores), None) if settings.scores is None else settings.scores,
        next(iter(classes), None) if settings.classes is None else settings.classes,
        settings.count or next(iter(counts), None),
    )


def _studied(reference: Sequence[SampleOutputs], name: str) -> list[Any]:
    return [array for sample in islice(filter(None, reference), _SAMPLES_STUDIED) for array in sample.get(name, ())]
