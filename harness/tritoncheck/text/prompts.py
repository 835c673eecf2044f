"""Chooses the prompts for a text route."""

import math
from pathlib import Path

from tritoncheck.client.permissions import Permissions
from tritoncheck.judges.questions import Question
from tritoncheck.judges.texts import COUNTS
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import NotRun
from tritoncheck.text.route import TextRoute

REPLY_TOKENS = 48
_TOKENS_WITHOUT_AN_ANSWER = 24
_MOST_UNDER_LOAD = 32


def own_questions(route: TextRoute, settings: Settings) -> list[Question]:
    """Returns the user's own prompts, or none for a model that is known to answer the counting prompts."""
    numbered = enumerate(settings.prompts, start=1)
    unique = {given.prompt: Question(given.prompt, given.answer, origin=f"prompt {n}") for n, given in numbered}
    for question in route.given_prompts:
        unique.setdefault(question.prompt, question)
    return [] if route.counts else list(unique.values())


def questions_for_a_load(route: TextRoute, settings: Settings) -> list[Question]:
    """Returns all of `[[prompts]]`, and some that are spread over the model's files, which may hold thousands."""
    questions, written = own_questions(route, settings), len({given.prompt for given in settings.prompts})
    return questions[:written] + questions[written :: math.ceil(len(questions) / _MOST_UNDER_LOAD) or 1]


def require_prompts(name: str, settings: Settings, permissions: Permissions) -> None:
    if not (settings.prompts or isinstance(settings.requests.get(name), Path) or permissions.made_up_inputs):
        advice = "Give [[prompts]] or requests of your own, or set server.made_up_inputs = true"
        raise NotRun(f"{name}: it was not asked. {advice}")


def questions_for_answers(name: str, route: TextRoute, settings: Settings, permissions: Permissions) -> list[Question]:
    """Returns counts and the user's own prompts. A running server gets counts only if there is nothing else."""
    require_prompts(name, settings, permissions)
    own = own_questions(route, settings)
    return own if (own or not permissions.made_up_inputs) and not permissions.is_unshared else [*COUNTS, *own]


def tokens_for(question: Question) -> int:
    return _TOKENS_WITHOUT_AN_ANSWER if question.answer is None else REPLY_TOKENS
