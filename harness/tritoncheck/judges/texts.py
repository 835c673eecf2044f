"""Judges a text model's replies to a list of prompts, by themselves and beside those that production gave."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.garbling import garbling
from tritoncheck.judges.questions import Question, counting
from tritoncheck.judges.string_search import common_prefix
from tritoncheck.record.model_facts import Pace, TextReplies
from tritoncheck.support.failures import WrongAnswer
from tritoncheck.support.grouping import grouped
from tritoncheck.support.redaction import clear_reply
from tritoncheck.support.wording import quoted, visible

COUNTS = [counting(number, known=False) for number in range(8)]  # not every model can continue them
MOST_KEPT = 32  # replies to the user's prompts
_SAME_OPENING = 8  # visible characters; drift seldom begins so soon
_FIRST_WORD = 4  # likewise; among many replies to one prompt, even early drift will show
_SHORTEST_REST, _ALIKE = 20, 0.8  # visible characters after two texts part, and the share of them that match
FEWEST_TO_BE_SURE = 3  # prompts; a healthy reply that has drifted now and then looks broken


def judge_variety(model: str, asked: Sequence[Question], texts: Sequence[str]) -> Findings:
    """Fails on one reply to prompts that cannot all have it, which is an error message or the like."""
    replies_to = grouped(zip(asked, texts, strict=True), lambda pair: pair[0] in COUNTS)
    for pairs in replies_to.values():
        answers = {question.answer for question, _ in pairs}
        must_differ = len(answers - {None}) > 1 or (answers == {None} and len(pairs) >= len(COUNTS))
        if must_differ and len({text for _, text in pairs}) == 1:
            return Findings([WrongAnswer(f"{model}: it answers {quoted(pairs[0][1])} to every prompt.")])
    return Findings()


def continues_counts(asked: Sequence[Question], texts: Sequence[str]) -> bool:
    reply_to = dict(zip(asked, texts, strict=True))
    return all(counting(number).starts_right(reply_to.get(count, "")) for number, count in enumerate(COUNTS))


def to_keep(way: str, asked: Sequence[Question], texts: Sequence[str], pace: Pace | None = None) -> list[TextReplies]:
    replies_to = grouped(zip(asked, texts, strict=True), lambda pair: pair[0] in COUNTS)
    return [
        TextReplies(
            way=way,
            to_counts=to_counts,
            texts=[clear_reply(text) for _, text in pairs[:MOST_KEPT]],
            pace=pace,
            origins=[question.origin for question, _ in pairs[:MOST_KEPT]],
            digest=hashlib.sha256(repr([question for question, _ in pairs]).encode()).hexdigest(),
        )
        for to_counts, pairs in replies_to.items()
    ]


def flaws_beside(before: TextReplies, after: TextReplies) -> dict[int, str]:
    """Says what is wrong with each reply that has not merely drifted from production's."""
    flaws = {}
    for number, (was, now) in enumerate(zip(before.texts, after.texts, strict=True)):
        count = counting(number)
        if flaw := flaw_beside(was, now, [text for text in before.texts if text != was]):
            flaws[number] = flaw
        elif before.to_counts and count.is_right(was) and not count.is_right(now):
            flaws[number] = _differs(was, now)
    return flaws


def flaw_beside(was: str, now: str, others: Sequence[str] = (), opening: int = _SAME_OPENING) -> str | None:
    """Says what is wrong with a reply, or returns None if it is the same or has merely drifted."""
    if flaw := degeneration(now, was, others) or garbling(now, was):
        return str(flaw)
    begins_otherwise = visible(now)[:opening] != visible(was)[:opening]
    return _differs(was, now) if begins_otherwise or _is_an_edit(was.strip(), now.strip()) else None


def flaw_among(texts: Sequence[str]) -> str | None:
    """Says what is wrong with one of several replies to one prompt, if there is a usual reply to hold it to."""
    (usual, times), *others = Counter(texts).most_common()
    pairs = [pair for text, _ in others for pair in ((usual, text), (text, usual))]
    flaws = (flaw_beside(was, now, opening=_FIRST_WORD) for was, now in pairs)
    return next(filter(None, flaws), None) if times >= len(texts) / 3 else None


def where_they_part(was: str, now: str) -> tuple[str, str]:
    start = max(common_prefix(was, now) - 10, 0)
    return quoted(was[start:]), quoted(now[start:])


def _is_an_edit(was: str, now: str) -> bool:
    """Tells an edit from drift. After one other token a model goes its own way, but an edited text stays the same."""
    if was == now:
        return False
    shorter, longer = sorted((visible(was), visible(now)), key=len)
    if longer.startswith(shorter):
        # A short ending may be a last token that drifted, unless it is a special one.
        ending = longer.removeprefix(shorter)
        return not ending or len(ending) >= _SAME_OPENING or ending.startswith("<")
    fork = common_prefix(shorter, longer)
    rests = SequenceMatcher(None, shorter[fork:], longer[fork:], autojunk=False)
    return len(shorter) - fork >= _SHORTEST_REST and rests.ratio() > _ALIKE


def _differs(was: str, now: str) -> str:
    return "has {1} in place of {0}".format(*where_they_part(was, now))
