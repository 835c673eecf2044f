"""Sorts a sign-off's differences into rows: one for each model, and one for each server."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tritoncheck.differences.difference import GRAVEST_FIRST, Compared, Difference, State
from tritoncheck.record.schema import Verdict
from tritoncheck.signoff.answer import ModelRow, SignOff
from tritoncheck.support.grouping import grouped

# What a client gets comes before what it costs. Any other aspect follows these.
_FIRST_ASPECTS = ("answers", "batches", "ways_in", "interface", "latency", "throughput", "stalls", "first_response")
_WEIGHS_AS: dict[Verdict, State] = {
    Verdict.FAILED: "worse",
    Verdict.KNOWN: "changed",
    Verdict.PASSED: "same",
    Verdict.NOT_APPLICABLE: "same",
}
_MOST_ROWS_APART, _FEWEST_TO_SHARE_A_ROW = 12, 4
_OF_A_SERVER = ("the server", "the OpenAI frontend")  # how their names begin; other subjects are checks


@dataclass
class TableRow:
    of: Compared
    model: ModelRow | None = None  # a server has none, and nor has a model that the candidate lacks
    differences: list[Difference] = field(default_factory=list)

    @property
    def checks(self) -> dict[str, Verdict]:
        return self.model.checks if self.model else {}

    @property
    def subjects(self) -> set[Compared]:
        return {self.of, *(each.of for each in self.differences)}

    @property
    def state(self) -> State:
        """The gravest of all that it has, which decides its place."""
        states = set(map(_weight_of, self.differences))
        states |= {_WEIGHS_AS.get(verdict, "unknown") for verdict in self.checks.values()}
        return min(states, key=GRAVEST_FIRST.index, default="same")

    @property
    def remarks(self) -> list[Difference]:
        return [each for each in self.gravest_first if each.state not in ("same", "not_compared")]

    @property
    def the_rest(self) -> list[Difference]:
        return self.gravest_first[len(self.remarks) :]

    @property
    def gravest_first(self) -> list[Difference]:
        return sorted(self.differences, key=lambda each: GRAVEST_FIRST.index(each.state))

    @property
    def checks_by_verdict(self) -> dict[Verdict, list[str]]:
        return grouped(self.checks, self.checks.__getitem__)

    def cell(self, aspect: str) -> Difference | None:
        own = [each for each in self.differences if each.aspect == aspect]
        return min(own, key=lambda each: (GRAVEST_FIRST.index(_weight_of(each)), not each.waived), default=None)


def _weight_of(difference: Difference) -> State:
    """What is waived must not hide what still blocks."""
    return "changed" if difference.waived else difference.state


def rows_of_models(answer: SignOff) -> list[TableRow]:
    """Returns the gravest first. What is said of a model as a whole goes with its last version."""
    rows = {model.of: TableRow(model.of, model) for model in answer.models}
    by_name = {(of.name, of.repository): row for of, row in rows.items() if not of.frontend}
    for each in (each for each in (*answer.differences, *answer.not_compared) if each.of.is_a_model):
        as_a_whole = None if each.of.version else by_name.get((each.of.name, each.of.repository))
        (rows.get(each.of) or as_a_whole or rows.setdefault(each.of, TableRow(each.of))).differences.append(each)
    return sorted(rows.values(), key=lambda row: GRAVEST_FIRST.index(row.state))


def alike_in(rows: Sequence[TableRow]) -> list[list[TableRow]]:
    """Of many models, those whose rows would look the same share one. The others come first."""
    if not rows[_MOST_ROWS_APART:]:
        return [[row] for row in rows]
    aspects = aspects_in(rows)

    def looks_of(row: TableRow) -> object:
        cells = (row.cell(aspect) for aspect in aspects)
        return frozenset(row.checks.items()), *(cell and (cell.state, bool(cell.waived)) for cell in cells)

    groups = []
    for alike in grouped(rows, looks_of).values():
        groups += [alike] if len(alike) >= _FEWEST_TO_SHARE_A_ROW else [[row] for row in alike]
    return sorted(groups, key=lambda group: (GRAVEST_FIRST.index(group[0].state), len(group)))


def rows_of_servers(answer: SignOff) -> list[TableRow]:
    own = (each for each in answer.differences if not each.of.is_a_model and each.of.name.startswith(_OF_A_SERVER))
    return [TableRow(alike[0].of, None, alike) for alike in grouped(own, lambda each: each.of.name).values()]


def aspects_in(rows: Sequence[TableRow]) -> list[str]:
    """Leaves out an aspect that was compared for no model."""
    found = dict.fromkeys(each.aspect for row in rows for each in row.differences if each.state != "not_compared")
    return [aspect for aspect in dict.fromkeys([*_FIRST_ASPECTS, *found]) if aspect in found]
