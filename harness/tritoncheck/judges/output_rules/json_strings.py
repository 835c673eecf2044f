"""The rule for strings that hold JSON. Structure, strings and integers must be equal, and floats go by their key."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from tritoncheck.judges.output_rules.rule import Mismatch, OutputRule, ReplyPair, Unlike, are_identical
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.support.privacy import private

_BYTES_IN_A_GROUP = 16 << 20  # of the samples that are parsed and judged together
_DEEPEST = 100

RuleOfAKey = Callable[[str, Sequence[SampleOutputs]], OutputRule]


class JsonStrings(OutputRule):
    def __init__(self, name: str, reference: Sequence[SampleOutputs], rule_of_a_key: RuleOfAKey) -> None:
        super().__init__(name, reference)
        self._rule_of_a_key = rule_of_a_key
        self._groups = lru_cache(2)(self._read_group)

    def of_all(self, pairs: Iterable[ReplyPair]) -> Iterator[Mismatch]:
        for group, alike in groupby(pairs, lambda pair: self._group_of(pair.sample)):
            unchanged, parsed = [], []
            for pair in alike:
                try:
                    if are_identical(responses := self._lined_up(pair)):
                        unchanged.append(pair.sample)
                    else:
                        parsed.append((pair.sample, _numbers_of_the_same_structure(responses)))
                except Unlike as unlike:
                    yield Mismatch(pair.sample, math.inf, str(unlike))
            if parsed:
                yield from self._of_numbers(group, parsed, unchanged)

    def _judge(self, pair: ReplyPair) -> Mismatch:
        if are_identical(responses := self._lined_up(pair)):
            return Mismatch(pair.sample)
        after = _numbers_of_the_same_structure(responses)
        before, rules = self._groups(self._group_of(pair.sample))
        found = [Mismatch(pair.sample)]
        for key in after:
            place, rule = list(before).index(pair.sample), rules[key]
            found.append(_of_a_key(key, pair.sample, rule.of_one(ReplyPair(place, before[pair.sample], after))))
        return max(found, key=lambda mismatch: (bool(mismatch.problem), mismatch.share))

    def _of_numbers(
        self, group: int, parsed: Sequence[tuple[int, SampleOutputs]], unchanged: Sequence[int]
    ) -> Iterator[Mismatch]:
        before, rules = self._groups(group)
        samples = list(before)
        by_key: dict[str, list[ReplyPair]] = defaultdict(list)
        for sample, after in (*parsed, *((sample, before[sample]) for sample in unchanged)):
            for key in after:
                by_key[key].append(ReplyPair(sample - samples[0], before[sample], after))
        for key, pairs in by_key.items():
            yield from (_of_a_key(key, samples[each.sample], each) for each in rules[key].of_all(pairs))

    def _group_of(self, sample: int) -> int:
        return sample * self._group_count // len(self.reference)

    @cached_property
    def _group_count(self) -> int:
        return sum(len(text) for array in self._reference_arrays() for text in array.flat) // _BYTES_IN_A_GROUP + 1

    def _read_group(self, group: int) -> tuple[dict[int, SampleOutputs], dict[str, OutputRule]]:
        """Returns the reference's numbers by sample and key, and the rule for each key."""
        numbers: dict[int, SampleOutputs] = {}
        for number, sample in enumerate(self.reference):
            if self._group_of(number) == group:
                numbers[number] = _numbers_in(parse(text) for array in sample.get(self.name, ()) for text in array.flat)
        reference = list(numbers.values())
        return numbers, {key: self._rule_of_a_key(key, reference) for key in set().union(*reference)}


def parse(text: bytes) -> Any:
    """Returns the object or list that a string holds, or else the string: "250.01" may well be a label."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return parsed if isinstance(parsed, dict | list) else text


def _of_a_key(key: str, sample: int, mismatch: Mismatch) -> Mismatch:
    return Mismatch(
        sample, mismatch.share, mismatch.problem and f"{mismatch.problem}, under {private(key)} of its JSON"
    )


def _numbers_of_the_same_structure(responses: Iterable[tuple[Any, Any]]) -> SampleOutputs:
    """Returns the reply's numbers, or raises Unlike if anything else differs."""
    documents = []
    for before, after in responses:
        for old, new in zip(before.flat, after.flat, strict=True):
            documents.append(_typed_like(parse(old), parse(new), "$", 0))
    return _numbers_in(documents)


def _typed_like(before: Any, after: Any, place: str, depth: int) -> Any:
    """Returns the reply with floats just where the reference has them. Raises Unlike if anything else differs."""
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys() and depth < _DEEPEST:
        return {key: _typed_like(before[key], after[key], f"{place}.{key}", depth + 1) for key in before}
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after) and depth < _DEEPEST:
        if {*map(type, before), *map(type, after)} <= {float}:
            return after
        return [_typed_like(old, after[number], f"{place}[{number}]", depth + 1) for number, old in enumerate(before)]
    are_numbers = _is_a_number(before) and _is_a_number(after)
    if are_numbers and type(before) is float:
        return float(after)
    if (are_numbers or type(before) is type(after)) and before == after:
        return before
    raise Unlike(f"has other JSON at {private(place)}")


def _is_a_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**53)


def _numbers_in(documents: Iterable[Any]) -> SampleOutputs:
    """Returns one array for each key. Each list of numbers is a row of it, so that its columns keep their meaning.

    Zero stands for an integer, since a large id would otherwise widen the limit of the score beside it.
    """
    rows: dict[str, list[list[float]]] = defaultdict(list)

    def gather(value: Any, key: str, depth: int) -> None:
        if _is_a_number(value):
            rows[key].append([_float_or_zero(value)])
        elif isinstance(value, dict) and depth < _DEEPEST:
            for name in sorted(value):
                gather(value[name], f"{key}.{name}", depth + 1)
        elif isinstance(value, list) and depth < _DEEPEST:
            if numbers := [_float_or_zero(item) for item in value if _is_a_number(item)]:
                rows[f"{key}[]"].append(numbers)
            for item in (item for item in value if isinstance(item, dict | list)):
                gather(item, f"{key}[]", depth + 1)

    for document in documents:
        gather(document, "$", 0)
    return {key: [_as_an_array(own)] for key, own in rows.items()}


def _float_or_zero(number: float) -> float:
    return number if type(number) is float else 0


def _as_an_array(rows: list[list[float]]) -> Any:
    is_ragged = len(set(map(len, rows))) > 1
    return np.array([[number for row in rows for number in row]] if is_ragged else rows, np.float64)
