"""Makes prompts whose right answer is known, and judges the answers.

A model that is shown `412, 413, 414,` goes on ` 415, 416,`, at any length and whatever else is in its batch. Each
prompt has its own range of numbers, so a reply shows whose it is.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.findings import Findings
from tritoncheck.support.failures import CutShort, Refused, WrongAnswer
from tritoncheck.support.privacy import is_withholding, private
from tritoncheck.support.wording import quoted, visible

SHORT_NUMBERS = 12
LONG_TOKENS = 1120  # TensorRT-LLM's multi-block attention engaged only past 1,024
MOST_TOKENS_PER_NUMBER = 5
_FIRST_ANSWER, _RANGE = 412, 36  # sixteen ranges of three-digit numbers
_SPARE_TOKENS = 24  # for a start token, and the tag that hides a prompt from a prefix cache
_OPENING = len("424, 425,".replace(" ", ""))


@dataclass(frozen=True)
class Question:
    prompt: str
    answer: str | None = None  # None if only consistency can be checked
    endless: bool = False  # the answer goes on for longer than any reply
    reply_tokens: int = 0  # how many are asked for
    origin: str = field(default="a count", compare=False, repr=False)  # names it without quoting it

    def is_cut_short(self, reply: str) -> bool:
        """Tells whether a count has fewer numbers than its tokens must hold in any tokenizer, less one."""
        return self.endless and reply.count(",") < self.reply_tokens // MOST_TOKENS_PER_NUMBER - 1

    def starts_right(self, reply: str) -> bool:
        answer = visible(self.answer or "")
        if self.endless:
            return visible(reply).startswith(answer[:_OPENING])
        is_a_longer_number = answer[-1:].isdigit() and self.after_the_answer(reply)[:1].isdigit()
        return visible(reply).startswith(answer) and not is_a_longer_number

    def after_the_answer(self, reply: str) -> str:
        """Returns what follows as many visible characters as the answer has."""
        return re.sub(rf"^(?:\s*\S){{0,{len(visible(self.answer or ''))}}}", "", reply)

    def is_right(self, reply: str) -> bool:
        return self.starts_right(reply) and (not self.endless or visible(self.answer or "").startswith(visible(reply)))


@dataclass(frozen=True)
class Answer:
    model: str
    question: Question | None  # None for a model that takes and gives tensors, not text
    text: str
    error: str | None = None
    made_up: bool = False  # its input was only a guess from its config
    completion: Completion | None = None  # with its times


def counting(index: int, numbers: int = SHORT_NUMBERS, *, known: bool = True, reply_tokens: int = 0) -> Question:
    first = _FIRST_ANSWER + _RANGE * (index % 16)
    prompt = ", ".join(map(str, range(max(first - numbers, 100), first))) + ","
    answer = "".join(f" {number}," for number in range(first, first + 200))
    return Question(prompt, answer if known else None, known, reply_tokens, f"count {index + 1}")


def for_load(tokens_per_number: int, context_tokens: int | None, reply_tokens: int, *, known: bool) -> list[Question]:
    """Returns sixteen prompts. Every fourth is long, or as long as the context allows.

    Two others are the beginning of a long one, so that requests with different answers share a prefix.
    """
    long = math.ceil(LONG_TOKENS / tokens_per_number)
    room = (context_tokens - reply_tokens - _SPARE_TOKENS) // MOST_TOKENS_PER_NUMBER if context_tokens else long
    lengths = [max(min(long if index % 4 == 3 else SHORT_NUMBERS, room), 2) for index in range(16)]
    for index in (2, 10):
        lengths[index] = max(lengths[index + 1] - _RANGE, lengths[index])
    return [counting(i, numbers, known=known, reply_tokens=reply_tokens) for i, numbers in enumerate(lengths)]


def judge_answers(answers: Sequence[Answer]) -> Findings:
    findings = Findings()
    for answer in answers:
        model, question, text = answer.model, answer.question, answer.text
        if question and is_withholding():
            model = f"{model}, for {question.origin}"
        if answer.made_up and (answer.error or not text):
            said = private(answer.error) if answer.error else "no output"
            findings.unasked.append(f"{model}: it did not take made-up input ({said}). {request_advice(model)}")
        elif answer.error:
            findings.problems.append(Refused(f"{model}: wanted an answer, but got the error: {private(answer.error)}"))
        elif question and question.answer is not None and not question.is_right(text):
            wanted = quoted(question.answer, 20)
            findings.problems.append(WrongAnswer(f"{model}: wanted {wanted}, but it answered {quoted(text)}."))
        elif question and question.is_cut_short(text):
            wanted = f"{question.reply_tokens} tokens"
            findings.problems.append(CutShort(f"{model}: wanted {wanted}, but it answered only {quoted(text)}."))
        elif question and question.answer is None and (flaw := degeneration(text, "")) and flaw.kind == "loop":
            findings.unasked.append(f"{model}: its reply {flaw}, and no right answer is known. Give [[prompts]].")
        elif not text.strip():
            findings.problems.append(WrongAnswer(f"{model}: wanted an answer, but its reply was empty."))
        elif question and question.answer is None:
            findings.notes.append(f"{model}: it answered, but no right answer is known for this model.")
    return findings


def request_advice(model: str) -> str:
    key = model if re.fullmatch(r"[\w-]+", model, re.ASCII) else json.dumps(model, ensure_ascii=False)
    return f"Give it a request under [requests.{key}] in tritoncheck.toml."
