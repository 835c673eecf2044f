"""Describes how to ask one model for text and read its answer. Single requests and the load both use this."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tritoncheck.client.http_requests import model_path
from tritoncheck.judges.completion import Completion, Step
from tritoncheck.judges.logprobs import as_step
from tritoncheck.judges.questions import Question

STALLS_IN_A_REPLY = 5  # a reply for text may take this many times `timeouts.stall` in all


class Dialect(Protocol):
    """Builds a text model's input tensors, and reads the text from its responses."""

    @property
    def forces_length(self) -> bool:
        """Whether a reply has exactly the tokens that were asked for."""

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: Any) -> dict[str, Any]:
        """Returns inputs by tensor name, for greedy decoding of exactly `max_tokens` if the engine can force that.

        `sampling` may override `temperature` or `top_p`.
        """

    def text(self, prompt: str, chunks: Sequence[str]) -> str:
        """Returns the generated text without the prompt, given the `text_output` of each response."""


@dataclass(frozen=True)
class Gauge:
    """A gauge on the metrics port."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TextRoute:
    triton_model: str  # the one that takes the prompt
    dialect: Dialect
    streams: bool = True
    batch_size: int | None = None
    context_tokens: int | None = None  # prompt and reply together
    tokens_per_number: int = 5  # in " 412,"
    counts: bool = False  # it is known to continue a count rightly
    given_prompts: Sequence[Question] = ()  # from the user's samples for this model
    stall_seconds: float = 120  # this long without a token on any stream is a stall
    series: Mapping[str, Gauge] = field(default_factory=dict)  # by the feature that each shows
    # Other Triton models that take the same prompt to the same engine, by kind: "bls" or "engine".
    other_routes: Mapping[str, "TextRoute"] = field(default_factory=dict)

    def http_path(self, *, streamed: bool) -> str:
        return f"{model_path(self.triton_model)}/{'generate_stream' if streamed else 'generate'}"

    def other_ways_under_load(self) -> dict[str, "TextRoute"]:
        """Returns the further ways to ask that a load has to cover, each by a few words that say how."""
        return {}

    def request_under_load(self, prompt: str, max_tokens: int) -> tuple[str, dict[str, Any]]:
        """Returns the path and the JSON body with which the load asks for text."""
        return self.http_path(streamed=self.streams), self.dialect.inputs(prompt, max_tokens, stream=self.streams)

    def has_a_token(self, received: Sequence[bytes]) -> bool:
        """Tells whether the bytes of a reply so far hold its first token."""
        return True

    def read_into(self, completion: Completion, outputs: Sequence[Mapping[str, Any]]) -> None:
        """Puts the text together from the outputs of each response, whichever protocol brought them."""
        completion.chunks = [_as_text(piece) for piece in _values_of("text_output", outputs)]
        reasons = [
            reason for reason in map(_as_text, _values_of("finish_reason", outputs)) if reason not in ("", "None")
        ]
        counts = _values_of("num_output_tokens", outputs)
        completion.finish_reason = reasons[-1] if reasons else None
        completion.counted_tokens = sum(counts) if counts else None
        completion.prompt_tokens = next(iter(_values_of("num_input_tokens", outputs)), None)
        completion.logprobs = [step for piece in _values_of("logprobs", outputs) for step in _steps_in(piece)]
        completion.text = self.dialect.text(completion.prompt, completion.chunks)


def _steps_in(piece: str | bytes) -> list[Step]:
    """Reads the vLLM backend's JSON, which has the chosen token first. Another model's output may share its name."""
    try:
        steps = [
            [(each["decoded_token"] or "", each["logprob"]) for each in step.values()] for step in json.loads(piece)
        ]
        return [as_step(step[0], step) for step in steps]
    except (AttributeError, LookupError, TypeError, ValueError):
        return []


def _values_of(name: str, outputs: Sequence[Mapping[str, Any]]) -> list[Any]:
    values = (each[name] for each in outputs if each.get(name, []) != [])
    return [value[0] if isinstance(value, list) else value for value in values]


def _as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
