"""Asking a text model for text, whichever engine is behind it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from tritoncheck.checks import questions
from tritoncheck.engines.base import STALLS_IN_A_REPLY, Feature, TextModel
from tritoncheck.serving.grpc import Grpc, Stream, is_final
from tritoncheck.serving.replies import Reply
from tritoncheck.verdicts import LacksFeature, NotRun

if TYPE_CHECKING:
    from tritoncheck.serving.server import Server

LONGEST_REPLY_TOKENS = 1920
_PROMPT_TOKENS = 128


@dataclass(frozen=True)
class Completion:
    text: str  # without the prompt
    chunks: Sequence[str]
    error: str | None


class Text:
    def __init__(self, server: "Server", grpc: Grpc, model: TextModel, seconds: float) -> None:
        self.model = model
        self.seconds = seconds  # this long without a token is a stall
        self.seconds_in_all = seconds * STALLS_IN_A_REPLY
        self.server = server
        self._grpc = grpc
        self._started = 0

    @property
    def longest_reply(self) -> int:
        """In tokens. It keeps a slot busy for as long as the context allows."""
        return min(LONGEST_REPLY_TOKENS, (self.model.context_tokens or 1 << 30) - _PROMPT_TOKENS)

    def route(self, kind: str) -> "Text":
        """The same engine through another of Triton's models."""
        if kind not in self.model.other_routes:
            raise LacksFeature(f"this engine has no {kind} model")
        return Text(self.server, self._grpc, self.model.other_routes[kind], self.seconds)

    def gauge(self, feature: Feature) -> float:
        if not (series := self.model.series.get(feature)):
            raise NotRun(f"no series is known for this model's {feature}")
        return self.server.metrics().value(series.name, **series.labels)

    def complete(
        self,
        prompt: str,
        tokens: int,
        *,
        stream: bool = False,
        via: Literal["grpc", "http"] = "grpc",
        **sampling: float,
    ) -> Completion:
        name, inputs = self.model.triton_model, self.model.dialect.inputs(prompt, tokens, stream=stream, **sampling)
        harmed = self.server.harmed
        if via == "grpc":
            channel = self._grpc.stream(seconds=self.seconds)
            channel.send(name, inputs)
            replies = channel.until_final(in_all=self.seconds_in_all)
            channel.leave()
        else:
            replies = self.server.generate_stream(name, inputs, seconds=self.seconds).events(in_all=self.seconds_in_all)
        completion = self.put_together(prompt, replies)
        self.server.harmed = harmed or completion.error is not None
        return completion

    def start(self, tokens: int) -> "Generation":
        """Begins to stream a count, which no model ends early."""
        self._started += 1
        return Generation(
            self, self._grpc.stream(seconds=self.seconds), questions.counting(self._started).prompt, tokens
        )

    def put_together(self, prompt: str, replies: Sequence[Reply]) -> Completion:
        outputs = [reply.outputs.get("text_output", []) for reply in replies]
        pieces = [text for output in outputs for text in ([output] if isinstance(output, str) else output[:1])]
        chunks = [piece.decode(errors="replace") if isinstance(piece, bytes) else piece for piece in pieces]
        error = next((reply.error for reply in replies if not reply.ok), None)
        completion = Completion(self.model.dialect.text(prompt, chunks), chunks, error)
        kept = {"prompt": prompt, "text": completion.text, "chunks": chunks[:100], "error": error}
        self.server.instance.evidence.keep_json("replies.jsonl", kept)
        return completion


class Generation:
    """A reply that is arriving on a gRPC stream of its own. Times are those of `time.monotonic`."""

    def __init__(self, text: Text, stream: Stream, prompt: str, tokens: int) -> None:
        self._text = text
        self._prompt = prompt
        self._completion: Completion | None = None
        text.server.unfinished.add(self)
        self._stream = stream
        self._stream.send(text.model.triton_model, text.model.dialect.inputs(prompt, tokens, stream=True))
        self.sent = time.monotonic()

    @property
    def times(self) -> list[float]:
        """When each chunk so far arrived."""
        return [when for when, reply in list(self._stream.received) if reply.shapes]

    @property
    def ended(self) -> bool:
        return any(is_final(reply) for _, reply in self._stream.received[-2:])

    def chunks_by(self, moment: float) -> int:
        return sum(when <= moment for when in self.times)

    def wait_for_chunks(self, count: int = 1) -> None:
        """Or for its end, if that comes first."""
        while len(self.times) < count and not self.ended:
            self._stream.wait_for_more()

    def finish(self) -> Completion:
        if not self._completion:
            replies = self._stream.until_final(in_all=self._text.seconds_in_all)
            self._completion = self._text.put_together(self._prompt, replies)
            self._stream.leave()
            if not self._completion.error:
                self._text.server.unfinished.discard(self)
        return self._completion

    def cancel(self) -> None:
        self._stream.cancel()
