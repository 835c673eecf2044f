"""Describes the tensors that text models take, and how their replies add up to a text."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from tritoncheck.support.versions import in_range
from tritoncheck.support.wording import visible
from tritoncheck.text.route import Dialect

SPECIAL_TOKENS = re.compile(r"(\s*<[^<>\s]+>)*")
# Inputs with which an engine reports how a reply ended, since text alone cannot tell a cut from an early end.
ASKS_HOW_IT_ENDED = ("return_finish_reason", "return_num_output_tokens")

# What the ensemble, the BLS model and the LLM API call each option, in any release.
TENSOR_NAMES = {
    "max_tokens": ("max_tokens", "sampling_param_max_tokens"),
    "min_tokens": ("min_tokens", "min_length"),
    "stream": ("stream", "streaming"),
    "top_k": ("top_k", "sampling_param_top_k"),
    "top_p": ("top_p", "sampling_param_top_p"),
    "temperature": ("temperature", "sampling_param_temperature"),
    "seed": ("seed", "random_seed", "sampling_param_seed"),
    "frequency_penalty": ("frequency_penalty", "sampling_param_frequency_penalty"),
    "presence_penalty": ("presence_penalty", "sampling_param_presence_penalty"),
    "stop": ("stop_words", "sampling_param_stop"),
    "guide": ("guided_decoding_guide",),
    "guide_type": ("guided_decoding_guide_type",),
    "no_echo": ("exclude_input_in_output", "sampling_param_exclude_input_from_output"),
}


@dataclass(frozen=True)
class _Replies:
    cumulative: bool | None = False  # each streamed response repeats the text so far; None to infer it

    def text(self, prompt: str, chunks: Sequence[str]) -> str:
        cumulative = _grows(chunks) if self.cumulative is None else self.cumulative
        if cumulative:
            # The response that only ends a stream has no text.
            chunks = [chunk for chunk in chunks if chunk][-1:]
        return _without_prompt(prompt, chunks[0]) + "".join(chunks[1:]) if chunks else ""


@dataclass(frozen=True)
class VllmDialect(_Replies):
    forces_length = True

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: Any) -> dict[str, Any]:
        parameters = {"temperature": 0, "max_tokens": max_tokens, "ignore_eos": True, **sampling}
        return {"text_input": prompt, "stream": stream, "sampling_parameters": json.dumps(parameters)}


@dataclass(frozen=True)
class TensorDialect(_Replies):
    """Sends one tensor per option, as TensorRT-LLM expects. Options that the model does not declare are left out."""

    tensors: Mapping[str, str] = field(default_factory=dict)  # by option
    required_words: Sequence[str] = ()  # lists of stop words and the like, which cannot be left out

    @property
    def forces_length(self) -> bool:
        return "min_tokens" in self.tensors

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: Any) -> dict[str, Any]:
        # Greedy is top_k 1: a temperature of 0 gives wrong text on old releases.
        options = {"max_tokens": max_tokens, "min_tokens": max_tokens, "stream": stream, "top_k": 1, "no_echo": True}
        declared = {self.tensors[name]: value for name, value in (options | sampling).items() if name in self.tensors}
        return {"text_input": prompt, **dict.fromkeys(self.required_words, ""), **declared}


@dataclass(frozen=True)
class WithInputs:
    """Wraps another dialect, and adds further inputs."""

    dialect: Dialect
    further: Mapping[str, Any]

    @property
    def forces_length(self) -> bool:
        return self.dialect.forces_length

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: Any) -> dict[str, Any]:
        return {**self.further, **self.dialect.inputs(prompt, max_tokens, stream=stream, **sampling)}

    def text(self, prompt: str, chunks: Sequence[str]) -> str:
        return self.dialect.text(prompt, chunks)


def recognise(config: Any, server_version: str) -> Dialect | None:
    """Returns the dialect that a `ModelConfig`'s tensors show, or None if it is not a text model."""
    inputs = {tensor.name for tensor in config.input}
    if "text_input" not in inputs or all(tensor.name != "text_output" for tensor in config.output):
        return None
    if {"sampling_parameters", "stream"} <= inputs:
        return VllmDialect(cumulative=None)
    return tensor_dialect(config, server_version) if inputs.intersection(TENSOR_NAMES["max_tokens"]) else None


def is_vllms(dialect: Dialect) -> bool:
    return is_vllms(dialect.dialect) if isinstance(dialect, WithInputs) else isinstance(dialect, VllmDialect)


def asking_how_it_ended(config: Any, dialect: Dialect, further: Mapping[str, Any]) -> WithInputs:
    declared = {tensor.name for tensor in config.input}
    return WithInputs(dialect, {**{name: True for name in ASKS_HOW_IT_ENDED if name in declared}, **further})


def missing_inputs(config: Any, dialect: Dialect) -> list[str]:
    """Returns the inputs that the model requires and the dialect does not send."""
    sent = dialect.inputs("", 1, stream=False)
    return [tensor.name for tensor in config.input if not tensor.optional and tensor.name not in sent]


def tensor_dialect(config: Any, server_version: str, cumulative: bool | None = None) -> TensorDialect:
    optional = {tensor.name: tensor.optional for tensor in config.input}
    tensors = {option: name for option, names in TENSOR_NAMES.items() for name in names if name in optional}
    if in_range(server_version, "<2.43"):
        # Until TensorRT-LLM 0.8 no end token applies unless the request names one, so there is none to hold back.
        tensors.pop("min_tokens", None)
    if "accumulate_tokens" in config.parameters:
        cumulative = config.parameters["accumulate_tokens"].string_value.lower() in ("true", "yes", "1", "t")
    words = [name for name in ("bad_words", "stop_words") if not optional.get(name, True)]
    return TensorDialect(cumulative, tensors, words)


def _grows(chunks: Sequence[str]) -> bool:
    """Tells whether each response extends the one before. One repeated token does not, so a loop stays visible."""
    texts = [text for chunk in chunks if (text := chunk.rstrip("\ufffd"))]
    return len(set(texts)) > 1 and all(later.startswith(earlier) for earlier, later in pairwise(texts))


def _without_prompt(prompt: str, text: str) -> str:
    """Removes an echoed prompt, in which the tokenizer may have added a start token or moved spaces."""
    if text.startswith(prompt):
        return text[len(prompt) :]
    wanted = visible(prompt)
    start_tokens = SPECIAL_TOKENS.match(text)
    start = start_tokens.end() if start_tokens and not wanted.startswith("<") else 0
    if not wanted or not visible(text[start:]).startswith(wanted):
        return text
    places = [position for position in range(start, len(text)) if not text[position].isspace()]
    return text[places[len(wanted) - 1] + 1 :]
