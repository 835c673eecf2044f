"""Holds each of a model's outputs to production's, over all samples together."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tritoncheck.differences.difference import ANSWERS, Difference, Excerpt
from tritoncheck.differences.pairing import Pair
from tritoncheck.judges.one_output import Mismatch, OutputRule
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.stored_replies import Replies, as_format_1_has_it
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import counted, first_line, some_of

MOST_VALUES_DRAWN = 64


def refusals(pair: Pair, before: Replies, after: Replies) -> Iterator[Difference]:
    there, here = before.index.errors, after.index.errors
    if refused := sorted(here.keys() - there.keys()):
        found = pair.difference(
            ANSWERS, "worse", f"it refuses {counted(len(refused), 'sample')} that production serves"
        )
        found.evidence = some_of([f"{after.origin(n)}: {private(first_line(here[n]))}" for n in refused])
        yield found
    elif served := sorted(there.keys() - here.keys()):
        text = f"it serves {counted(len(served), 'sample')} that production refuses, so those were not compared"
        yield pair.difference(ANSWERS, "changed", text).model_copy(
            update={"evidence": some_of(list(map(before.origin, served)))}
        )


def served_by_both(before: Replies, after: Replies) -> list[int]:
    stored = range(min(len(before.outputs), len(after.outputs)))
    return [number for number in stored if number not in before.index.errors and number not in after.index.errors]


def kinds_of_output(*sides: Replies) -> dict[str, bool]:
    """Tells of each output whether it has floats."""
    samples = (sample for side in reversed(sides) for sample in side.outputs)
    return dict(
        sorted({name: arrays[0].dtype.kind == "f" for each in samples for name, arrays in each.items()}.items())
    )


def output_difference(
    pair: Pair, name: str, before: Replies, after: Replies, tolerances: Mapping[str, Tolerance]
) -> Difference:
    if (tolerance := tolerances.get(name)) == "ignore":
        return pair.difference(ANSWERS, "not_compared", "[tolerances] ignores it", name)
    numbers = served_by_both(before, after)
    there, here = ([list(side.outputs[number].get(name, [])) for number in numbers] for side in (before, after))
    kinds = {array.dtype.kind for side in (there, here) for arrays in side for array in arrays}
    if "S" in kinds:
        there, here = (
            [[as_format_1_has_it(a) if a.dtype.kind == "O" else a for a in arrays] for arrays in side]
            for side in (there, here)
        )
    all_there, all_here = ([array for arrays in side for array in arrays] for side in (there, here))
    rule = OutputRule(all_there, tolerance)
    uneven = next(((was, now) for was, now in zip(there, here, strict=True) if len(was) != len(now)), None)
    overall = rule.mismatch(*(uneven or (all_there, all_here)))
    if overall.problem:
        each = {n: rule.mismatch(was, now, alone=True) for n, was, now in zip(numbers, there, here, strict=True)}
        found = pair.difference(ANSWERS, "worse", f"beside production's, it {overall.problem}", name)
        found.evidence = _places(each, after)
    else:
        within = f", to within {max(overall.share * 100, 0.001):.2g}%" if overall.share else ""
        found = pair.difference(ANSWERS, "same", f"the same{within}", name)
    found.excerpt = _excerpt(all_there, all_here, overall) if all_there and not uneven else None
    return found


def _places(mismatches: Mapping[int, Mismatch], replies: Replies) -> list[str]:
    """Names each sample that differs, the worst first, with the place in it."""
    differing = sorted((pair for pair in mismatches.items() if pair[1].problem), key=lambda pair: -pair[1].share)
    lines = [f"{replies.origin(number)}: it {mismatch.problem}" for number, mismatch in differing]
    return [f"It differs in {len(lines):,} of {counted(len(mismatches), 'sample')}.", *some_of(lines)]


def _excerpt(before: Sequence[Any], after: Sequence[Any], mismatch: Mismatch) -> Excerpt | None:
    # A short output is drawn for several samples, one after the other.
    count = max(MOST_VALUES_DRAWN // max(before[mismatch.array].size, 1), 1) if math.isfinite(mismatch.share) else 1
    drawn = slice(first := max(mismatch.array - count // 2, 0), first + count)
    one, other = (np.concatenate([array.ravel() for array in side[drawn]]) for side in (before, after))
    if one.shape != other.shape or not one.size or {one.dtype.kind, other.dtype.kind} - set("biuf"):
        return None
    one, other = one.astype(np.float64), other.astype(np.float64)
    with np.errstate(invalid="ignore"):
        worst = int(np.nan_to_num(np.abs(one - other), nan=0).argmax())
    start = max(0, min(worst - MOST_VALUES_DRAWN // 2, one.size - MOST_VALUES_DRAWN))
    shown = [values[start : start + MOST_VALUES_DRAWN].tolist() for values in (one, other)]
    finite = [[value if math.isfinite(value) else None for value in values] for values in shown]
    return Excerpt(before=finite[0], after=finite[1])
