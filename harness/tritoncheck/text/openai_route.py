"""Asks a text model through the OpenAI frontend, over completions and chat."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from tritoncheck.client.openai_api import APIS, openai_request, read_events
from tritoncheck.judges.completion import Completion
from tritoncheck.text.route import TextRoute

_SOME_TEXT = re.compile(rb'"(?:text|content)": ?"[^"]')


@dataclass(frozen=True)
class Way:
    api: str
    streamed: bool

    def __str__(self) -> str:
        return f"{'streamed ' if self.streamed else ''}over {self.api}"


@dataclass(frozen=True)
class OpenAiDialect:
    """Builds the fields of a request. The frontend turns them into the model's own tensors."""

    is_vllm: bool

    @property
    def forces_length(self) -> bool:
        return self.is_vllm  # the frontend passes `ignore_eos` on to vLLM alone

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: Any) -> dict[str, Any]:
        # The frontend refuses top_k, so a tiny top_p keeps an engine greedy that takes no temperature of 0.
        greedy = {"temperature": 0, "top_p": 0.01}
        return {"max_tokens": max_tokens, "stream": stream, "ignore_eos": True, **greedy, **sampling}

    def text(self, prompt: str, chunks: Sequence[str]) -> str:
        """The frontend passes each response on as a delta, so clients read any echo or repetition that it has."""
        return "".join(chunks)


@dataclass(frozen=True)
class OpenAiRoute(TextRoute):
    chat_keeps_the_prompt: bool = True  # its template is the harness's own, which adds nothing
    apis_it_lacks: set[str] = field(default_factory=set)  # as a running frontend turns out to
    api_under_load: str = APIS[0]

    @classmethod
    def in_front_of(cls, route: TextRoute, *, is_vllm: bool) -> "OpenAiRoute":
        same = {each.name: getattr(route, each.name) for each in fields(TextRoute)}
        return replace(cls(**same), dialect=OpenAiDialect(is_vllm), other_routes={})

    @property
    def ways(self) -> list[Way]:
        return [Way(api, streamed) for api in APIS for streamed in sorted({False, self.streams})]

    def request(
        self, api: str, prompt: str, max_tokens: int, *, stream: bool, **sampling: float
    ) -> tuple[str, dict[str, Any]]:
        given = self.dialect.inputs(prompt, max_tokens, stream=stream, **sampling)
        return openai_request(api, self.triton_model, prompt, given)

    def other_ways_under_load(self) -> dict[str, TextRoute]:
        """Leaves out chat through a server's own template, since it changes the prompt."""
        own = Way(self.api_under_load, self.streams)
        others = [way for way in self.ways if way != own and (way.api != "chat" or self.chat_keeps_the_prompt)]
        return {str(way): replace(self, api_under_load=way.api, streams=way.streamed) for way in others}

    def request_under_load(self, prompt: str, max_tokens: int) -> tuple[str, dict[str, Any]]:
        return self.request(self.api_under_load, prompt, max_tokens, stream=self.streams)

    def has_a_token(self, received: Sequence[bytes]) -> bool:
        """A chat stream opens with an empty event before the model has made anything."""
        return not self.streams or bool(_SOME_TEXT.search(b"".join(received[-2:])))

    def read_into(self, completion: Completion, outputs: Sequence[Mapping[str, Any]]) -> None:
        """Leaves the finish reason out. The frontend says `stop` however a text ended, which would excuse a cut."""
        reply = read_events(outputs, streamed=self.streams and completion.ended is not None)
        completion.error = completion.error or reply.error
        completion.chunks = reply.chunks
        completion.text = self.dialect.text(completion.prompt, reply.chunks)
