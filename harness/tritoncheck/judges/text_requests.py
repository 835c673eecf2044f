"""Defines a request of a replay, which is an OpenAI body whichever way it is sent, and what is stored of its reply."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from tritoncheck.judges.completion import Completion
from tritoncheck.judges.penalties import penalties_in

CHAT, COMPLETIONS, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
_GUIDES = ("guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs")
_BIASES = ("logit_bias", "min_tokens")


@dataclass(frozen=True)
class TextRequest:
    body: dict[str, Any]
    origin: str = ""  # names it without quoting it
    kind: str = ""  # the requests of one kind are judged together
    is_built_in: bool = False
    answer: str | None = None  # how a capable model begins its reply

    @property
    def key(self) -> str:
        """Is the same on both sides, whatever each calls the model."""
        fields = {name: value for name, value in self.body.items() if name != "model"}
        return hashlib.sha256(json.dumps([self.kind, fields], sort_keys=True).encode()).hexdigest()

    @property
    def route(self) -> str:
        if "messages" in self.body:
            return CHAT
        return COMPLETIONS if "prompt" in self.body else EMBEDDINGS

    @property
    def is_streamed(self) -> bool:
        return self.body.get("stream") is True

    @property
    def max_tokens(self) -> int | None:
        limit = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        return limit if isinstance(limit, int) else None

    @property
    def stops(self) -> list[str]:
        given = self.body.get("stop")
        return [stop for stop in (given if isinstance(given, list) else [given]) if stop and isinstance(stop, str)]

    @property
    def has_tools(self) -> bool:
        return bool(self.body.get("tools") or self.body.get("functions"))

    @property
    def may_hold_tokens_back(self) -> bool:
        """Triton's frontend gives no log-probabilities for a chunk that a tool parser holds."""
        return self.has_tools and self.is_streamed

    @property
    def wants_json(self) -> bool:
        is_asked_for = field_in(self.body, "response_format", "type") in ("json_object", "json_schema")
        return is_asked_for or self.schema is not None

    @property
    def schema(self) -> Any:
        openais = field_in(self.body, "response_format", "json_schema", "schema")
        return openais or self.body.get("guided_json") or field_in(self.body, "structured_outputs", "json")

    @property
    def is_seeded(self) -> bool:
        return isinstance(self.body.get("seed"), int) and self.body.get("temperature") != 0

    @property
    def is_steered(self) -> bool:
        """Tells whether even a greedy reply may take another token than the likeliest."""
        forces_a_tool = self.body.get("tool_choice") not in (None, "auto", "none")
        has_a_field = any(self.body.get(name) for name in (*_GUIDES, *_BIASES))
        return self.wants_json or forces_a_tool or has_a_field or bool(penalties_in(self.body))


@dataclass
class Replayed:
    request: TextRequest
    reply: Completion  # when it is sent greedily
    with_its_seed: list[str] = field(default_factory=list)  # the replies to a seeded request, sent several times
    with_other_seeds: list[str] = field(default_factory=list)
    choices_given: int | None = None  # when it is sent with its `n`; 0 if it is refused so
    without_penalties: list[str] = field(default_factory=list)  # sent twice, to show what drift alone does
    with_a_penalty: dict[str, str] = field(default_factory=dict)  # by its name, at its strongest; unless refused so


@cache  # it is slow to build, and most runs have no replay
def _adapter() -> TypeAdapter[list[Replayed]]:
    return TypeAdapter(list[Replayed])


def as_stored(replay: list[Replayed]) -> list[Any]:
    return list(_adapter().dump_python(replay, mode="json", exclude_defaults=True))


def from_stored(stored: Sequence[Any]) -> list[Replayed]:
    return _adapter().validate_python(stored)


def field_in(document: Any, *names: str) -> Any:
    """Returns a nested field of JSON that may have any form, or None."""
    for name in names:
        document = document.get(name) if isinstance(document, dict) else None
    return document
