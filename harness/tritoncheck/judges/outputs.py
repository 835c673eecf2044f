"""Holds a model's outputs to those of a reference. docs/reference/outputs.md gives the rules."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tritoncheck.judges.output_rules.choice import rules_for
from tritoncheck.judges.output_rules.rule import CannotJudge, Mismatch, OutputRule, ReplyPair
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.record.tolerances import FLOAT_TOLERANCE, NamedRule
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest

GivenTolerances = Tolerance | Mapping[str, Tolerance]  # for a model, or by output

_CLEARLY_NEARER = 1 / 3  # of the way between two samples: then a reply is at least twice as far from its own


@dataclass(frozen=True)
class Agreement:
    """How one output compares with the reference."""

    share: float = 0  # the largest error, in a numeric tolerance's terms; infinite if no number describes it
    problem: str | None = None  # it completes "it ..."; None if the output counts as the same
    sample: int = 0  # the one that differs most
    places: Mapping[int, str] = field(default_factory=dict)  # the problem of each sample that differs, worst first
    is_unknown: bool = False  # its rule could not be applied, and `problem` says why
    also: Sequence[str] = ()  # the outputs that were judged as part of this one, such as the scores of boxes


def default_tolerance(has_floats: bool) -> float:
    return FLOAT_TOLERANCE if has_floats else 0


def tolerances_by_output(model: str, given: GivenTolerances, has_floats: Mapping[str, bool]) -> dict[str, Tolerance]:
    by_output = dict(given) if isinstance(given, Mapping) else dict.fromkeys(_outputs_meant(given, has_floats), given)
    named = {*by_output, *(n for each in by_output.values() if isinstance(each, NamedRule) for n in each.other_outputs)}
    if unknown := named - has_floats.keys():
        raise BadInput(f"[tolerances]: {model} has no output '{min(unknown)}'. {nearest(min(unknown), has_floats)}")
    return by_output


def _outputs_meant(given: Tolerance, has_floats: Mapping[str, bool]) -> list[str]:
    """One tolerance for a model applies to the outputs that it suits, or to all if it suits none."""
    rule = given.rule if isinstance(given, NamedRule) else given
    if isinstance(rule, int | float) or rule in ("cosine", "absolute"):
        return [name for name in has_floats if has_floats[name]] or list(has_floats)
    if rule in ("ids", "ranked_ids", "labels"):
        return [name for name in has_floats if not has_floats[name]] or list(has_floats)
    return list(has_floats)


class ReferenceOutputs:
    """The outputs that a model should give for each of its samples. A sample that got no reply has an empty entry."""

    def __init__(self, samples: Sequence[SampleOutputs], tolerances: Mapping[str, Tolerance]) -> None:
        self.samples, self.tolerances = samples, tolerances
        self.names = {name for sample in samples for name in sample}
        self._rules = rules_for(sorted(self.names), samples, tolerances)

    def compare(self, replies: Sequence[SampleOutputs], numbers: Sequence[int] | None = None) -> dict[str, Agreement]:
        """Judges the replies together, by output. Outputs that are ignored are left out.

        `numbers` says which sample each reply is to, if they are not to all samples in order. A number may repeat.
        """
        pairs = self._pairs(replies, numbers)
        return {rule.name: _agreement(rule, rule.of_all(pairs)) for rule in self._rules_with(replies)}

    def compare_one(self, number: int, reply: SampleOutputs) -> dict[str, Agreement]:
        """Judges one reply to that sample. It is cheap, and any number of threads may call it.

        Where a share of labels may differ, that share is of all samples, and holds over all calls together.
        """
        pairs = self._pairs([reply], [number])
        return {rule.name: _agreement(rule, map(rule.of_the_next, pairs)) for rule in self._rules_with([reply])}

    def matches(self, number: int, reply: SampleOutputs) -> bool:
        """Tells whether a reply, to whichever sample, could be taken for the reply to this one."""
        pairs = self._pairs([reply], [number])
        return all(_passes(map(rule.of_one, pairs)) for rule in self._rules_with([reply]))

    def mistaken_for(self, number: int, reply: SampleOutputs, among: Iterable[int]) -> int | None:
        """Returns the other sample whose answer this reply is, if it is clearly nearer to that one than to its own.

        Each sample has limits of its own, so both distances are measured by the other sample's.
        """
        matched = (other for other in among if other != number and self.matches(other, reply))
        for distance, other in sorted((self._distance(other, reply), other) for other in matched):
            if distance < _CLEARLY_NEARER * self._distance(other, self.samples[number]):
                return other
        return None

    def _distance(self, number: int, reply: SampleOutputs) -> float:
        [pair] = self._pairs([reply], [number])
        agreements = (_agreement(rule, map(rule.of_one, [pair])) for rule in self._rules_with([reply]))
        return max((each.share or (math.inf if each.problem else 0) for each in agreements), default=0)

    def passes(self, output: str, replies: Sequence[SampleOutputs], numbers: Sequence[int] | None = None) -> bool:
        """Tells whether `compare` would let that output pass, and stops at the first reply that differs."""
        pairs = self._pairs(replies, numbers)
        return any(_passes(rule.of_all(pairs)) for rule in self._rules if output in rule.outputs)

    def is_blind(self, output: str) -> bool:
        """Tells whether that output would pass if each sample got its neighbour's reply."""
        numbers = [number for number, sample in enumerate(self.samples) if sample]
        neighbours = [self.samples[number] for number in (*numbers[1:], *numbers[:1])]
        return len(numbers) > 1 and self.passes(output, neighbours, numbers)

    def _pairs(self, replies: Sequence[SampleOutputs], numbers: Sequence[int] | None) -> list[ReplyPair]:
        numbers = range(len(replies)) if numbers is None else numbers
        return [ReplyPair(number, self.samples[number], reply) for number, reply in zip(numbers, replies, strict=True)]

    def _rules_with(self, replies: Sequence[SampleOutputs]) -> Iterator[OutputRule]:
        """An output that only the replies have differs too."""
        yield from self._rules
        added = {name for reply in replies for name in reply} - self.names
        yield from rules_for(sorted(name for name in added if self.tolerances.get(name) != "ignore"), (), {})


def _passes(mismatches: Iterable[Mismatch]) -> bool:
    try:
        return not any(mismatch.problem for mismatch in mismatches)
    except CannotJudge:
        return False


def _agreement(rule: OutputRule, mismatches: Iterable[Mismatch]) -> Agreement:
    try:
        worst_first = sorted(mismatches, key=lambda mismatch: -mismatch.share)
    except CannotJudge as problem:
        return Agreement(math.inf, f"could not be judged: {problem}", is_unknown=True, also=rule.outputs[1:])
    places: dict[int, str] = {}
    for sample, _, problem_there in worst_first:
        if problem_there:
            places.setdefault(sample, problem_there)
    sample, worst = next(iter(places.items()), (0, None))
    return Agreement(worst_first[0].share if worst_first else 0, worst, sample, places, also=rule.outputs[1:])
