"""Finds the line under `[tolerances]` with which outputs that differ would pass, while mixed rows would not."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tritoncheck.judges.output_rules.box_layout import likeliest_boxes
from tritoncheck.judges.output_rules.choice import first_arrays, holds_json, holds_scores
from tritoncheck.judges.output_rules.cosine import FEWEST_IN_A_VECTOR
from tritoncheck.judges.output_rules.rule import is_whole
from tritoncheck.judges.outputs import Agreement, ReferenceOutputs
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import FLOAT_TOLERANCE, NamedRule, as_written

BEFORE_THE_LINE = "put this line under [tolerances] in tritoncheck.toml:"

_OFFER = re.compile(rf" ?If the output .*?{re.escape(BEFORE_THE_LINE)} (?P<key>.+?) = (?P<table>\{{.*\}})")
_SHARES = (FLOAT_TOLERANCE, 0.05, 0.1, 0.2, 0.4)
_COSINES = (0.975, None, 0.9, 0.8)  # None is the default
_PADDED = "padded to the longest in its batch"
_FEWEST_IDS, _MOST_UNEVEN = 3, 0.01


class OfferedLine(NamedTuple):
    key: str
    table: str


class _Offer(NamedTuple):
    condition: str  # what only the user can know; it follows the output's name
    steps: Sequence[Tolerance]  # narrowest first


def advice_for(
    model: str,
    reference: ReferenceOutputs,
    replies: Sequence[SampleOutputs],
    numbers: Sequence[int] | None = None,
    *,
    varies: bool = False,
) -> str | None:
    """Returns a sentence that ends in the line, or None if no line would let all of these replies pass.

    With `varies`, the replies come from batches that will form otherwise next time, so the line leaves some room.
    """
    tolerances, conditions = dict(reference.tolerances), []
    agreements = {name: each for name, each in reference.compare(replies, numbers).items() if name in reference.names}
    if not any(each.problem for each in agreements.values()) or any(each.is_unknown for each in agreements.values()):
        return None
    boxes = likeliest_boxes(reference.samples, agreements)
    settled: set[str] = set()
    for name in sorted(agreements, key=lambda name: name != boxes):  # boxes take their scores and classes with them
        is_near_its_limit = varies and name not in tolerances and agreements[name].share > FLOAT_TOLERANCE / 2
        needs_a_rule = bool(agreements[name].problem or is_near_its_limit)
        if name in settled or not (needs_a_rule or name == boxes):
            continue
        for offer in _offers(first_arrays(reference.samples, name), is_boxes=name == boxes, varies=varies):
            if found := _first_to_pass(name, offer, reference, tolerances, replies, numbers, varies):
                covered = {name, *found[1].also}
                if needs_a_rule or any(agreements[each].problem for each in covered):
                    tolerances[name], settled = found[0], settled | covered
                    conditions.append(f"the output {name} {offer.condition}")
                break
        if agreements[name].problem and name not in settled:
            return None
    line = f"{_key(model)} = {_toml({name: as_written(each) for name, each in tolerances.items()})}"
    return f"If {' and '.join(conditions)}, {BEFORE_THE_LINE} {line}"


def line_offered_in(text: str) -> OfferedLine | None:
    offer = _OFFER.search(text)
    return OfferedLine(offer["key"], offer["table"]) if offer else None


def without_its_offer(text: str) -> str:
    return _OFFER.sub("", text)


def _first_to_pass(
    name: str,
    offer: _Offer,
    reference: ReferenceOutputs,
    tolerances: Mapping[str, Tolerance],
    replies: Sequence[SampleOutputs],
    numbers: Sequence[int] | None,
    varies: bool,
) -> tuple[Tolerance, Agreement] | None:
    room = int(varies and len(offer.steps) > 1)  # a step, which doubles the error that may pass
    for step, roomier in zip(offer.steps, offer.steps[room:], strict=False):
        if ReferenceOutputs(reference.samples, {**tolerances, name: step}).passes(name, replies, numbers):
            wider = ReferenceOutputs(reference.samples, {**tolerances, name: roomier})
            return None if wider.is_blind(name) else (roomier, wider.compare([])[name])
    return None


def _offers(arrays: Sequence[Any], *, is_boxes: bool, varies: bool) -> Iterator[_Offer]:
    """Yields the rules that could suit such an output, the strictest first."""
    if is_boxes and any(array.ndim > 2 or len(array) != 1 for array in arrays):
        yield _Offer("holds a detector's boxes", [NamedRule(rule="boxes")])
    may_be_padded = varies and len({array.shape for array in arrays}) > 1
    if may_be_padded:
        yield _Offer(f"is {_PADDED}", [NamedRule(rule="padded")])
    of_its_kind = _offers_for_fractions if holds_json(arrays) or not all(map(is_whole, arrays)) else _offers_for_labels
    yield from of_its_kind(arrays, varies=varies, padded=False)
    if may_be_padded:
        for offer in of_its_kind(arrays, varies=varies, padded=True):
            yield offer._replace(condition=f"{offer.condition}, and is {_PADDED}")


def _offers_for_fractions(arrays: Sequence[Any], *, varies: bool, padded: bool) -> Iterator[_Offer]:
    if holds_json(arrays) or _could_be_vectors(arrays):
        cosines = _COSINES if varies else _COSINES[1:3]
        yield _Offer("holds embeddings", [NamedRule(rule="cosine", least=least, padded=padded) for least in cosines])
    if varies:
        shares = [NamedRule(rule="padded", share=share) if padded else share for share in _SHARES]
        yield _Offer("is meant to depend on its batch, as with int8", shares)
        absolute = [NamedRule(rule="absolute", share=share, padded=padded) for share in _SHARES]
        yield _Offer("is meant to depend on its batch, as with int8, and its values near zero matter little", absolute)
    if holds_scores(arrays) and _could_be_class_scores(arrays):
        yield _Offer("holds scores of which only the highest matters", [NamedRule(rule="labels", padded=padded)])


def _offers_for_labels(arrays: Sequence[Any], *, varies: bool, padded: bool) -> Iterator[_Offer]:
    if not padded and _could_be_ids(arrays):
        yield _Offer("is a ranking", [NamedRule(rule="ranked_ids")])
        yield _Offer("holds ids whose order does not matter", [NamedRule(rule="ids")])
    yield _Offer("holds labels", [NamedRule(rule="labels", padded=padded)])


def _could_be_vectors(arrays: Sequence[Any]) -> bool:
    """A cosine sees only the large values, so it must not be offered where coordinates outweigh their scores."""
    array = np.nan_to_num(max(arrays, key=np.size).astype(np.float64), posinf=0, neginf=0)
    for axis in (axis for axis, length in enumerate(array.shape) if length > 1):
        sizes = np.linalg.norm(np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1), axis=1)
        if np.median(sizes[sizes > 0] if sizes.any() else 0) <= _MOST_UNEVEN * sizes.max():
            return False
    return bool(array.ndim and array.shape[-1] >= FEWEST_IN_A_VECTOR)


def _could_be_ids(arrays: Sequence[Any]) -> bool:
    lists = [array[(0,) * (array.ndim - 1)].tolist() for array in arrays if array.ndim and array.size]
    return 2 * sum(len(set(each)) >= max(_FEWEST_IDS, len(each) / 2) for each in lists) > len(lists)


def _could_be_class_scores(arrays: Sequence[Any]) -> bool:
    are_probabilities = all(np.allclose(array.sum(axis=-1), 1, atol=0.01) for array in arrays)
    has_both_signs = 2 * sum(array.min(initial=0) < 0 < array.max(initial=0) for array in arrays) > len(arrays)
    return are_probabilities or (has_both_signs and all(array.shape[-1] < FEWEST_IN_A_VECTOR for array in arrays))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_toml(each)}' for key, each in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)
