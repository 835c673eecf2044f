"""Chooses the prompts for a text model."""

from tritoncheck.judges.questions import Question
from tritoncheck.settings.file import Settings
from tritoncheck.text.route import TextRoute

REPLY_TOKENS = 48


def own_questions(model: TextRoute, settings: Settings) -> list[Question]:
    """The user's prompts are for the user's models."""
    unique = {given.prompt: Question(given.prompt, given.answer) for given in settings.prompts}
    return [] if model.counts else list(unique.values())
