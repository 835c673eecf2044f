"""Asks a text model for text, whichever engine is behind it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.grpc import Grpc, Stream, is_final
from tritoncheck.client.http import Connection
from tritoncheck.client.metrics import scrape
from tritoncheck.client.replies import Reply
from tritoncheck.client.retries import OF_AN_INFERENCE
from tritoncheck.judges import questions
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.questions import Answer, Question
from tritoncheck.support.errors import BadInput, LacksFeature, NotRun
from tritoncheck.text.route import STALLS_IN_A_REPLY, TextRoute

LONGEST_REPLY_TOKENS = 1920
_PROMPT_TOKENS = 128


@dataclass
class LlmClient:
    protocols: ClassVar[Sequence[str]] = ("grpc", "http")  # what `via` may be; the first is the default

    model: TextRoute
    seconds: float  # this long without a token is a stall
    endpoint: Endpoint
    grpc: Grpc
    keep: Callable[[object], None]  # is given each completion, as evidence
    unfinished: set[object]  # the requests that may still be running
    _started: int = 0

    @property
    def seconds_in_all(self) -> float:
        return self.seconds * STALLS_IN_A_REPLY

    @property
    def longest_reply(self) -> int:
        """The most tokens to ask for, which keeps a slot busy for as long as the context allows."""
        return min(LONGEST_REPLY_TOKENS, (self.model.context_tokens or 1 << 30) - _PROMPT_TOKENS)

    def route(self, kind: str) -> "LlmClient":
        """Returns a client that reaches the same engine through another of Triton's models."""
        if kind not in self.model.other_routes:
            raise LacksFeature(f"this engine has no {kind} model")
        return replace(self, model=self.model.other_routes[kind])

    def gauge(self, feature: str) -> float:
        if not (series := self.model.series.get(feature)):
            raise NotRun(f"no series is known for this model's {feature}")
        return scrape(self.endpoint).value(series.name, **series.labels)

    def complete(
        self, prompt: str, tokens: int, *, stream: bool = False, via: str | None = None, **sampling: Any
    ) -> Completion:
        send = partial(self._complete, prompt, tokens, stream, via, sampling)
        return self.endpoint.retries(OF_AN_INFERENCE).run(send)

    def _complete(
        self, prompt: str, tokens: int, stream: bool, via: str | None, sampling: dict[str, Any]
    ) -> Completion:
        if via not in (None, *self.protocols):
            raise BadInput(f"This server is asked over {' or '.join(self.protocols)}, not '{via}'.")
        name, inputs = self.model.triton_model, self.model.dialect.inputs(prompt, tokens, stream=stream, **sampling)
        self.unfinished.add(request := object())
        if via != "http" and self.endpoint.has_grpc:
            channel, sent = self.grpc.stream(seconds=self.seconds), time.monotonic()
            channel.send(name, inputs)
            replies = channel.until_final(in_all=self.seconds_in_all)
            first, ended = channel.received[0][0], channel.received[-1][0]
            channel.leave()
        else:
            path, sent = self.model.http_path(streamed=True), time.monotonic()
            with closing(Connection(self.endpoint, f"POST {path}", self.seconds)) as connection:
                opening, first = connection.ask(name, path, inputs).event(), time.monotonic()
                replies = [] if opening is None else [opening, *connection.events(in_all=self.seconds_in_all)]
                ended = time.monotonic()
        self.unfinished.remove(request)
        return replace(self.put_together(prompt, replies), sent=sent, first_token=first, ended=ended)

    def answers(self, name: str, question: Question, tokens: int) -> list[Answer]:
        """Asks the question, unstreamed, in each way that a client commonly would."""
        completion = self.complete(question.prompt, tokens)
        return [Answer(name, question, completion.text, completion.error)]

    def start(self, tokens: int) -> "Generation":
        """Starts a streamed request to continue a count of numbers, which no model ends early."""
        self._started += 1
        return self._begin(questions.counting(self._started).prompt, tokens)

    def _begin(self, prompt: str, tokens: int) -> "Generation":
        return _GrpcGeneration(self, self.grpc.stream(seconds=self.seconds), prompt, tokens)

    def put_together(self, prompt: str, replies: Sequence[Reply]) -> Completion:
        completion = Completion(prompt, error=next((reply.error for reply in replies if not reply.ok), None))
        self.model.read_into(completion, [reply.outputs for reply in replies])
        self.keep(replace(completion, chunks=completion.chunks[:100]))
        return completion


class Generation(ABC):
    """A reply that is arriving on a connection of its own. Times are those of `time.monotonic`."""

    def __init__(self, client: LlmClient, prompt: str) -> None:
        self._client = client
        self._prompt = prompt
        self._completion: Completion | None = None
        self._was_cancelled = False
        client.unfinished.add(self)
        self.sent = time.monotonic()

    @property
    @abstractmethod
    def times(self) -> list[float]:
        """The times at which each chunk so far arrived."""

    @property
    @abstractmethod
    def ended(self) -> bool: ...

    @abstractmethod
    def wait_for_chunks(self, count: int = 1) -> None:
        """Waits until `count` chunks have arrived, or until the reply ends if that comes first."""

    def chunks_by(self, moment: float) -> int:
        return sum(when <= moment for when in self.times)

    def finish(self) -> Completion:
        if not self._completion:
            self._completion = self._read_to_the_end()
            if not self._was_cancelled:  # an engine may go on generating after it has said that it stopped
                self._client.unfinished.discard(self)
        return self._completion

    def cancel(self) -> None:
        permissions = self._client.endpoint.permissions
        permissions.require_leave_to_disturb("cancelling a request could crash a running server, so it was left to end")
        self._was_cancelled = True
        self._hang_up()

    @abstractmethod
    def _read_to_the_end(self) -> Completion: ...

    @abstractmethod
    def _hang_up(self) -> None: ...


class _GrpcGeneration(Generation):
    def __init__(self, client: LlmClient, stream: Stream, prompt: str, tokens: int) -> None:
        super().__init__(client, prompt)
        self._stream = stream
        self._stream.send(client.model.triton_model, client.model.dialect.inputs(prompt, tokens, stream=True))
        self.sent = time.monotonic()

    @property
    def times(self) -> list[float]:
        return [when for when, reply in list(self._stream.received) if reply.shapes]

    @property
    def ended(self) -> bool:
        return any(is_final(reply) for _, reply in self._stream.received[-2:])

    def wait_for_chunks(self, count: int = 1) -> None:
        while len(self.times) < count and not self.ended:
            self._stream.wait_for_more()

    def _read_to_the_end(self) -> Completion:
        replies = self._stream.until_final(in_all=self._client.seconds_in_all)
        completion = self._client.put_together(self._prompt, replies)
        self._stream.leave()
        return completion

    def _hang_up(self) -> None:
        self._stream.cancel()
