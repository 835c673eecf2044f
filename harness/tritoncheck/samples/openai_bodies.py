"""Reads the bodies of requests to an OpenAI server. They are for a frontend, and are not tensors."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tritoncheck.samples.recorded import OPENAI_WAY, recorded_in
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import sample_files
from tritoncheck.support.sample_files import json_values_in

NOT_SENT = "it holds OpenAI request bodies, which tritoncheck cannot send yet. Give their prompts in a .txt file."


class OpenAiBody(NamedTuple):
    origin: str
    body: dict[str, Any]

    @property
    def route(self) -> str:
        if "messages" in self.body:
            return "/v1/chat/completions"
        return "/v1/completions" if "prompt" in self.body else "/v1/embeddings"


def openai_bodies(given: Path) -> Iterator[OpenAiBody]:
    """Yields each body in a file or below a folder, and raises BadInput at anything else."""
    for file in sample_files(given):
        for origin, value in json_values_in(file):
            if (body := openai_body_of(value)) is None:
                raise BadInput(f"{origin}: it is not an OpenAI request body, with `messages`, `prompt` or `input`.")
            yield OpenAiBody(origin, body)


def holds_openai_bodies(file: Path) -> bool:
    return openai_body_of(next(json_values_in(file), ("", None))[1]) is not None


def openai_body_of(value: object) -> dict[str, Any] | None:
    """Returns the body, which may be bare, recorded, or in a line of OpenAI's batch format."""
    if not isinstance(value, dict):
        return None
    if recorded := recorded_in(value):
        return recorded.requests[0] if recorded.way_in == OPENAI_WAY else None
    body = value["body"] if "url" in value and isinstance(value.get("body"), dict) else value
    messages = body.get("messages")
    is_a_chat = isinstance(messages, list) and any(isinstance(each, dict) and "role" in each for each in messages)
    return body if is_a_chat or ("model" in body and ("prompt" in body or "input" in body)) else None
