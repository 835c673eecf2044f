"""Finds the two answers that show what became of a request in the aspects `batches` and `ways_in`."""

from tritoncheck.differences.exhibit import Exhibit
from tritoncheck.differences.side_by_side import of_an_output, of_replies
from tritoncheck.judges.attempts import WHAT_HAPPENS, AnsweredAttempts
from tritoncheck.judges.outputs import Agreement
from tritoncheck.record.client_view import WAY_IN_OF, Attempt
from tritoncheck.record.stored_replies import Index, SampleOutputs

Key = tuple[str, int]


def last_reply(key: Key, answered: AnsweredAttempts, stored: Index) -> SampleOutputs | str:
    place = answered.tries[key][-1]
    if (outcome := answered.entries[place].outcome) == "served":
        return answered.outputs[place]
    return stored.errors.get(place) or f"It {WHAT_HAPPENS[outcome]}."


def of_outcomes(attempt: Attempt, text: str, before: SampleOutputs | str, after: SampleOutputs | str) -> Exhibit:
    return _sent_as(attempt, of_replies(attempt.origin, f"{attempt.name} {text}", before, after))


def beside_itself(attempt: Attempt, output: str, agreement: Agreement, answered: AnsweredAttempts) -> Exhibit:
    """Takes the worst of the rows that should have been answered as that sample is alone."""
    sample, places = agreement.sample, answered.served(attempt.key)
    rows = (
        pair for place in places for pair in zip(answered.entries[place].rows, answered.rows_of(place), strict=True)
    )
    replies = [reply for number, reply in rows if number == sample]
    worst = max(replies, key=lambda reply: answered.alone.compare([reply], [sample])[output].share)
    problem = f"in {attempt.name}, {output} {agreement.problem}"
    arrays = (each.get(output, ()) for each in (answered.plain[sample], worst))
    exhibit = of_an_output(answered.entries[sample].origin, problem, *arrays)
    exhibit.titles = ("Its answer alone", f"Its answer in {attempt.name}")
    return _sent_as(attempt, exhibit)


def beside_production(
    attempt: Attempt, output: str, agreement: Agreement, before: AnsweredAttempts, after: AnsweredAttempts
) -> Exhibit:
    there = before.served(attempt.key)[0]
    replies = (after.outputs[place] for place in after.served(attempt.key))
    here = next(reply for reply in replies if output in before.unlike(there, reply))
    problem = f"in {attempt.name}, {output} {agreement.problem}"
    return _sent_as(attempt, of_an_output(attempt.origin, problem, before.outputs[there][output], here.get(output, ())))


def _sent_as(attempt: Attempt, exhibit: Exhibit) -> Exhibit:
    exhibit.way_in = WAY_IN_OF.get(attempt.name)
    exhibit.is_sent_alike = exhibit.way_in is not None
    return exhibit
