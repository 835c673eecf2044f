"""Holds a text model's replies to those that it gave on production, one kind of request at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tritoncheck.differences.difference import ANSWERS, Difference, State
from tritoncheck.differences.exhibit import MOST_EXHIBITS, Exhibit
from tritoncheck.differences.pairing import Pair
from tritoncheck.differences.side_by_side import of_generated_text, of_replies
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.flaws import FEWEST_TO_BE_SURE, Flaw, flaw_in, weigh, where_they_part
from tritoncheck.judges.logprobs import Parting
from tritoncheck.judges.questions import Question, counting
from tritoncheck.judges.structure import protocol_word
from tritoncheck.record.model_facts import TextReplies
from tritoncheck.record.stored_replies import Index
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import some_of

_HELD_BACK = 5  # a stream that arrives this many times faster than production's was not sent as it was made
_MORE_PROMPTS = f"To tell that from drift, give more requests of this kind, and at least {FEWEST_TO_BE_SURE}."


class Judged(NamedTuple):
    """A reply beside production's."""

    origin: str
    before: Completion
    after: Completion
    flaw: Flaw | None
    parted: Parting | None = None


def text_differences(
    pair: Pair, before: Index, after: Index, *, is_whole: bool, is_measured: bool = False
) -> Iterator[Difference]:
    """Judges the replies to counts and prompts, of which only the text is kept.

    `is_whole` is false if the candidate's check failed, which may have ended it before it asked in every way.
    `is_measured` says that log-probabilities tell drift from damage, so that the text need not.
    """
    here = {(replies.way, replies.to_counts): replies for replies in after.texts}
    has_the_same_prompts = not set(before.digests).isdisjoint(after.digests)
    for way in dict.fromkeys(replies.way for replies in before.texts):
        # A running server is sent only the user's prompts, if there are any.
        both = [(was, here[key]) for was in before.texts if was.way == way and (key := (way, was.to_counts)) in here]
        if not any(replies.way == way for replies in after.texts):
            text = "production answers so, and the candidate does not"
            yield pair.difference(ANSWERS, "worse" if is_whole else "unknown", text, way)
        elif both and (has_the_same_prompts or all(was.digest and was.digest == now.digest for was, now in both)):
            for was, now in both:
                part = ", ".join(filter(None, [way, "counts" if was.to_counts else "prompts"]))
                found = difference_of(pair, part, list(_judged(was, now, is_measured)))
                if found.state != "worse" and _is_held_back(was, now):
                    found.state, found.text = (
                        "worse",
                        "a reply comes all at once at its end, and production's in pieces",
                    )
                yield found
        else:
            yield pair.difference(ANSWERS, "unknown", "production was sent other prompts", way)


def difference_of(pair: Pair, part: str, replies: Sequence[Judged], among: int = 0) -> Difference:
    flawed = [(each, each.flaw) for each in replies if each.flaw]
    flawed.sort(key=lambda found: not found[1].is_certain)
    drifted = [each for each in replies if each.before.meaning != each.after.meaning]
    state: State
    if weight := weigh([flaw for _, flaw in flawed], len(replies), among=among):
        state, shown = weight, [each for each, _ in flawed]
        text = f"{len(flawed)} of {len(replies)} replies are worse, and the first {flawed[0][1].problem}"
    elif drifted or flawed:
        state, shown = "changed", drifted or [each for each, _ in flawed]
        text = f"{len(shown)} of {len(replies)} replies have drifted"
    elif ended := [each for each in replies if each.before.ending != each.after.ending]:
        now, was = (protocol_word(each.finish_reason) for each in (ended[0].after, ended[0].before))
        text = f"{len(ended)} of {len(replies)} replies have another finish reason, and the first {now} for {was}"
        return pair.difference(ANSWERS, "changed", text, part)
    else:
        return pair.difference(ANSWERS, "same", "the same text", part)
    found = pair.difference(ANSWERS, state, text, part, _MORE_PROMPTS if state == "unknown" else None)
    found.evidence = some_of([f"{each.origin}: it {_problem_of(each)}" for each in shown])
    found.exhibits = list(map(_side_by_side, shown[:MOST_EXHIBITS]))
    return found


def _judged(before: TextReplies, after: TextReplies, is_measured: bool) -> Iterator[Judged]:
    origins = after.origins or [f"reply {number + 1}" for number in range(len(after.texts))]
    for number, (was, now) in enumerate(zip(before.texts, after.texts, strict=True)):
        question = counting(number) if before.to_counts and counting(number).is_right(was) else Question("")
        reference, reply = Completion("", was), Completion("", now)
        flaw = flaw_in(reply, reference, question, before.texts)
        is_left_to_logprobs = is_measured and flaw and not (flaw.is_certain or question.endless)
        yield Judged(origins[number], reference, reply, None if is_left_to_logprobs else flaw)


def _is_held_back(before: TextReplies, after: TextReplies) -> bool:
    was, now = before.pace, after.pace
    if not (was and now):
        return False
    return now.comes_at_once and not was.comes_at_once and now.streaming < was.streaming / _HELD_BACK


def _problem_of(judged: Judged) -> str:
    return judged.flaw.problem if judged.flaw else where_they_part(judged.before.wording, judged.after.wording)


def _side_by_side(judged: Judged) -> Exhibit:
    problem = f"it {_problem_of(judged)}"
    if judged.after.error:
        return of_replies(judged.origin, problem, judged.before.wording, judged.after.error)
    if judged.parted and (place := judged.parted.place) is not None:
        one, other = (
            private(repr(reply.logprobs[place][0][0]) if reply.logprobs[place:] else "its end")
            for reply in (judged.before, judged.after)
        )
        problem += f". Token {place + 1} is {other} in place of {one}, by a gap of {judged.parted.gap:.2f}"
    return of_generated_text(judged.origin, problem, judged.before.wording, judged.after.wording)
