"""Speaks the OpenAI API, as Triton's OpenAI-compatible frontend serves it."""

import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Literal

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.http import Connection, own_request
from tritoncheck.client.model_status import ModelStatus
from tritoncheck.client.server_sent_events import DONE
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.errors import BadInput
from tritoncheck.support.failures import NoAnswer, NotReady, Refused
from tritoncheck.support.redaction import clear_reply
from tritoncheck.support.waiting import poll

Api = Literal["completions", "chat"]
APIS: tuple[Api, ...] = ("completions", "chat")
READY_PATH = "/health/ready"
JSON_BODY = {"Content-Type": "application/json"}  # or the frontend does not parse it


@dataclass(frozen=True)
class OpenAiReply:
    status: int
    chunks: Sequence[str] = ()  # those that have text
    finish_reason: str | None = None
    usage: Mapping[str, Any] | None = None
    error: str | None = None

    @property
    def text(self) -> str:
        return "".join(self.chunks)


def openai_request(api: str, model: str, prompt: str, fields: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Returns the path and the body. For chat, the prompt is the user's only message."""
    if api not in APIS:
        raise BadInput(f"The OpenAI frontend is asked over {' or '.join(APIS)}, not '{api}'.")
    if api == "chat":
        return "/v1/chat/completions", {"model": model, "messages": [{"role": "user", "content": prompt}], **fields}
    return "/v1/completions", {"model": model, "prompt": prompt, **fields}


def read_events(events: Sequence[Mapping[str, Any]], *, streamed: bool) -> OpenAiReply:
    """Puts together a reply whose status was 200. An unstreamed one is a single event."""
    choices = [choice for event in events for choice in event.get("choices") or ()]
    reasons = [reason for choice in choices if (reason := choice.get("finish_reason"))]
    usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
    error = next((clear_reply(str(event["error"])) for event in events if "error" in event), None)
    if streamed and not error and not (events and DONE in events[-1]):
        error = f"the stream ended without {DONE}"
    return OpenAiReply(200, list(filter(None, map(_text_of, choices))), reasons[-1] if reasons else None, usage, error)


def _text_of(choice: Mapping[str, Any]) -> str:
    return choice.get("text") or (choice.get("delta") or choice.get("message") or {}).get("content") or ""


class OpenAiCall:
    """One request. Its reply is read on a thread of its own, so that `times` says when each chunk arrived."""

    def __init__(
        self, endpoint: Endpoint, path: str, body: Mapping[str, Any], seconds: float, seconds_in_all: float
    ) -> None:
        self.times: list[float] = []
        self._endpoint = endpoint
        self._when = f"on POST {path}"
        self._seconds, self._seconds_in_all = seconds, seconds_in_all
        self._is_streamed = bool(body.get("stream"))
        self._was_cancelled = False
        # The reader's troubles are explained only when the case asks for the reply, and in the case's thread.
        self._unwatched = endpoint.unwatched()
        self._unwatched.has_been_silent = False
        try:
            self._connection = Connection(self._unwatched, f"POST {path}", seconds)
            self._connection.ask(str(body.get("model")), path, body, JSON_BODY)
        except NoAnswer:
            endpoint.explain_loss(self._when, True)
            raise
        endpoint.open_clients.callback(self.cancel)
        self._reply = on_a_thread(self._read)

    @property
    def ended(self) -> bool:
        return self._reply.done()

    def wait_for_chunks(self, count: int = 1) -> None:
        """Waits until `count` chunks have arrived, or until the reply ends if that comes first."""
        poll(lambda: len(self.times) >= count or self.ended, float("inf"))  # the reader has the deadlines
        if len(self.times) < count:
            self.finish()

    def finish(self) -> OpenAiReply:
        """Returns the reply. A stream that is cut is a reply with an error, since that is how upstream reports one."""
        try:
            return self._reply.result()
        except NoAnswer as failure:
            if self._unwatched.has_been_silent:
                self._endpoint.has_been_silent = True
                self._endpoint.explain_loss(self._when, False)
                raise
            if not self._was_cancelled:
                self._endpoint.explain_loss(self._when, True)
            if not self._is_streamed:
                raise
            return OpenAiReply(200, error=str(failure))

    def cancel(self) -> None:
        """Hangs up, as a client that has lost interest does."""
        self._was_cancelled = True
        with suppress(OSError):  # the reply has ended
            self._connection.socket.shutdown(socket.SHUT_RDWR)

    def _read(self) -> OpenAiReply:
        with closing(self._connection) as connection:
            if connection.status != 200:
                return OpenAiReply(connection.status, error=repr(connection.response()))
            if not self._is_streamed:
                whole = connection.response().json()
                self.times.append(time.monotonic())
                return read_events([whole], streamed=False)
            events: list[Mapping[str, Any]] = []
            started = time.monotonic()
            while (event := connection.event()) is not None:
                events.append(event.outputs if event.ok else {"error": event.error})
                if any(map(_text_of, events[-1].get("choices") or ())):
                    self.times.append(time.monotonic())
                if time.monotonic() - started > self._seconds_in_all:
                    raise self._endpoint.unending(self._when, self._seconds_in_all)
            return read_events(events, streamed=True)


class FrontendStatus(ModelStatus):
    """The frontend lists the models that it serves, and has one readiness route. It shows no config or version."""

    def states(self) -> dict[str, str]:
        response = own_request(self._endpoint, "GET", "/v1/models")
        if response.status != 200:
            raise Refused(f"wanted the frontend's models, but got {response}")
        try:
            return {model["id"]: "READY" for model in response.json()["data"]}
        except (KeyError, TypeError):
            raise Refused(f"wanted a list of models in OpenAI's form, but got {response}") from None

    def state(self, model: str, version: int | None = None) -> str:
        return self.states().get(model, "ABSENT")

    def is_ready(self, model: str | None = None, version: str = "") -> bool:
        if model:
            return model in self.states()
        status = own_request(self._endpoint, "GET", READY_PATH).status
        self.hides_readiness = status == 404 and bool(self._endpoint.gateway)  # it may pass on only /v1
        return status == 200 or self.hides_readiness

    def about(self, model: str, route: str = "", version: str = "") -> Any:
        raise NotReady(f"{model}: the OpenAI frontend does not describe its models.")
