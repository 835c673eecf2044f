"""Judges a text model's replies to a list of prompts, by themselves, and keeps them for a comparison."""

import hashlib
from collections.abc import Sequence

from tritoncheck.judges.findings import Findings
from tritoncheck.judges.questions import Question, counting
from tritoncheck.record.model_facts import Pace, TextReplies
from tritoncheck.support.failures import WrongAnswer
from tritoncheck.support.grouping import grouped
from tritoncheck.support.redaction import clear_reply
from tritoncheck.support.wording import quoted

COUNTS = [counting(number, known=False) for number in range(8)]  # not every model can continue them
MOST_KEPT = 32  # replies to the user's prompts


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
