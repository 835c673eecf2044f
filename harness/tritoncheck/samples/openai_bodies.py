"""Reads the bodies of requests to an OpenAI server. They are for a text model, or for one that embeds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import sample_files
from tritoncheck.support.sample_files import json_values_in
from tritoncheck.text.prompt_files import openai_body_of


class OpenAiBody(NamedTuple):
    origin: str
    body: dict[str, Any]


def openai_bodies(given: Path) -> Iterator[OpenAiBody]:
    """Yields each body in a file or below a folder, and raises BadInput at anything else."""
    for file in sample_files(given):
        for origin, value in json_values_in(file):
            if (body := openai_body_of(value)) is None:
                raise BadInput(f"{origin}: it is not an OpenAI request body, with `messages`, `prompt` or `input`.")
            yield OpenAiBody(origin, body)
