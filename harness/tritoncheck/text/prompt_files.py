"""Reads the samples of a text model if they are prompts or OpenAI's bodies. It then stays a text model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tritoncheck.judges.questions import Question
from tritoncheck.support.folders import sample_files
from tritoncheck.support.sample_files import (
    RawFiles,
    is_named_as_json,
    json_in,
    json_values_in,
    lines_of,
    naming,
    text_of,
)

_KEYS = ("text_input", "prompt", "text")


def prompts_in(given: object) -> list[Question]:
    """Returns the prompts of an entry of `[requests]`, or none at all if any of its samples says more than a prompt."""
    if not isinstance(given, Path) or isinstance(given, RawFiles):
        return []
    questions = []
    for file in sample_files(given):
        if file.suffix.lower() != ".txt" and not is_named_as_json(file):
            return []
        for origin, value in _values_in(file):
            if not (prompt := _prompt_of(value)):
                return []
            questions.append(Question(prompt, origin=origin))
    return questions


def are_openai_bodies(given: object) -> bool:
    """Goes by the first sample. The others are held to that when they are read."""
    if not isinstance(given, Path) or isinstance(given, RawFiles):
        return False
    values = (value for file in sample_files(given)[:1] for _, value in json_values_in(file))
    return openai_body_of(next(values, None)) is not None


def are_for_text(given: object) -> bool:
    return are_openai_bodies(given) or bool(prompts_in(given))


def says_all_to_send(given: Path | Mapping[str, Any]) -> bool:
    """Tells whether a text model's samples are whole requests, which are then sent and judged as any model's are."""
    return not are_for_text(given) if isinstance(given, Path) else "text_input" in given


def openai_body_of(value: object) -> dict[str, Any] | None:
    """Returns the body, which may be bare, recorded, or in a line of OpenAI's batch format."""
    if isinstance(value, dict) and value.get("way_in") == "openai" and isinstance(value.get("requests"), list):
        value = next(iter(value["requests"]), None)
    if not isinstance(value, dict):
        return None
    body = value["body"] if "url" in value and isinstance(value.get("body"), dict) else value
    messages = body.get("messages")
    is_a_chat = isinstance(messages, list) and any(isinstance(each, dict) and "role" in each for each in messages)
    return body if is_a_chat or ("model" in body and ("prompt" in body or "input" in body)) else None


def _prompt_of(value: object) -> str | None:
    """Returns the text of a string, or of an object that holds only a prompt."""
    if isinstance(value, dict) and value.get("way_in") == "generate" and isinstance(value.get("requests"), list):
        value = next(iter(value["requests"]), None)  # as `tritoncheck record` has saved it
    if isinstance(value, dict) and len(keys := value.keys() - {"stream"}) == 1 and min(keys) in _KEYS:
        value = value[min(keys)]
    return value if isinstance(value, str) else None


def _values_in(file: Path) -> Iterable[tuple[str, object]]:
    with naming(file):
        if file.suffix.lower() == ".txt" and json_in(file) is None:
            return [(f"{file}, line {number}", text) for number, text in lines_of(text_of(file))]
    return json_values_in(file)
