"""Tells a broken reply from one that merely drifted. docs/reference/degeneration.md gives the rules."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal, NamedTuple

from tritoncheck.judges.string_search import Repetition, common_prefix, runs, shared_stretches
from tritoncheck.support.wording import quoted

RULER_LENGTH = 120  # Table rules, underlines and indentation stay below this many characters.

# A width is a length that is fair across scripts: see _widen.
PHRASE_WIDTH = 21  # A weak model tends to repeat whole phrases, and a broken one a few tokens.
STRETCH_WIDTH = 48
WHOLE_REPLY_WIDTH = 12
OWN_TEXT_WIDTH = 24  # A match of this much with the baseline is the reply's own text.

SENTENCE_ENDS = (*".!?…。！？؟۔।։።", "```")  # noqa: RUF001
CLOSERS = "\"')]*_”’»」』）"  # noqa: RUF001
HALF_CHARACTER = "\ufffd"  # What is left when a token limit falls inside a character.


@dataclass(frozen=True)
class Degeneration:
    """Describes what is wrong with a reply.

    `observed[start:end]` is the place, which is empty where text is missing.
    """

    kind: Literal["empty", "loop", "cut_short", "cross_talk"]
    start: int
    end: int
    detail: str

    def __str__(self) -> str:
        return f"{self.detail} from character {self.start}" if self.kind in ("loop", "cross_talk") else self.detail


def degeneration(observed: str, baseline: str, others: Iterable[str] = ()) -> Degeneration | None:
    """Returns what is wrong with `observed`, or None if it is healthy.

    `baseline` is the reply to the same prompt when run alone, and `others` are the baselines of other prompts.
    A reply may differ from its baseline and still be healthy, because greedy text drifts under batching.
    """
    if observed == baseline:
        return None
    if baseline.strip() and not observed.strip():
        return Degeneration("empty", 0, len(observed), "is only white space" if observed else "is empty")
    others = [others] if isinstance(others, str) else list(dict.fromkeys(others))
    found = filter(None, [_loop(observed, baseline), _cross_talk(observed, baseline, others)])
    return min(found, key=lambda fault: fault.start, default=None) or _cut_short(observed, baseline)


def _loop(observed: str, baseline: str) -> Degeneration | None:
    fork = common_prefix(observed, baseline)
    loops = [run for run in runs(observed) if run.end > fork and _is_loop(run, observed)]
    if not loops:
        return None
    habits = _Habits(baseline, fork)
    for loop in loops:
        if not habits.explain(loop, observed):
            return Degeneration(
                "loop", loop.start, loop.end, f"repeats {quoted(loop.unit, 40)} {int(loop.repeats)} times"
            )
    return None


def _is_loop(run: Repetition, text: str) -> bool:
    """Tells whether a repetition is a loop.

    A model rarely leaves a true loop, so a run that ends before the text does has to be longer to count.
    """
    if _reaches_end(run, text):
        return (run.repeats >= 12) or (run.repeats >= 6 and run.length >= 24) or (run.repeats >= 3 and run.length >= 60)
    if not any(character.isalpha() or character == "\n" for character in run.unit):
        return run.repeats >= 10 and run.length >= RULER_LENGTH
    return (run.repeats >= 10 and run.length >= 24) or (run.repeats >= 5 and run.length >= 100)


def _reaches_end(run: Repetition, text: str) -> bool:
    return len(text) - run.end <= 2


class _Habits:
    """Describes how the baseline repeats itself: a prompt may ask for repetition, and a weak model loops unaided."""

    def __init__(self, baseline: str, fork: int) -> None:
        self.baseline = baseline
        self.fork = fork
        found = sorted(runs(baseline), key=lambda run: run.length)
        self.longest = {_letters(run.unit): run for run in found}
        loops = [run for run in found if _is_loop(run, baseline)]
        self.settled = any(_settles_at(run) <= fork < run.end for run in loops)
        # A phrase said twice over is the start of a loop that there was no room for.
        self.rambles = any(_is_loop(run, baseline) or _is_phrase(run.unit) for run in found if run.end > fork)
        self.stutters = {_shape(run.unit) for run in loops if run.end > fork and not _is_phrase(run.unit)}

    def explain(self, loop: Repetition, observed: str) -> bool:
        if same := self.longest.get(_letters(loop.unit)):
            # A run that the token limit ended might have gone on for any length.
            unfinished = _reaches_end(same, self.baseline) and len(observed) <= 2 * len(self.baseline)
            if unfinished or loop.length <= 2 * same.length:
                return True
        if (
            self.rambles
            and loop.unit.isspace()
            and loop.start >= self.fork
            and _ends_a_sentence(observed[: loop.start])
        ):
            return True  # A weak model that has finished, but has no end token, goes on with blank lines.
        if self.settled or not self.rambles:
            return False
        if loop.unit.isspace():  # Running out of things to say, unless it stuck the moment it left the baseline.
            return bool(observed[self.fork : loop.start].strip())
        if _is_phrase(loop.unit):
            return True
        stuck_on_last_good_token = loop.start + len(loop.unit) <= self.fork
        return not stuck_on_last_good_token and any(map(_shape(loop.unit).resembles, self.stutters))


class _Shape(NamedTuple):
    """Describes what a short repeated unit looks like, so that " la" resembles " die" but not "!" or "港"."""

    width: int
    categories: frozenset[str]

    def resembles(self, own: "_Shape") -> bool:
        return bool(self.categories) and self.categories == own.categories and self.width >= own.width * 2 / 3


def _shape(unit: str) -> _Shape:
    return _Shape(len(_widen(unit)), frozenset(map(unicodedata.category, filter(str.isalnum, unit))))


def _settles_at(loop: Repetition) -> int:
    """Returns the position from which a model is too sure of its loop to drift out of it."""
    return loop.start + len(loop.unit) * (2 if _is_phrase(loop.unit) else 4)


def _is_phrase(unit: str) -> bool:
    return len(_widen(unit)) >= PHRASE_WIDTH


def _letters(unit: str) -> str:
    """Returns a key for a repeated unit that is the same wherever in its cycle the run began."""
    return "".join(sorted(unit))


def _cross_talk(observed: str, baseline: str, others: list[str]) -> Degeneration | None:
    if span := next(_foreign_spans(observed, baseline, others), None):
        start, end = span
        return Degeneration("cross_talk", start, end, f"has another prompt's answer {quoted(observed[start:end], 40)}")
    return None


def _foreign_spans(observed: str, baseline: str, others: list[str]) -> Iterator[tuple[int, int]]:
    wide = _widen(observed)
    whole = observed.strip()
    if len(wide.strip()) >= WHOLE_REPLY_WIDTH and whole not in baseline and whole in map(str.strip, others):
        yield 0, len(observed)
    stretches = list(shared_stretches(wide, map(_widen, others), STRETCH_WIDTH))
    if not stretches:
        return
    foreign = _blank_out(wide, _widen(baseline))
    offsets = [0, *accumulate(len(_widen_character(character)) for character in observed)]
    for start, end in stretches:
        text = foreign[start:end]
        # Blank lines and rules look the same in everybody's reply.
        substance = sum(character not in "\0 \t\r\n-=" for character in text)
        if len(text) - text.count("\0") >= STRETCH_WIDTH and substance >= STRETCH_WIDTH // 4:
            first, last = end - len(text.lstrip("\0")), start + len(text.rstrip("\0"))
            yield bisect_right(offsets, first) - 1, bisect_left(offsets, last)


def _blank_out(text: str, own: str) -> str:
    """Returns `text` with NUL in place of each passage that `own` has too."""
    width = OWN_TEXT_WIDTH
    known = {hash(own[i : i + width]) for i in range(len(own) - width + 1)}
    characters = list(text)
    for i in range(len(text) - width + 1):
        if hash(text[i : i + width]) in known:
            characters[i : i + width] = "\0" * width
    return "".join(characters)


def _widen(text: str) -> str:
    """Stretches text so that its length says roughly how much it tells, whatever the script."""
    return text.translate({ord(character): _widen_character(character) for character in set(text)})


@cache
def _widen_character(character: str) -> str:
    if unicodedata.east_asian_width(character) == "W":
        return character * 3
    return character * 2 if character.isdigit() else character


def _cut_short(observed: str, baseline: str) -> Degeneration | None:
    said, expected = (text.rstrip(HALF_CHARACTER).strip() for text in (observed, baseline))
    finished = _ends_a_sentence(said)
    ends_in_a_loop = any(_reaches_end(run, observed) and _is_loop(run, observed) for run in runs(observed))
    if ends_in_a_loop and not baseline.startswith(observed):
        return None  # It spent its tokens on a loop that the baseline explains.
    if expected.startswith(said):
        # Drift can end a reply a sentence early, but it does not end one in the middle of a sentence.
        share, least_missing = (2 / 3, 20) if finished else (0.9, 3)
    else:
        share, least_missing = (1 / 8, 60) if finished else (1 / 2, 40)
    has, wanted = len(_widen(said)), len(_widen(expected))
    if has > share * wanted or wanted - has < least_missing:
        return None
    detail = f"stops after {len(observed)} characters, where the baseline has {len(baseline)}"
    return Degeneration("cut_short", len(observed), len(observed), detail)


def _ends_a_sentence(text: str) -> bool:
    return text.rstrip().rstrip(CLOSERS).endswith(SENTENCE_ENDS)
