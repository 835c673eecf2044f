"""Chooses the prompts for a text route."""

from tritoncheck.judges.questions import Question
from tritoncheck.settings.file import Settings
from tritoncheck.text.route import TextRoute

REPLY_TOKENS = 48


def own_questions(route: TextRoute, settings: Settings) -> list[Question]:
    """Returns the user's own prompts, or none for a model that is known to answer the counting prompts."""
    unique = {given.prompt: Question(given.prompt, given.answer) for given in settings.prompts}
    return [] if route.counts else list(unique.values())
