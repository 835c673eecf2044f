"""Gives a case the same calls for text as `LlmClient` does, through the OpenAI frontend."""

import time
from dataclasses import dataclass, replace

from tritoncheck.client.openai_api import APIS, OpenAiCall
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.questions import Answer, Question
from tritoncheck.text.llm_client import Generation, LlmClient
from tritoncheck.text.openai_route import OpenAiRoute, Way

_NO_TOKENIZER = "Unknown tokenizer"  # what chat answers if the frontend was started for completions alone


@dataclass
class FrontendClient(LlmClient):
    model: OpenAiRoute
    protocols = APIS
    _has_chatted = False

    def answers(self, name: str, question: Question, tokens: int) -> list[Answer]:
        return list(filter(None, (self.answer(name, question, tokens, Way(api, streamed=False)) for api in APIS)))

    def answer(self, name: str, question: Question, tokens: int, way: Way) -> Answer | None:
        """Returns None if a running frontend has no chat. Through its own template, the right answer is not known."""
        label, route = f"{name} ({way})", self.model
        if way.api in route.apis_it_lacks:
            return None
        if way.api != "chat" or route.chat_keeps_the_prompt:
            completion = self.complete(question.prompt, tokens, via=way.api, stream=way.streamed)
            return Answer(label, question, completion.text, completion.error, completion=completion)
        # Made to go on past its turn, a model invents a dialogue, which may loop or hide an empty reply.
        turn = self.complete(question.prompt, tokens, via=way.api, stream=way.streamed, ignore_eos=False)
        if _NO_TOKENIZER in (turn.error or "") and not self._has_chat_elsewhere(question):
            route.apis_it_lacks.add(way.api)
            return None
        self._has_chatted = True
        # It may well say the user's words back, which is no echo.
        return Answer(label, Question(question.prompt), "".join(turn.chunks), turn.error, completion=turn)

    def _has_chat_elsewhere(self, question: Question) -> bool:
        """Tells whether another replica behind the address has a tokenizer. It asks only once, as errors do harm."""
        return self._has_chatted or _NO_TOKENIZER not in (self.complete(question.prompt, 1, via="chat").error or "")

    def _complete(
        self, prompt: str, tokens: int, stream: bool, via: str | None, sampling: dict[str, float]
    ) -> Completion:
        return _FrontendGeneration(self, prompt, self._call(via or APIS[0], prompt, tokens, stream, sampling)).finish()

    def _begin(self, prompt: str, tokens: int) -> Generation:
        api = APIS[self._started % len(APIS)]
        return _FrontendGeneration(self, prompt, self._call(api, prompt, tokens, self.model.streams, {}))

    def _call(self, api: str, prompt: str, tokens: int, stream: bool, sampling: dict[str, float]) -> OpenAiCall:
        path, body = self.model.request(api, prompt, tokens, stream=stream, **sampling)
        return OpenAiCall(self.endpoint, path, body, self.seconds, self.seconds_in_all)


class _FrontendGeneration(Generation):
    def __init__(self, client: LlmClient, prompt: str, call: OpenAiCall) -> None:
        super().__init__(client, prompt)
        self._call = call

    @property
    def times(self) -> list[float]:
        return list(self._call.times)

    @property
    def ended(self) -> bool:
        return self._call.ended

    def wait_for_chunks(self, count: int = 1) -> None:
        self._call.wait_for_chunks(count)

    def _read_to_the_end(self) -> Completion:
        reply = self._call.finish()
        text = self._client.model.dialect.text(self._prompt, reply.chunks)
        completion = Completion(self._prompt, text, reply.chunks, error=reply.error, sent=self.sent)
        completion.first_token, completion.ended = next(iter(self.times), None), time.monotonic()
        if text and not (reply.error or reply.finish_reason):
            completion.error = "the reply has no finish_reason, so a client cannot tell that it is whole"
        self._client.keep(replace(completion, chunks=completion.chunks[:100]))
        return completion

    def _hang_up(self) -> None:
        self._call.cancel()
