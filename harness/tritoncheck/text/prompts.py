"""Chooses the prompts for a text route."""

from tritoncheck.judges.questions import Question
from tritoncheck.judges.texts import COUNTS
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import NotRun
from tritoncheck.text.route import TextRoute

REPLY_TOKENS = 48
_TOKENS_WITHOUT_AN_ANSWER = 24


def own_questions(route: TextRoute, settings: Settings) -> list[Question]:
    """Returns the user's own prompts, or none for a model that is known to answer the counting prompts."""
    numbered = enumerate(settings.prompts, start=1)
    unique = {given.prompt: Question(given.prompt, given.answer, origin=f"prompt {n}") for n, given in numbered}
    return [] if route.counts else list(unique.values())


def require_prompts(name: str, settings: Settings) -> None:
    """Raises unless there is something that a running server's text model may be asked."""
    if not (settings.prompts or settings.server.made_up_inputs):
        raise NotRun(f"{name}: it was not asked. Give [[prompts]], or set server.made_up_inputs = true")


def questions_for_answers(name: str, route: TextRoute, settings: Settings, *, is_running: bool) -> list[Question]:
    """Returns counts and the user's own prompts. A running server gets counts only if there is nothing else."""
    if is_running:
        require_prompts(name, settings)
    own = own_questions(route, settings)
    return own if is_running and own else [*COUNTS, *own]


def tokens_for(question: Question) -> int:
    return _TOKENS_WITHOUT_AN_ANSWER if question.answer is None else REPLY_TOKENS
