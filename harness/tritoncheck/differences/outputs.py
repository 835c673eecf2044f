"""Holds each of a model's outputs to production's, over all samples together."""

from collections.abc import Iterator, Mapping
from itertools import islice

from tritoncheck.differences.difference import ANSWERS, Difference
from tritoncheck.differences.exhibit import MOST_EXHIBITS, Exhibit
from tritoncheck.differences.pairing import Pair
from tritoncheck.differences.side_by_side import of_an_output, of_replies
from tritoncheck.judges.line_to_paste import advice_for
from tritoncheck.judges.outputs import Agreement, ReferenceOutputs
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.stored_replies import Replies, SampleOutputs
from tritoncheck.record.tolerances import FLOAT_TOLERANCE, NamedRule
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import counted, first_line, some_of


def refusals(pair: Pair, before: Replies, after: Replies) -> Iterator[Difference]:
    there, here = before.index.errors, after.index.errors
    if refused := sorted(here.keys() - there.keys()):
        found = pair.malfunction(
            ANSWERS, f"it refuses {counted(len(refused), 'sample')} that production serves", "refusals"
        )
        found.evidence = some_of([f"{after.origin(n)}: {private(first_line(here[n]))}" for n in refused])
        found.exhibits = [_of_a_refusal(number, before, after) for number in refused[:MOST_EXHIBITS]]
        yield found
    elif served := sorted(there.keys() - here.keys()):
        text = f"it serves {counted(len(served), 'sample')} that production refuses, so those were not compared"
        found = pair.difference(ANSWERS, "changed", text)
        found.evidence = some_of(list(map(before.origin, served)))
        found.exhibits = [_of_a_refusal(number, before, after) for number in served[:MOST_EXHIBITS]]
        yield found


def served_by_both(before: Replies, after: Replies) -> list[int]:
    """Returns the samples that both have stored outputs for."""
    stored = range(min(len(before.outputs), len(after.outputs)))
    return [number for number in stored if number not in before.index.errors and number not in after.index.errors]


def kinds_of_output(*sides: Replies) -> dict[str, bool]:
    """Tells of each output whether it has floats."""
    has_floats: dict[str, bool] = {}
    for sample in (sample for side in sides for sample in side.outputs):
        has_floats |= {name: sample[name][0].dtype.kind == "f" for name in sample if name not in has_floats}
    return dict(sorted(has_floats.items()))


def output_differences(
    pair: Pair, before: Replies, after: Replies, tolerances: Mapping[str, Tolerance]
) -> Iterator[Difference]:
    """Yields one for each output, with the output as its part. The parts of a detector's boxes count as one."""
    numbers = served_by_both(before, after)
    reference, replies = ReferenceOutputs(before.outputs, tolerances), [after.outputs[number] for number in numbers]
    agreements = reference.compare(replies, numbers)
    has_differences = any(agreement.places for agreement in agreements.values())
    advice = advice_for(pair.production.name, reference, replies, numbers) if has_differences else None
    for name, agreement in agreements.items():
        if reference.names and name not in reference.names:
            yield pair.difference(ANSWERS, "changed", "only the candidate gives it", name)
            continue
        lost = [number for number in numbers if name in before.outputs[number] and name not in after.outputs[number]]
        if lost:
            text = f"it does not give {name} for {counted(len(lost), 'sample')} that production gives it for"
            missing = pair.malfunction(ANSWERS, text, f"{name} missing")
            yield missing.model_copy(update={"evidence": some_of(list(map(after.origin, lost)))})
            if agreement.places.keys() <= set(lost):
                continue
        found = _difference(pair, name, agreement, tolerances.get(name))
        if found.state == "worse":
            places = [f"{after.origin(number)}: it {problem}" for number, problem in agreement.places.items()]
            found.evidence = [f"It differs in {len(places):,} of {counted(len(numbers), 'sample')}.", *some_of(places)]
            found.remedy = advice
            shown = islice(agreement.places.items(), MOST_EXHIBITS)
            found.exhibits = [_of_an_output(name, number, problem, before, after) for number, problem in shown]
        elif found.state == "same" and _is_widened(tolerances.get(name)) and reference.is_blind(name):
            found.state, found.remedy = "changed", "Narrow its tolerance, or give samples whose outputs differ more."
            found.text += ", but its tolerance is blind: each sample's neighbour would pass in its place"
        yield found
    judged = {*agreements, *(name for agreement in agreements.values() for name in agreement.also)}
    for name in sorted({name for name in tolerances if tolerances[name] == "ignore"} - judged):
        yield pair.difference(ANSWERS, "not_compared", "[tolerances] ignores it", name)


def _difference(pair: Pair, name: str, agreement: Agreement, tolerance: Tolerance | None) -> Difference:
    if agreement.is_unknown:
        return pair.difference(ANSWERS, "unknown", f"it {agreement.problem}", name, "Mend its rule under [tolerances].")
    if agreement.problem:
        return pair.difference(ANSWERS, "worse", f"beside production's, it {agreement.problem}", name)
    text = "the same"
    if isinstance(tolerance, NamedRule) and agreement.share:
        text += f" by the rule {tolerance.rule}"
    elif agreement.share:
        text += f", to within {max(agreement.share * 100, 0.001):.2g}%"
    if agreement.also:
        text += f", with {', '.join(agreement.also)}"
    return pair.difference(ANSWERS, "same", text, name)


def _is_widened(tolerance: Tolerance | None) -> bool:
    return isinstance(tolerance, NamedRule) or (isinstance(tolerance, float) and tolerance > FLOAT_TOLERANCE)


def _of_an_output(name: str, number: int, problem: str, before: Replies, after: Replies) -> Exhibit:
    there, here = (side.outputs[number].get(name, ()) for side in (before, after))
    return of_an_output(after.origin(number), f"it {problem}", there, here)


def _of_a_refusal(number: int, before: Replies, after: Replies) -> Exhibit:
    there, here = (side.index.errors.get(number) or _stored(side, number) for side in (before, after))
    problem = "it is refused" if number in after.index.errors else "it is served, and production refuses it"
    return of_replies(after.origin(number), problem, there, here)


def _stored(side: Replies, number: int) -> SampleOutputs | str:
    return side.outputs[number] if number < len(side.outputs) else "It was served, and its outputs were not stored."
