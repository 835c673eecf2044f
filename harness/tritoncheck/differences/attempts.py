"""Holds what became of each request that both sides were sent, in the aspects `batches` and `ways_in`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tritoncheck.differences import attempt_exhibits
from tritoncheck.differences.deviations import Deviation, missing_record, summed_up
from tritoncheck.differences.difference import BATCHES, WAYS_IN, Difference, State, gravest
from tritoncheck.differences.exhibit import Exhibit
from tritoncheck.differences.outputs import kinds_of_output
from tritoncheck.differences.pairing import Pair
from tritoncheck.judges.attempts import WHAT_HAPPENS, AnsweredAttempts
from tritoncheck.judges.outputs import Agreement, GivenTolerances, tolerances_by_output
from tritoncheck.record.client_view import HARMS, NOT_PASSED_ON, SHARED_MEMORY, SWITCHED_OFF, Attempt, Attempts
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.sourced import SourcedResult
from tritoncheck.record.stored_replies import Index, read_stored
from tritoncheck.support.errors import BadInput
from tritoncheck.support.grouping import grouped
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import counted

CASES = {BATCHES: "model_batches", WAYS_IN: "model_ways_in"}
_ALLOW_SHARED_MEMORY = "From Triton 2.68, shared memory needs --allow-client-shm=true in the candidate's server.flags."

Key = tuple[str, int]


class _Side(NamedTuple):
    record: Attempts
    stored: Index
    answered: AnsweredAttempts

    def tries(self, key: Key) -> list[Attempt]:
        return [self.record.entries[place] for place in self.answered.tries[key]]

    @property
    def plain_digests(self) -> set[str]:
        pairs = zip(self.record.entries, self.stored.digests, strict=True)
        return {digest for entry, digest in pairs if entry.kind == "plain" and entry.outcome == "served"}

    @property
    def harm(self) -> Attempt | None:
        """The attempt after which it was asked nothing more."""
        return next((entry for entry in self.record.entries if entry.outcome in HARMS), None)


def attempt_differences(
    pair: Pair, today: GivenTolerances | None, is_required: Callable[[SourcedResult], bool]
) -> Iterator[Difference]:
    """`today` are the model's tolerances, or None for those that its run had."""
    for aspect, case in CASES.items():
        tried = pair.production.of_case(case)
        there, here = _recorded(tried), _recorded(filter(is_required, pair.candidate.of_case(case)))
        if not (there and here):
            yield missing_record(pair.compared, aspect, tried, has_the_candidate=bool(here))
            continue
        try:
            before = _read(*there[-1], today, pair)
            sides = [_read(*each, today, pair) for each in here]  # one for each repetition
        except BadInput as problem:
            remedy = "A sign-off needs each run's whole folder, with its private/."
            yield pair.difference(aspect, "unknown", str(problem), remedy=remedy)
            continue
        yield gravest(_between(pair, aspect, before, after) for after in sides)
        yield from _not_sent(pair, aspect, before, sides[-1])


def _recorded(results: Iterable[SourcedResult]) -> list[tuple[SourcedResult, Attempts]]:
    facts = ((seen, seen.result.measurements.model) for seen in results)
    return [(seen, each.attempts) for seen, each in facts if each and each.attempts and each.attempts.entries]


def _read(seen: SourcedResult, record: Attempts, today: GivenTolerances | None, pair: Pair) -> _Side:
    assert record.stored
    replies = read_stored(record.stored, Path(seen.folder))
    tolerances = _tolerances(pair, today, kinds_of_output(replies))
    return _Side(record, replies.index, AnsweredAttempts(record.entries, replies.outputs, tolerances))


def _tolerances(pair: Pair, today: GivenTolerances | None, stored: Mapping[str, bool]) -> Mapping[str, Tolerance]:
    if today is None:
        return {name: given for _, answers in pair.candidate.answers for name, given in answers.tolerances.items()}
    interfaces = filter(None, (pair.production.interface, pair.candidate.interface))
    outputs = {name: each.datatype[:2] in ("FP", "BF") for side in interfaces for name, each in side.outputs.items()}
    if not outputs and isinstance(today, Mapping):  # no run has the interface, so the names cannot be checked
        return today
    return tolerances_by_output(pair.production.name, today, outputs or stored)


def _between(pair: Pair, aspect: str, before: _Side, after: _Side) -> Difference:
    if before.harm and before.harm.kind == "plain":
        return pair.difference(aspect, "unknown", f"on production, a sample {WHAT_HAPPENS[before.harm.outcome]}")
    if before.plain_digests.isdisjoint(after.plain_digests):
        return pair.difference(aspect, "not_compared", "the sides serve no sample in common")
    excused = before.answered.varying | after.answered.varying
    differing = _differing_alone(before, after)
    keys = [key for key in after.answered.tries if key in before.answered.tries and after.tries(key)[0].kind != "plain"]
    deviations = [*_harm_beyond(before, after, keys), *_closed_ways(pair, before, after)]
    for key in keys:
        deviations += _of_outcomes(key, before, after)
        deviations += _of_values(key, before, after, excused, differing)
    if not (keys or deviations):
        return pair.difference(aspect, "not_compared", "it takes no batch, no longer shape and no optional input")
    same = f"the same, for {counted(len({name for name, _ in keys}), 'kind')} of request"
    if formed := after.record.largest_formed:
        same += f", and the batcher formed batches of up to {formed}"
    found = summed_up(pair.compared, aspect, deviations, same)
    if any(each.subject == SHARED_MEMORY and each.state == "worse" for each in deviations):
        is_switched_off = any("allow-client-shm" in error for error in after.stored.errors.values())
        found.remedy = _ALLOW_SHARED_MEMORY if is_switched_off else None
    return found


def _harm_beyond(before: _Side, after: _Side, keys: list[Key]) -> Iterator[Deviation]:
    """Judges harm that has no counterpart among production's attempts."""
    if (harm := after.harm) and harm.key not in keys:
        if before.harm:
            why = f"production could not be asked, since there {before.harm.name} {WHAT_HAPPENS[before.harm.outcome]}"
            yield Deviation("unknown", harm.name, f"{WHAT_HAPPENS[harm.outcome]}, and {why}")
        else:
            yield Deviation("worse", harm.name, WHAT_HAPPENS[harm.outcome])


def _closed_ways(pair: Pair, before: _Side, after: _Side) -> Iterator[Deviation]:
    """A gateway can be held only to another gateway."""
    has_a_gateway = any(seen.target.kind == "address" for seen in pair.production.results)
    served = {entry.name for entry in before.record.entries if entry.outcome == "served"}
    for name, reason in after.record.left_out.items():
        if name in served and (reason == SWITCHED_OFF or (reason == NOT_PASSED_ON and has_a_gateway)):
            yield Deviation("worse", name, f"is served on production, and here {reason}")


def _of_outcomes(key: Key, before: _Side, after: _Side) -> Iterator[Deviation]:
    """The last try counts, since a request is sent again only to confirm what the first one showed."""
    there, here = before.tries(key), after.tries(key)
    was, now = there[-1], here[-1]
    said = after.stored.errors.get(after.answered.tries[key][-1])
    if was.outcome != now.outcome and not (was.outcome in HARMS and now.outcome in HARMS):
        is_lost = was.outcome == "served" and now.kind != "mistake" and not after.answered.served(key)
        text = f"{WHAT_HAPPENS[now.outcome]}, and on production it {WHAT_HAPPENS[was.outcome]}"
        state: State = "worse" if is_lost or now.outcome in HARMS else "changed"
        replies = (attempt_exhibits.last_reply(key, side.answered, side.stored) for side in (before, after))
        yield Deviation(
            state, now.name, text, said and private(said), attempt_exhibits.of_outcomes(now, text, *replies)
        )
    elif now.outcome == "served" and here[0].outcome != "served" and there[0].outcome == "served":
        yield Deviation(
            "changed", now.name, f"{WHAT_HAPPENS[here[0].outcome]} at first, and served when it is sent again"
        )
    elif now.outcome == "refused":
        yield from _of_refusals(there, here)


def _of_refusals(there: list[Attempt], here: list[Attempt]) -> Iterator[Deviation]:
    """Only what every try agrees on is listed."""
    was, now = there[-1], here[-1]
    if {each.status for each in there}.isdisjoint(each.status for each in here) and was.status and now.status:
        yield Deviation("changed", now.name, f"is refused with {now.status}, and on production with {was.status}")
    counts = [{each.counted for each in tries} for tries in (there, here)]
    if counts == [{was.counted}, {now.counted}] and was.counted != now.counted:
        text = f"counts as {counted(now.counted or 0, 'failure')}, and on production as {was.counted}"
        yield Deviation("changed", now.name, text)


def _differing_alone(before: _Side, after: _Side) -> set[str]:
    """Returns the outputs that differ for the plain samples. The aspect `answers` tells of those."""
    plain = (key for key in before.answered.tries if before.tries(key)[0].kind == "plain")
    return {name for key in plain for name in _beside_production(key, before, after) or {}}


def _beside_production(key: Key, before: _Side, after: _Side) -> dict[str, Agreement] | None:
    """Returns the outputs that differ from production's, or None if the sides did not serve the very same request."""
    there, here = before.answered.served(key), after.answered.served(key)
    if not (there and here and before.stored.digests[there[0]] == after.stored.digests[here[0]] != ""):
        return None
    unsteady = before.answered.varying_in(key)
    replies = (after.answered.outputs[place] for place in here)
    found = {name: each for reply in replies for name, each in before.answered.unlike(there[0], reply).items()}
    return {name: each for name, each in found.items() if name not in unsteady}


def _of_values(key: Key, before: _Side, after: _Side, excused: set[str], differing: set[str]) -> Iterator[Deviation]:
    """An answer that is as it is alone is right. Any other has to be as production's is."""
    attempt = after.tries(key)[-1]
    if attempt.kind == "mistake" or not (before.answered.served(key) and after.answered.served(key)):
        return
    wrong_there, wrong_here = (_unlike_alone(key, side.answered, excused) for side in (before, after))
    if attempt.rows and not wrong_here:
        if wrong_there:
            yield Deviation(
                "changed", attempt.name, "is answered as its samples are alone, and on production it is not"
            )
        return
    beside = _beside_production(key, before, after)
    for name, agreement in wrong_here.items():
        if name not in wrong_there and (beside is None or name in beside):
            exhibit = attempt_exhibits.beside_itself(attempt, name, agreement, after.answered)
            yield _wrong(attempt, name, agreement, "is not as it is alone", exhibit)
    for name, agreement in (beside or {}).items():
        is_told = name in wrong_here and name not in wrong_there
        if name not in excused | differing and not is_told and (name in wrong_here or not attempt.rows):
            exhibit = attempt_exhibits.beside_production(attempt, name, agreement, before.answered, after.answered)
            yield _wrong(attempt, name, agreement, "is not as on production", exhibit)


def _unlike_alone(key: Key, answered: AnsweredAttempts, excused: set[str]) -> dict[str, Agreement]:
    found = (each for place in answered.served(key) for each in answered.unlike_alone(place).items())
    return {name: agreement for name, agreement in found if name not in excused}


def _wrong(attempt: Attempt, output: str, agreement: Agreement, how: str, exhibit: Exhibit) -> Deviation:
    detail = f"{f'for {exhibit.origin}, ' if exhibit.origin else ''}it {agreement.problem}"
    state: State = "unknown" if agreement.is_unknown else "worse"
    return Deviation(state, attempt.name, f"gets {output} that {how}", detail, exhibit)


def _not_sent(pair: Pair, aspect: str, before: _Side, after: _Side) -> Iterator[Difference]:
    reasons = {**before.record.left_out, **after.record.left_out}
    for reason, names in grouped(reasons, reasons.__getitem__).items():
        yield pair.difference(aspect, "not_compared", f"on one side {reason}", " or ".join(names))
    if harm := before.harm:
        text = f"on production {harm.name} {WHAT_HAPPENS[harm.outcome]}, so it was asked nothing more"
        yield pair.difference(aspect, "not_compared", text, "further requests")
