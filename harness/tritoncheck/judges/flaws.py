"""The one judge of a reply against a reference, which is production's reply or the same server's when alone."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import zip_longest
from typing import Any, Literal

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.garbling import garbling
from tritoncheck.judges.logprobs import FAR_FOR_ONE_REPLY, NO_TIE, Parting, parting
from tritoncheck.judges.questions import Question
from tritoncheck.judges.same_output import breaches_of_the_same_output
from tritoncheck.judges.string_search import common_prefix
from tritoncheck.judges.structure import breaches, is_whole_json
from tritoncheck.judges.text_requests import TextRequest
from tritoncheck.support.failures import CrossTalk, CutShort, Looping, Refused, WrongAnswer
from tritoncheck.support.privacy import private
from tritoncheck.support.wording import quoted, visible

FEWEST_TO_BE_SURE = 3  # prompts; a healthy reply that has drifted now and then looks broken
_OPENING = 8  # visible characters; drift seldom begins so soon
_SHORTEST_REST, _ALIKE = 20, 0.8  # visible characters after two texts part, and the share of them that match
_KINDS = {"empty": WrongAnswer, "loop": Looping, "cut_short": CutShort, "cross_talk": CrossTalk}
_ANY_QUESTION, _PLAIN_REQUEST = Question(""), TextRequest({})


@dataclass(frozen=True)
class Flaw:
    problem: str  # it completes "it ..."
    kind: type[AssertionError] = WrongAnswer
    is_certain: bool = False  # no drift explains it
    is_degenerate: bool = False  # only a weak model drifts so
    is_structural: bool = False  # a client's code would notice it
    span: tuple[int, int] | None = None  # in the reply's text


def flaw_in(
    reply: Completion,
    reference: Completion,
    question: Question = _ANY_QUESTION,
    others: Sequence[str] = (),
    *,
    request: TextRequest = _PLAIN_REQUEST,
    opening: int = _OPENING,
) -> Flaw | None:
    """Returns None if the reply is the same, or has merely drifted. `others` are the texts of other references."""
    if reply.error:
        return Flaw(f"got the error: {private(reply.error)}", Refused, is_certain=True, span=(0, 0))
    parted = parting_of(reply, reference, request)
    found = [_cut_by_its_own_figures(reply, reference), *_of_structure(reply, reference, request, parted)]
    found += _of_the_same_output(reply, reference, request, parted)
    if reply.meaning != reference.meaning:
        found += [
            _of_arguments(reply, reference, parted),
            _of_the_text(reply, reference, question, others, parted, opening),
            _of_tokens(reply, reference, parted),
        ]
    if parted and parted.distance > FAR_FOR_ONE_REPLY:
        found.append(Flaw(f"has log-probabilities that are {parted.distance:.2f} away"))
    return max(
        filter(None, found), key=lambda flaw: (flaw.is_certain, flaw.is_structural, flaw.is_degenerate), default=None
    )


def weigh(flaws: Collection[Flaw], prompts: int, *, among: int = 0) -> Literal["worse", "unknown"] | None:
    """The one quorum. It takes one flaw for each of these prompts that has any, and returns None for mere drift.

    The prompts may be `among` more, of other kinds. One odd wording is then no cause for doubt.
    """
    if any(flaw.is_certain for flaw in flaws) or sum(flaw.is_structural for flaw in flaws) > prompts / 2:
        return "worse"
    prompts = max(prompts, min(among, FEWEST_TO_BE_SURE))
    if len(flaws) > prompts / 2:
        return "worse" if prompts >= FEWEST_TO_BE_SURE else "unknown"
    return "unknown" if sum(flaw.is_degenerate for flaw in flaws) > prompts / 4 else None


def parting_of(reply: Completion, reference: Completion, request: TextRequest) -> Parting | None:
    """Triton's frontend gives the likeliest token as the chosen one, and none for a chunk that a tool parser holds."""
    parted, both = parting(reference.logprobs, reply.logprobs, request.body), (reply, reference)
    if parted and parted.has_the_same_tokens and _is_spelled_out(reference) and _calls_the_same_tools(*both):
        return parted  # whatever was held back, both lists have all that a client reads
    if request.may_hold_tokens_back and any(len(each.logprobs) != each.counted_tokens for each in both):
        return None
    return None if request.is_steered and not all(map(_is_spelled_out, both)) else parted


def where_they_part(was: str, now: str) -> str:
    start = max(common_prefix(was, now) - 10, 0)
    return f"has {quoted(now[start:])} in place of {quoted(was[start:])}"


def _is_spelled_out(reply: Completion) -> bool:
    tokens = visible("".join(step[0][0] for step in reply.logprobs))
    written = (reply.reasoning, reply.text, *(call.arguments for call in reply.tool_calls))
    return all(visible(text) in tokens for text in written)


def _calls_the_same_tools(reply: Completion, reference: Completion) -> bool:
    return [call.name for call in reply.tool_calls] == [call.name for call in reference.tool_calls]


def _cut_by_its_own_figures(reply: Completion, reference: Completion) -> Flaw | None:
    if reply.ended_by_itself or not reference.finish_reason:
        return None
    has_fewer = reply.counted_tokens is not None and reply.counted_tokens < (reference.counted_tokens or 0)
    if reply.finish_reason in (None, "abort"):
        is_cut = reply.finish_reason != reference.finish_reason
    else:
        is_cut = has_fewer and reply.finish_reason == "length"
    tokens = f"{reply.counted_tokens} of {reference.counted_tokens} tokens and " if has_fewer else ""
    problem = f"is cut short, with {tokens}the finish reason {reply.finish_reason or 'missing'}"
    return Flaw(problem, CutShort, is_certain=True, is_structural=True) if is_cut else None


def _of_structure(reply: Completion, reference: Completion, request: TextRequest, parted: Parting | None) -> list[Flaw]:
    flaws, is_a_near_tie = [], bool(parted and parted.is_a_near_tie)
    is_measured = bool(parted and (parted.has_the_same_tokens or parted.place is not None))
    has_gone_another_way = not reference.wording.startswith(reply.wording)
    for problem, may_be_drift in breaches(reply, reference, request, is_a_near_tie=is_a_near_tie):
        if not (may_be_drift and is_a_near_tie):
            is_certain = is_measured or not (may_be_drift and has_gone_another_way)
            flaws.append(Flaw(problem, is_certain=is_certain, is_structural=True))
    return flaws


def _of_the_same_output(
    reply: Completion, reference: Completion, request: TextRequest, parted: Parting | None
) -> list[Flaw]:
    has_the_same_tokens = bool(parted and parted.has_the_same_tokens)
    reads_the_same = (reply.meaning, reply.reasoning) == (reference.meaning, reference.reasoning)
    if not has_the_same_tokens and (not reads_the_same or (parted and parted.place is not None)):
        return []
    found = breaches_of_the_same_output(reply, reference, request, has_the_same_tokens=has_the_same_tokens)
    return [Flaw(problem, is_certain=not may_be_drift) for problem, may_be_drift in found]


def _of_arguments(reply: Completion, reference: Completion, parted: Parting | None) -> Flaw | None:
    """Judges the first value that differs as a text is judged. What comes after it may follow from it."""
    are_json = all(is_whole_json(call.arguments) for call in (*reference.tool_calls, *reply.tool_calls))
    if (parted and parted.is_a_near_tie) or not (are_json and _calls_the_same_tools(reply, reference)):
        return None
    was, now = _first_change(*([json.loads(call.arguments) for call in each.tool_calls] for each in (reference, reply)))
    if isinstance(was, str) and isinstance(now, str):
        if garbled := garbling(now, was):
            return Flaw(garbled, is_certain=True)
        if visible(was)[:_OPENING] == visible(now)[:_OPENING] and not _is_an_edit(was, now):
            return None
    problem = f"calls its tool with other arguments: it {where_they_part(reference.meaning, reply.meaning)}"
    return Flaw(problem) if was != now else None


def _first_change(was: Any, now: Any) -> tuple[Any, Any]:
    if isinstance(was, dict) and isinstance(now, dict):
        pairs = [(was.get(key), now.get(key)) for key in was | now]
    elif isinstance(was, list) and isinstance(now, list):
        pairs = list(zip_longest(was, now))
    else:
        return was, now
    return next((_first_change(*pair) for pair in pairs if pair[0] != pair[1]), (None, None))


def _of_tokens(reply: Completion, reference: Completion, parted: Parting | None) -> Flaw | None:
    if parted and parted.place is not None and parted.gap > NO_TIE:
        return Flaw(f"parts at token {parted.place + 1}, by a gap of {parted.gap:.1f}", is_certain=True)
    was, now = reference.meaning.strip(), reply.meaning.strip()
    if parted and parted.has_the_same_tokens and was != now:
        return Flaw(f"{where_they_part(was, now)}, though its tokens are the same", is_certain=True)
    return None


def _of_the_text(
    reply: Completion,
    reference: Completion,
    question: Question,
    others: Sequence[str],
    parted: Parting | None,
    opening: int,
) -> Flaw | None:
    if reply.tool_calls or reference.tool_calls:
        return None
    text, baseline, is_drift = reply.text, reference.text, bool(parted and parted.is_a_near_tie)
    if damage := damage_in(text, baseline, others):
        return replace(damage, is_certain=False, is_degenerate=False) if is_drift else damage
    if is_drift or (question.answer is not None and not question.is_right(baseline)):
        return None
    if question.endless and baseline.startswith(text):
        return Flaw(f"is cut short after {len(text)} of {len(baseline)} characters", CutShort)
    if question.answer is not None and not question.is_right(text):
        return Flaw(wrong_answer(question, text))
    # Knowing how a reply begins must not excuse what comes next.
    rest, usual = map(question.after_the_answer, (text, baseline))
    if not question.endless and visible(rest)[:opening] != visible(usual)[:opening]:
        return Flaw(f"{'goes on' if question.answer else 'begins'} {quoted(rest, 20)} in place of {quoted(usual, 20)}")
    return Flaw(where_they_part(baseline, text)) if _is_an_edit(baseline.strip(), text.strip()) else None


def wrong_answer(question: Question, text: str) -> str:
    return f"is wrong: wanted {quoted(question.answer or '', 30)}, but got {quoted(text)}"


def damage_in(text: str, baseline: str, others: Sequence[str]) -> Flaw | None:
    garbled = garbling(text, baseline)
    if sign := degeneration(text, baseline, [other for other in others if other != baseline]):
        return Flaw(str(sign), _KINDS[sign.kind], bool(garbled), is_degenerate=True, span=(sign.start, sign.end))
    return Flaw(garbled, is_certain=True) if garbled else None


@lru_cache(1024)
def _is_an_edit(was: str, now: str) -> bool:
    """Tells an edit from drift. After one other token a model goes its own way, but an edited text stays the same."""
    if was == now:
        return False
    shorter, longer = sorted((visible(was), visible(now)), key=len)
    if longer.startswith(shorter):
        # A short ending may be a last token that drifted, unless it is a special one.
        ending = longer.removeprefix(shorter)
        return not ending or len(ending) >= _OPENING or ending.startswith("<")
    fork = common_prefix(shorter, longer)
    rests = SequenceMatcher(None, shorter[fork : fork + 1000], longer[fork : fork + 1000], autojunk=False)
    return len(shorter) - fork >= _SHORTEST_REST and rests.ratio() > _ALIKE
