"""Sets the two answers to one sample side by side, for the engineer's page."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from tritoncheck.differences.exhibit import Exhibit, Numbers, Texts, Value
from tritoncheck.judges.output_rules.rule import NUMERIC
from tritoncheck.judges.string_search import common_prefix
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.support.privacy import private
from tritoncheck.support.redaction import clear, clear_reply, shorten

MOST_BARS = 96
_WORST_PLACES, _NEIGHBOURS, _SHOWN_WHOLE = 3, 2, 16
_MOST_CHARACTERS, _MOST_ARRAYS, _MOST_VALUES = 2000, 8, 48
_PLACE_NAMED = re.compile(r", at \[([\d, ]+)\]")  # as a rule's problem has it


def of_an_output(origin: str, problem: str, before: Sequence[Any], after: Sequence[Any]) -> Exhibit:
    """Takes an output's array from each response."""
    exhibit = Exhibit(origin=origin, problem=problem)
    lines_up = [array.shape for array in before] == [array.shape for array in after]
    kinds = {array.dtype.kind for array in (*before, *after)}
    if lines_up and kinds <= set(NUMERIC) and any(array.size for array in before):
        exhibit.numbers = _numbers(before, after, problem)
    elif lines_up and kinds == {"O"}:
        exhibit.texts = list(islice(_strings(before, after), _WORST_PLACES))
    else:
        exhibit.texts = [Texts(before=private(_described(before)), after=private(_described(after)))]
    return exhibit


def of_replies(origin: str, problem: str, before: SampleOutputs | str, after: SampleOutputs | str) -> Exhibit:
    """Takes whole replies, or the error in place of one."""
    one, other = (private(_whole(reply)) for reply in (before, after))
    return Exhibit(origin=origin, problem=problem, texts=[Texts(before=one, after=other, marks="none")])


def of_generated_text(origin: str, problem: str, before: str, after: str) -> Exhibit:
    return Exhibit(origin=origin, problem=problem, texts=[_where_they_part(before, after, marks="rest")])


def _whole(reply: SampleOutputs | str) -> str:
    if isinstance(reply, str):
        return _cut(reply)
    return "\n".join(f"{name}: {_described(reply[name])}" for name in reply) or "no output"


def _numbers(before: Sequence[Any], after: Sequence[Any], problem: str) -> Numbers:
    one, other = (np.concatenate([array.ravel() for array in side]) for side in (before, after))
    differs = (one != other) & ((one == one) | (other == other))
    with np.errstate(all="ignore"):
        errors = np.where(differs, other.astype(np.float64) - one.astype(np.float64), 0)
    sizes = np.nan_to_num(np.abs(errors), nan=math.inf, posinf=math.inf)
    worst = _worst_places(np.where(differs, sizes, -1), _blamed_in(problem, before))
    near = {place + step for place in worst or [0] for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
    shown = range(one.size) if one.size <= _SHOWN_WHOLE else sorted(n for n in near if 0 <= n < one.size)
    values = [
        Value(
            at=_name_of(place, before),
            before=str(one[place]),
            after=str(other[place]),
            error=f"{errors[place]:+.3g}".replace("+nan", "nan") if differs[place] else "",
            is_worst=place in worst,
            follows_a_gap=place > 0 and place - 1 not in shown,
        )
        for place in shown
    ]
    stretches = zip(*(np.array_split(each, min(MOST_BARS, one.size)) for each in (errors, sizes)), strict=True)
    largest = (float(own[own_sizes.argmax()]) for own, own_sizes in stretches)
    bars = [error if math.isfinite(error) else None for error in largest]
    return Numbers(count=one.size, differing=int(differs.sum()), places=values, bars=bars)


def _worst_places(sizes: Any, blamed: list[int]) -> list[int]:
    """The place that a rule blames need not have the largest error, as with a score among coordinates."""
    count = min(_WORST_PLACES, sizes.size)
    largest = sorted(np.argpartition(sizes, -count)[-count:].tolist(), key=lambda place: -sizes[place])
    return [place for place in dict.fromkeys([*blamed, *largest]) if sizes[place] >= 0][:_WORST_PLACES]


def _blamed_in(problem: str, arrays: Sequence[Any]) -> list[int]:
    if len(arrays) == 1 and (named := _PLACE_NAMED.search(problem)):
        with suppress(ValueError):  # a rule may count in its own way
            return [int(np.ravel_multi_index(tuple(map(int, named[1].split(","))), arrays[0].shape))]
    return []


def _name_of(place: int, arrays: Sequence[Any]) -> str:
    number = 0
    while place >= arrays[number].size:
        place, number = place - arrays[number].size, number + 1
    index = str(list(map(int, np.unravel_index(place, arrays[number].shape))))
    return f"response {number + 1}, {index}" if arrays[1:] else index


def _strings(before: Sequence[Any], after: Sequence[Any]) -> Iterator[Texts]:
    ones, others = ((item for array in side for item in array.flat) for side in (before, after))
    for place, pair in enumerate(zip(ones, others, strict=True)):
        if pair[0] != pair[1]:
            one, other = map(_readable, pair)
            if one == other:  # they differ only in how their JSON is written
                one, other = map(_decoded, pair)
            yield _where_they_part(one, other, at=_name_of(place, before))


def _where_they_part(before: str, after: str, **fields: Any) -> Texts:
    is_long = max(len(before), len(after)) > _MOST_CHARACTERS
    start = max(0, common_prefix(before, after) - _MOST_CHARACTERS // 4) if is_long else 0
    one, other = (private(("… " if start else "") + _cut(text, start)) for text in (before, after))
    return Texts(before=one, after=other, **fields)


def _readable(item: bytes) -> str:
    if item.lstrip()[:1] in (b"{", b"["):
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(item), indent=1, ensure_ascii=False)
    return _decoded(item)


def _decoded(item: bytes) -> str:
    return item.decode(errors="backslashreplace")


def _described(arrays: Sequence[Any]) -> str:
    lines = []
    for array in arrays[:_MOST_ARRAYS]:
        is_numeric, first = array.dtype.kind in NUMERIC, array.flat[:_MOST_VALUES]
        values = ", ".join(str(item) if is_numeric else f'"{_decoded(item)}"' for item in first)
        more = ", …" if array.size > _MOST_VALUES else ""
        lines.append(f"{array.dtype if is_numeric else 'strings'} {list(array.shape)}: {_cut(values)}{more}")
    rest = [f"and {len(arrays) - _MOST_ARRAYS:,} more responses"] if arrays[_MOST_ARRAYS:] else []
    return "\n".join([*lines, *rest]) or "not given"


def _cut(text: str, start: int = 0) -> str:
    """Secrets are cleared first, since a part of one cannot be recognised."""
    return shorten(clear(clear_reply(text))[start:], _MOST_CHARACTERS)
