"""Holds the reply to a request to those that its samples got alone, on the same server."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

from tritoncheck.judges.outputs import Agreement, ReferenceOutputs
from tritoncheck.record.client_view import Attempt, Outcome
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.support.grouping import grouped

# Each completes "the request ...".
WHAT_HAPPENS: dict[Outcome, str] = {
    "served": "is served",
    "refused": "is refused",
    "unreadable": "gets a reply that cannot be read",
    "dropped": "has its connection reset",
    "silent": "gets no answer",
    "killed": "kills the server or the model's process",
    "broken": "leaves the model unable to answer as before",
}


class AnsweredAttempts:
    """One server's attempts with their outputs. An attempt is known by its place among them."""

    def __init__(
        self, entries: Sequence[Attempt], outputs: Sequence[SampleOutputs], tolerances: Mapping[str, Tolerance]
    ) -> None:
        self.entries, self.outputs, self._tolerances = entries, outputs, tolerances
        self.tries = grouped(range(len(entries)), lambda place: entries[place].key)  # of each request
        # Plain attempts come first, and the other replies must not widen what counts as the same.
        self.plain = [outputs[place] for place, entry in enumerate(entries) if entry.kind == "plain"]
        self.alone = ReferenceOutputs(self.plain, tolerances)

    def served(self, key: tuple[str, int]) -> list[int]:
        return [place for place in self.tries.get(key, []) if self.entries[place].outcome == "served"]

    @cached_property
    def varying(self) -> set[str]:
        """The outputs that differ when a plain sample is sent again."""
        plain = (key for key, places in self.tries.items() if self.entries[places[0]].kind == "plain")
        return {name for key in plain for name in self.varying_in(key)}

    def varying_in(self, key: tuple[str, int]) -> set[str]:
        served = self.served(key)
        return {name for again in served[1:] for name in self.unlike(served[0], self.outputs[again])}

    def unlike(self, place: int, reply: SampleOutputs) -> dict[str, Agreement]:
        """Returns the outputs of that attempt which the reply does not match."""
        own = self.outputs[place]
        if (rows := self.entries[place].rows)[:1] and not rows[1:]:
            own, reply = (_shaped_like(self.plain[rows[0]], each) for each in (own, reply))
        reference = ReferenceOutputs([*self.plain, own], self._tolerances)
        return _problems(reference.compare([reply], [len(self.plain)]), own)

    def unlike_alone(self, place: int) -> dict[str, Agreement]:
        """Returns the outputs in which some row of that attempt differs from its sample's answer alone."""
        rows = self.entries[place].rows
        found = _problems(self.alone.compare(self.rows_of(place), rows), self.plain[rows[0]]) if rows else {}
        for name in found.keys() & self._without_rows(place).keys():
            shape = list(self._without_rows(place)[name])
            found[name] = Agreement(math.inf, f"has the shape {shape} for {len(rows)} rows", rows[0])
        return {name: agreement for name, agreement in found.items() if name not in self.varying}

    def _without_rows(self, place: int) -> dict[str, tuple[int, ...]]:
        """Returns the shape of each output of a batch that lacks a row for each of the request's."""
        count, outputs = len(self.entries[place].rows), self.outputs[place]
        shapes = ((name, array.shape) for name in outputs for array in outputs[name])
        return {name: shape for name, shape in shapes if count > 1 and shape[:1] != (count,)}

    def rows_of(self, place: int) -> list[SampleOutputs]:
        """Splits a reply into one for each row. An array that has no such rows is left whole in each."""
        rows, reply = self.entries[place].rows, dict(self.outputs[place])
        if not rows[1:]:
            return [_shaped_like(self.plain[row], reply) for row in rows]
        return [
            {
                name: [array[row : row + 1] if array.shape[:1] == (len(rows),) else array for array in arrays]
                for name, arrays in reply.items()
            }
            for row in range(len(rows))
        ]

    def lines_up(self, place: int) -> bool:
        """Tells whether the reply has a row for each row of its request, in the shape that it has alone."""
        rows = self.entries[place].rows
        pairs = zip(rows, self.rows_of(place), strict=True)
        return not self._without_rows(place) and all(_shapes(self.plain[row]) == _shapes(each) for row, each in pairs)


def _shapes(reply: SampleOutputs) -> dict[str, list[tuple[int, ...]]]:
    return {name: [array.shape for array in arrays] for name, arrays in reply.items()}


def _shaped_like(alone: SampleOutputs, reply: SampleOutputs) -> dict[str, Sequence[object]]:
    """Gives their shapes back to the flat outputs of `generate`, and drops those that were not asked for."""
    shaped: dict[str, Sequence[object]] = {}
    for name in alone.keys() & reply.keys():
        wanted, arrays = alone[name], reply[name]
        is_flat = [(array.size,) for array in wanted] == [array.shape for array in arrays]
        shaped[name] = [a.reshape(w.shape) for w, a in zip(wanted, arrays, strict=True)] if is_flat else arrays
    return shaped


def _problems(agreements: Mapping[str, Agreement], wanted: SampleOutputs) -> dict[str, Agreement]:
    return {name: agreement for name, agreement in agreements.items() if agreement.problem and name in wanted}
