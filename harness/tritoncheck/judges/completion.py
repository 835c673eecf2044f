"""Holds one reply of text, however it was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

Step = Sequence[tuple[str, float]]  # the likeliest tokens at one place, with their log-probabilities; the chosen first


class ToolCall(NamedTuple):
    name: str
    arguments: str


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
    role: str | None = None
    tool_calls: Sequence[ToolCall] = ()
    choices: int = 1  # all the rest is of the first
    embeddings: Sequence[Sequence[float]] = ()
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
    def wording(self) -> str:
        """All that the model has written, whether or not a frontend has read it as a call of a tool."""
        return self.text + "".join(f"{call.name}({call.arguments})" for call in self.tool_calls)
