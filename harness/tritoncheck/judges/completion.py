"""Holds one reply of text, however it was asked for."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tritoncheck.support.wording import visible

Step = Sequence[tuple[str, float]]  # the likeliest tokens at one place, with their log-probabilities; the chosen first


class ToolCall(NamedTuple):
    name: str
    arguments: str

    @property
    def meaning(self) -> str:
        """Is the same however a parser has ordered, spaced and escaped the arguments."""
        try:
            return f"{self.name}({json.dumps(json.loads(self.arguments), sort_keys=True, ensure_ascii=False)})"
        except (ValueError, RecursionError):
            return f"{self.name}({visible(self.arguments)})"


@dataclass
class Completion:
    """A model's reply to one prompt. Times are those of `time.monotonic`."""

    prompt: str
    text: str = ""  # without the prompt
    chunks: Sequence[str] = ()
    tokens: int = 0
    counted_tokens: int | None = None  # by the engine itself, if it says
    finish_reason: str | None = None  # likewise
    prompt_tokens: int | None = None  # likewise
    logprobs: Sequence[Step] = ()
    reasoning: str = ""  # which a parser has taken out of the text
    role: str | None = None
    tool_calls: Sequence[ToolCall] = ()
    choices: int = 1  # all the rest is of the first
    embeddings: Sequence[Sequence[float | None]] = ()  # JSON stores a value that is not finite as None
    promises: Mapping[str, bool] = field(default_factory=dict)  # whether it keeps each of its API's that applies
    error: str | None = None
    connection_broke: bool = False
    sent: float | None = None
    first_token: float | None = None
    ended: float | None = None  # None if it never did

    @property
    def ended_by_itself(self) -> bool:
        """Tells whether the engine says that the model chose to end, in vLLM's words or TensorRT-LLM's."""
        return self.finish_reason in ("stop", "end_id", "stop_words")

    @property
    def ending(self) -> str | None:
        return "stop" if self.ended_by_itself else self.finish_reason

    @property
    def meaning(self) -> str:
        """Is the same for two replies from which a client reads the same text and calls."""
        return visible(self.text) + "".join(call.meaning for call in self.tool_calls) if self.tool_calls else self.text

    @property
    def wording(self) -> str:
        """All that the model has written, whether or not a frontend has read it as a call of a tool."""
        return self.text + "".join(f"{call.name}({call.arguments})" for call in self.tool_calls)
