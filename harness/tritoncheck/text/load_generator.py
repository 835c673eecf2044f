"""Sends many requests for text at once, over Triton's `generate` routes or the OpenAI frontend's."""

import asyncio
import errno
import json
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.openai_api import JSON_BODY
from tritoncheck.client.server_sent_events import parse_events
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.load import LoadLevel
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import Runaway
from tritoncheck.support.open_files import require_open_files
from tritoncheck.support.redaction import clear_reply, shorten
from tritoncheck.support.wording import quoted
from tritoncheck.text.route import STALLS_IN_A_REPLY, TextRoute

# A stream that sends this much for each token that it was asked for will never end.
_MOST_BYTES_PER_TOKEN = 1 << 16
_OTHER_DESCRIPTORS = 64  # that this process or the server may have open besides the load's
# Waking for each token is most of a client's work. After a stream's first token, the kernel is asked to wake us only
# for this many bytes or for the end of the connection, which keeps both of those times exact.
_BYTES_WORTH_WAKING_FOR = 16384
_SECONDS_BEFORE_LOOKING = 2  # at what is held back, since a slow stream must not pass for a stalled one
_UNDER_WAY: ContextVar[Completion] = ContextVar("the reply that a client is waiting for")
_Outcome = tuple[bool, float, float]  # whether it stalled, its seconds, and its seconds of CPU


@dataclass
class _Exchange:
    """Holds one request and its raw reply. Parsing waits until the load ends, so that it cannot slow the load."""

    reply: Completion
    url: str
    body: bytes
    received: list[bytes] = field(default_factory=list)


def generate(
    endpoint: Endpoint,
    route: TextRoute,
    prompts: Sequence[str],
    *,
    concurrency: int,
    max_tokens: int,
    stall_seconds: float,
) -> LoadLevel:
    """Sends each prompt once. Gives up when no request at all has moved for `stall_seconds`."""
    requests = [(prompt, *route.request_under_load(prompt, max_tokens)) for prompt in prompts]
    exchanges = [
        _Exchange(Completion(prompt), endpoint.url(path), json.dumps(body).encode()) for prompt, path, body in requests
    ]
    flight = endpoint.flight(route.triton_model, concurrency)
    traffic = _Traffic(endpoint, route, flight, max_tokens * _MOST_BYTES_PER_TOKEN, stall_seconds * STALLS_IN_A_REPLY)

    def run() -> _Outcome:
        sys.settrace(None)  # the harness's own tracing would slow the load down
        started, cpu = time.monotonic(), time.thread_time()

        def outcome(stalled: bool) -> _Outcome:
            return stalled, time.monotonic() - started, time.thread_time() - cpu

        return asyncio.run(traffic.run(exchanges, concurrency, stall_seconds, outcome))

    require_open_files(concurrency + _OTHER_DESCRIPTORS, f"A load of {concurrency} at once")
    # On a thread of its own, so that a signal never lands inside the event loop.
    stalled, seconds, cpu = flight.run(lambda: on_a_thread(run).result())
    for exchange in exchanges:
        _parse(exchange, route, max_tokens)
    return LoadLevel(concurrency, [e.reply for e in exchanges], seconds, cpu, stall_seconds if stalled else None)


class _TimingConnector(aiohttp.TCPConnector):
    """Notes when a request has its connection and so goes out. aiohttp's own tracing costs far more."""

    async def connect(self, *arguments: Any, **options: Any) -> Any:
        connection = await super().connect(*arguments, **options)
        _UNDER_WAY.get().sent = time.monotonic()
        return connection


class _Traffic:
    def __init__(
        self, endpoint: Endpoint, route: TextRoute, flight: Flight, most_bytes: int, longest_seconds: float
    ) -> None:
        self._flight = flight
        self._longest_seconds = longest_seconds  # from a reply's first bytes
        self._endpoint = endpoint
        self._route = route
        self._most_bytes = most_bytes
        self._moved = time.monotonic()
        self._holding_back: set[aiohttp.ClientResponse] = set()

    async def run(
        self,
        exchanges: Sequence[_Exchange],
        concurrency: int,
        stall_seconds: float,
        outcome: Callable[[bool], _Outcome],
    ) -> _Outcome:
        flight, loop, queue = self._flight, asyncio.get_running_loop(), iter(exchanges)
        connector = _TimingConnector(limit=0, force_close=True, ssl=self._endpoint.tls or True)
        async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session:
            clients = [asyncio.create_task(self._client(session, queue)) for _ in range(concurrency)]
            ended = asyncio.gather(*clients, return_exceptions=True)
            flight.hang_up = lambda: loop.call_soon_threadsafe(ended.cancel)
            try:
                result = outcome(await self._stalls(clients, stall_seconds))
                flight.give_up()
                flight.answer(result)
                return result
            except Exception as failure:
                flight.fail(failure)
                raise
            finally:
                while self._holding_back:
                    _wake_for(1, self._holding_back.pop())
                if not flight.is_left_to_end:
                    ended.cancel()
                await asyncio.gather(ended, return_exceptions=True)

    async def _stalls(self, clients: Sequence["asyncio.Task[None]"], stall_seconds: float) -> bool:
        """Waits for the clients, and tells whether they stopped moving before they had ended."""
        self._moved, look_after = time.monotonic(), min(_SECONDS_BEFORE_LOOKING, stall_seconds / 4)
        busy = set(clients)
        while busy and (patience := self._moved + stall_seconds - time.monotonic()) > 0:
            done, busy = await asyncio.wait(busy, timeout=min(patience, look_after), return_when="FIRST_EXCEPTION")
            for client in done:
                client.result()
            while self._holding_back and time.monotonic() - self._moved > look_after:
                _wake_for(1, self._holding_back.pop())
        return bool(busy)

    async def _client(self, session: aiohttp.ClientSession, queue: Iterator[_Exchange]) -> None:
        try:
            while not self._flight.is_given_up and (exchange := next(queue, None)):
                await self._ask(session, exchange)
        finally:
            self._flight.requests -= 1

    async def _ask(self, session: aiohttp.ClientSession, exchange: _Exchange) -> None:
        reply, broke = exchange.reply, None
        try:
            await self._exchange(session, exchange)
        except (aiohttp.ClientError, ConnectionError) as error:
            if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
                raise Infrastructure("The load ran out of open files. Raise `ulimit -n`.") from None
            broke = f"the connection broke ({clear_reply(str(error)) or type(error).__name__})"
        if not self._flight.is_given_up:  # or the reply has been judged as it was then
            reply.error, reply.connection_broke = broke or reply.error, bool(broke)
            reply.ended = self._moved = time.monotonic()

    async def _exchange(self, session: aiohttp.ClientSession, exchange: _Exchange) -> None:
        reply, received = exchange.reply, exchange.received
        headers = {**JSON_BODY, **self._endpoint.gateway_headers}
        _UNDER_WAY.set(reply)
        async with session.post(exchange.url, data=exchange.body, headers=headers, allow_redirects=False) as response:
            if response.status != 200:
                said = (await response.content.read(self._most_bytes)).decode(errors="replace")
                self._endpoint.require_passage(response.status, said, "under load", response.headers.get("Location"))
                reply.error = f"{response.status} {shorten(clear_reply(said), 300)}"
                return
            began = 0.0
            while chunk := await response.content.readany():
                if self._flight.is_given_up:
                    continue
                self._moved = time.monotonic()
                received.append(chunk)
                if reply.first_token is None and self._route.has_a_token(received):
                    reply.first_token = self._moved
                if reply.first_token is not None and response not in self._holding_back:  # also again after a look
                    self._holding_back.add(response)
                    _wake_for(_BYTES_WORTH_WAKING_FOR, response)
                began = began or self._moved
                too_long = self._moved - began > self._longest_seconds
                if too_long or response.content.total_bytes > self._most_bytes:
                    reply.error = "the reply does not end"
                    if not self._flight.is_left_to_end:
                        return
                    # It keeps its place on the server, so the load cannot go on.
                    self._flight.fail(Runaway(f"{self._route.triton_model}: under load, a reply does not end."))


def _wake_for(size: int, response: aiohttp.ClientResponse) -> None:
    if response.connection and (transport := response.connection.transport):
        with suppress(OSError):  # it has just closed
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)


def _parse(exchange: _Exchange, route: TextRoute, max_tokens: int) -> None:
    reply, body = exchange.reply, b"".join(exchange.received)
    try:
        events = parse_events(body.rpartition(b"\n\n")[0] if route.streams else body)  # a stall may end mid-event
    except ValueError:
        reply.error = reply.error or f"the reply is not JSON: {quoted(body.decode(errors='replace'), 200)}"
        return
    # Triton reports some errors inside a reply whose status is 200.
    reply.error = reply.error or next((clear_reply(str(event["error"])) for event in events if "error" in event), None)
    route.read_into(reply, events)
    # An engine merges tokens into one response when its reader lags, so responses are counted only as a last resort.
    is_whole = bool(reply.ended and reply.chunks) and not (reply.error or reply.ended_by_itself)
    has_the_asked_length = is_whole and (route.dialect.forces_length or not route.streams or len(reply.chunks) == 1)
    reply.tokens = reply.counted_tokens or (max_tokens if has_the_asked_length else len(reply.chunks))
