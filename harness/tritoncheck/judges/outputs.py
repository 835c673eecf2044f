"""Holds a model's outputs to those of a reference. docs/reference/outputs.md gives the rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tritoncheck.judges.one_output import OutputRule
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.stored_replies import SampleOutputs
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest

GivenTolerances = Tolerance | Mapping[str, Tolerance]  # for a model, or by output


@dataclass(frozen=True)
class Agreement:
    """How one output compares with the reference."""

    share: float = 0  # the largest error, in a numeric tolerance's terms; infinite if no number would let it pass
    problem: str | None = None  # it completes "it ..."; None if the output counts as the same
    sample: int = 0  # the one that differs most
    places: Mapping[int, str] = field(default_factory=dict)  # the problem of each sample that differs, worst first
    is_unknown: bool = False  # its rule could not be applied, and `problem` says why


def tolerances_by_output(model: str, given: GivenTolerances, has_floats: Mapping[str, bool]) -> dict[str, Tolerance]:
    if not isinstance(given, Mapping):
        # One number for a model is about rounding, so it loosens labels only if the model has no floats.
        floats = [name for name in has_floats if has_floats[name]]
        return dict.fromkeys(has_floats if given == "ignore" or not floats else floats, given)
    if unknown := given.keys() - has_floats.keys():
        raise BadInput(f"[tolerances]: {model} has no output '{min(unknown)}'. {nearest(min(unknown), has_floats)}")
    return dict(given)


class ReferenceOutputs:
    """The outputs that a model should give for each of its samples. A sample that got no reply has an empty entry."""

    def __init__(self, samples: Sequence[SampleOutputs], tolerances: Mapping[str, Tolerance]) -> None:
        self._samples = samples
        self._rules = {
            name: OutputRule([array for sample in samples for array in sample.get(name, [])], tolerance)
            for name in sorted({name for sample in samples for name in sample})
            if (tolerance := tolerances.get(name)) != "ignore"
        }

    def compare(self, replies: Sequence[SampleOutputs], numbers: Sequence[int] | None = None) -> dict[str, Agreement]:
        """Judges the replies together, by output. Outputs that are ignored are left out.

        `numbers` says which sample each reply is to, if they are not to all samples in order. A number may repeat.
        """
        numbers = range(len(replies)) if numbers is None else numbers
        return {name: self._agreement(name, replies, numbers) for name in self._rules}

    def compare_one(self, number: int, reply: SampleOutputs) -> dict[str, Agreement]:
        """Judges one reply to that sample. It is cheap, and any number of threads may call it."""
        return self.compare([reply], [number])

    def matches(self, number: int, reply: SampleOutputs) -> bool:
        """Tells whether a reply, to whichever sample, could be taken for the reply to this one."""
        return not any(agreement.problem for agreement in self.compare_one(number, reply).values())

    def _agreement(self, name: str, replies: Sequence[SampleOutputs], numbers: Sequence[int]) -> Agreement:
        rule = self._rules[name]
        there, here = [self._samples[n].get(name, []) for n in numbers], [reply.get(name, []) for reply in replies]
        uneven = next(((was, now) for was, now in zip(there, here, strict=True) if len(was) != len(now)), None)
        overall = rule.mismatch(*(uneven or [[array for arrays in side for array in arrays] for side in (there, here)]))
        if not overall.problem:
            return Agreement(overall.share)
        each = {n: rule.mismatch(was, now, alone=True) for n, was, now in zip(numbers, there, here, strict=True)}
        worst_first = sorted(each, key=lambda number: -each[number].share)
        places = {number: problem for number in worst_first if (problem := each[number].problem)}
        return Agreement(overall.share, overall.problem, worst_first[0], places)
