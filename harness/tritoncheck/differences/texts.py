"""Holds a text model's replies to those that it gave on production."""

from collections.abc import Iterator, Mapping

from tritoncheck.differences.difference import ANSWERS, Difference, State
from tritoncheck.differences.pairing import Pair
from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.garbling import garbling
from tritoncheck.judges.texts import FEWEST_TO_BE_SURE, flaws_beside, where_they_part
from tritoncheck.record.model_facts import TextReplies
from tritoncheck.record.stored_replies import Index
from tritoncheck.support.wording import some_of

_HELD_BACK = 5  # a stream that arrives this many times faster than production's was not sent as it was made
_MORE_PROMPTS = f"To tell that from drift, give more [[prompts]], and at least {FEWEST_TO_BE_SURE}."

Concern = tuple[State, str, Mapping[int, object]]  # with what is wrong with each reply


def text_differences(pair: Pair, before: Index, after: Index, *, is_whole: bool) -> Iterator[Difference]:
    """`is_whole` is false if the candidate's check failed, which may have ended it before it asked in every way."""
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
                yield from _of_replies(pair, part, was, now)
        else:
            yield pair.difference(ANSWERS, "unknown", "production was sent other prompts", way)


def _of_replies(pair: Pair, part: str, before: TextReplies, after: TextReplies) -> Iterator[Difference]:
    def found(state: State, text: str, flaws: Mapping[int, object]) -> Difference:
        origins = after.origins or [f"reply {number + 1}" for number in range(len(after.texts))]
        difference = pair.difference(ANSWERS, state, text, part, _MORE_PROMPTS if state == "unknown" else None)
        difference.evidence = some_of([f"{origins[number]}: it {flaw}" for number, flaw in flaws.items()])
        return difference

    if concerns := list(_concerns(before, after)):
        state: State = "worse" if any(state == "worse" for state, _, _ in concerns) else "unknown"
        flaws = {number: flaw for _, _, each in concerns for number, flaw in each.items()}
        yield found(state, "; ".join(text for _, text, _ in concerns), flaws)
        return
    texts = enumerate(zip(before.texts, after.texts, strict=True))
    drifted = {n: "has {1} in place of {0}".format(*where_they_part(was, now)) for n, (was, now) in texts if was != now}
    if drifted:
        yield found("changed", f"{len(drifted)} of {len(after.texts)} replies have drifted", drifted)
    else:
        yield found("same", "the same text", {})


def _concerns(before: TextReplies, after: TextReplies) -> Iterator[Concern]:
    count, texts = len(before.texts), list(enumerate(zip(after.texts, before.texts, strict=True)))
    if len(flaws := flaws_beside(before, after)) > count / 2:
        yield "worse" if count >= FEWEST_TO_BE_SURE else "unknown", f"{len(flaws)} of {count} replies are worse", flaws
    if garbled := {number: flaw for number, pair in texts if (flaw := garbling(*pair))}:
        yield "worse", f"{len(garbled)} of {count} replies are garbled", garbled
    if len(broken := {number: sign for number, pair in texts if (sign := degeneration(*pair))}) > count / 4:
        yield "unknown", f"{len(broken)} of {count} replies degenerate", broken
    was, now = before.pace, after.pace
    if was and now and now.comes_at_once and not was.comes_at_once and now.streaming < was.streaming / _HELD_BACK:
        yield "worse", "a reply comes all at once at its end, and production's in pieces", {}
