"""Holds the labels that a client gets with `classification` to production's."""

from collections.abc import Iterator, Mapping

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.differences.pairing import Pair
from tritoncheck.record.stored_replies import Index
from tritoncheck.support.wording import counted, quoted, some_of


def label_differences(pair: Pair, before: Index, after: Index) -> Iterator[Difference]:
    there, here = before.labels or {}, after.labels or {}
    for name in sorted({*there, *here}):
        part = f"labels of {name}"
        if before.labels is None or after.labels is None:
            yield pair.difference(ANSWERS, "not_compared", "only one side was asked for its labels", part)
        else:
            yield _of_an_output(pair, part, there.get(name, {}), here.get(name, {}))


def _of_an_output(pair: Pair, part: str, was: Mapping[int, str], now: Mapping[int, str]) -> Difference:
    if any(was.values()) and not now:
        return pair.malfunction(ANSWERS, "a client that asks for classification no longer gets labels", part)
    # An output of no fixed size, or a very large one, may show each side other classes.
    if other := [number for number in sorted(was.keys() & now.keys()) if was[number] not in ("", now[number])]:
        text = f"{len(other):,} of production's {counted(len(was), 'label')} changed, for any client that classifies"
        found = pair.malfunction(ANSWERS, text, part)
        lines = [f"Class {n} is {quoted(now[n])}, and on production {quoted(was[n])}." for n in other]
        return found.model_copy(update={"evidence": some_of(lines)})
    if any(label and (not was or was.get(number) == "") for number, label in now.items()):
        return pair.difference(ANSWERS, "changed", "it labels classes that production does not", part)
    return pair.difference(ANSWERS, "same", "the same", part)
