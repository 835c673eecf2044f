"""Describes the prompts of a load that no prefix cache has seen, so that they are prefilled while the batch is full.

Each is one of the usual prompts behind a line of random digits. A cache is keyed from the first token on, so that
line is enough to miss it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.degeneration import degeneration
from tritoncheck.judges.questions import Question

FEWEST_TRIALS = 8


@dataclass
class UnseenPrompts:
    originals: dict[str, Question] = field(default_factory=dict)  # by tagged prompt
    trials: list[Completion] = field(default_factory=list)  # sent alone before the load, to see what a tag does
    repeats: dict[str, Completion] = field(default_factory=dict)  # by tagged prompt, its reply alone after the load

    @property
    def tags_are_harmless(self) -> bool:
        """Tells whether the model, when alone, gave a sound reply to every tagged prompt."""
        return len(self.trials) >= FEWEST_TRIALS and all(map(self.is_sound, self.trials))

    @property
    def keep_their_answers(self) -> bool:
        """Tells whether a tagged prompt is held to its original's answer. A tag may change any text but a count."""
        return self.tags_are_harmless and all(question.endless for question in self.originals.values())

    def is_sound(self, reply: Completion) -> bool:
        question = self.originals[reply.prompt]
        is_right = question.answer is None or question.is_right(reply.text)
        return is_right and is_readable(reply)

    def baselines(self, usual: Mapping[str, str]) -> dict[str, str]:
        """Returns, for each tagged prompt that has one, the text that its reply is held to."""
        if self.keep_their_answers:
            return {prompt: usual[original.prompt] for prompt, original in self.originals.items()}
        return {prompt: reply.text for prompt, reply in self.repeats.items() if is_readable(reply)}

    def spoiled(self, replies: Iterable[Completion]) -> list[Completion]:
        """Returns the unsound replies to tagged prompts, if they are most of them and tags alone do no such harm.

        A prefill that went wrong stays in the cache, so the repeat of such a prompt is just as wrong.
        """
        tagged = [reply for reply in replies if reply.prompt in self.originals and reply.ended and not reply.error]
        unsound = [reply for reply in tagged if not self.is_sound(reply)]
        return unsound if self.tags_are_harmless and len(unsound) > max(len(tagged) / 3, 3) else []


def is_readable(reply: Completion) -> bool:
    flaw = degeneration(reply.text, "")
    return bool(reply.text.strip()) and not reply.error and not (flaw and flaw.kind == "loop")
