"""Chooses the rule for each output, from its tolerance and from what it holds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from tritoncheck.judges.output_rules.box_layout import find_layout, likeliest_boxes
from tritoncheck.judges.output_rules.boxes import Boxes
from tritoncheck.judges.output_rules.cosine import FEWEST_IN_A_VECTOR, Cosine
from tritoncheck.judges.output_rules.floats import Floats
from tritoncheck.judges.output_rules.ids import Ids
from tritoncheck.judges.output_rules.json_strings import JsonStrings, parse
from tritoncheck.judges.output_rules.labels import EqualValues, ScoredLabels
from tritoncheck.judges.output_rules.own_function import OwnFunction
from tritoncheck.judges.output_rules.rule import CannotJudge, Mismatch, OutputRule, ReplyPair, is_whole
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import NamedRule

_MOST_ARRAYS_SEEN, _MOST_VALUES_SEEN = 64, 1 << 16


class _Unfit(OutputRule):
    """Stands in for a rule that cannot be applied, so that the other outputs are still judged."""

    def __init__(self, name: str, problem: CannotJudge) -> None:
        super().__init__(name, ())
        self._problem = str(problem)

    def _judge(self, pair: ReplyPair) -> Mismatch:
        raise CannotJudge(self._problem)


def rules_for(
    names: Collection[str], reference: Sequence[SampleOutputs], tolerances: Mapping[str, Tolerance]
) -> list[OutputRule]:
    """Returns rules that judge each of these outputs, unless it is ignored. One rule may take several."""
    named = {name: given for name in names if isinstance(given := tolerances.get(name), NamedRule)}
    rules: list[OutputRule] = [OwnFunction(n, reference, given) for n, given in named.items() if given.is_a_function]
    of_boxes = {name: given for name, given in named.items() if given.rule == "boxes"}
    rules += _of_detectors(of_boxes, reference, [name for name in names if name not in tolerances])
    taken = {name for rule in rules for name in rule.outputs}
    for name in names:
        tolerance = None if name in of_boxes else tolerances.get(name)
        if tolerance != "ignore" and name not in taken:
            rules.append(_rule_for(name, reference, tolerance))
    return sorted(rules, key=lambda rule: rule.name)


def first_arrays(reference: Sequence[SampleOutputs], name: str) -> list[Any]:
    """Returns enough of an output to tell what it holds."""
    arrays, size = [], 0
    for array in islice((array for sample in reference for array in sample.get(name, ())), _MOST_ARRAYS_SEEN):
        arrays.append(array)
        if (size := size + array.size) > _MOST_VALUES_SEEN:
            break
    return arrays


def holds_json(arrays: Sequence[Any]) -> bool:
    firsts = (array.flat[0] for array in arrays if array.dtype.kind == "O" and array.size)
    return any(not isinstance(parse(text), bytes) for text in firsts)


def holds_scores(arrays: Sequence[Any]) -> bool:
    return not all(map(is_whole, arrays)) and all(array.ndim and array.shape[-1] > 1 for array in arrays)


def _of_detectors(
    marked: Mapping[str, NamedRule], reference: Sequence[SampleOutputs], unmarked: Sequence[str]
) -> Iterator[OutputRule]:
    """Where a whole model is marked, its outputs that are no part of a box keep the default."""
    left, others = set(marked), {*marked, *unmarked}
    name = likeliest_boxes(reference, left) or min(left, default=None)
    while name:
        try:
            rule: OutputRule = Boxes(find_layout(name, reference, marked[name], others), reference, marked[name])
        except CannotJudge as problem:
            rule = _Unfit(name, problem)
        yield rule
        left, others = left - set(rule.outputs), others - set(rule.outputs)
        name = likeliest_boxes(reference, left)


def _rule_for(name: str, reference: Sequence[SampleOutputs], tolerance: float | NamedRule | None) -> OutputRule:
    arrays = first_arrays(reference, name)
    if not isinstance(tolerance, NamedRule):
        return _by_value(name, reference, arrays, tolerance, is_padded=False)
    if tolerance.rule == "padded":
        return _by_value(name, reference, arrays, tolerance.share, is_padded=True)
    if tolerance.rule == "absolute":
        return _absolute(name, reference, arrays, tolerance)
    if tolerance.rule == "cosine" and holds_json(arrays):
        return JsonStrings(name, reference, lambda key, numbers: _cosine_of_a_key(key, numbers, tolerance))
    if tolerance.rule == "cosine":
        return Cosine(name, reference, tolerance)
    if tolerance.rule != "labels":
        return Ids(name, reference, tolerance)
    if tolerance.scores is not None or holds_scores(arrays):
        return ScoredLabels(name, reference, tolerance)
    return EqualValues(name, reference, tolerance.share, is_padded=tolerance.padded)


def _by_value(
    name: str, reference: Sequence[SampleOutputs], arrays: Sequence[Any], share: float | None, *, is_padded: bool
) -> OutputRule:
    if any(array.dtype.kind == "f" for array in arrays):
        return Floats(name, reference, share, is_padded=is_padded)
    if not is_padded and holds_json(arrays):
        return JsonStrings(name, reference, lambda key, numbers: Floats(key, numbers, share))
    return EqualValues(name, reference, share or 0, is_padded=is_padded)


def _absolute(name: str, reference: Sequence[SampleOutputs], arrays: Sequence[Any], settings: NamedRule) -> OutputRule:
    of_floats = partial(Floats, tolerance=settings.share, is_padded=settings.padded, is_absolute=True)
    if holds_json(arrays):
        return JsonStrings(name, reference, of_floats)
    if all(array.dtype.kind == "f" for array in arrays):
        return of_floats(name, reference)
    return _Unfit(name, CannotJudge("the rule absolute is for floats"))


def _cosine_of_a_key(key: str, numbers: Sequence[SampleOutputs], settings: NamedRule) -> OutputRule:
    holds_vectors = all(array.shape[-1] >= FEWEST_IN_A_VECTOR for array in first_arrays(numbers, key))
    return Cosine(key, numbers, settings) if holds_vectors else Floats(key, numbers, None)
