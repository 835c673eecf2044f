"""Posts JSON bodies as they are, to Triton's `generate` routes or to an OpenAI server, and reads events of JSON."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.gateway_failures import GatewayFailure
from tritoncheck.client.openai_api import JSON_BODY
from tritoncheck.client.retries import OF_AN_INFERENCE
from tritoncheck.client.server_sent_events import has_data, parse_events, whole_events
from tritoncheck.support.failures import Runaway
from tritoncheck.support.redaction import clear_reply, shorten
from tritoncheck.support.wording import quoted
from tritoncheck.traffic.caller import Caller, keep_the_pace, wait_to_retry
from tritoncheck.traffic.exchange import Exchange, Prepared
from tritoncheck.traffic.http_connections import HttpConnection, HttpConnections

# Waking for each token is most of a client's work. After a stream's first token, the kernel is asked to wake us only
# for this many bytes or for the end of the connection, which keeps both of those times exact.
_BYTES_WORTH_WAKING_FOR = 16384
_HEADERS = {**JSON_BODY, "Connection": "close"}

Event = dict[str, Any]


class JsonBody(NamedTuple):
    path: str
    fields: Mapping[str, Any]
    is_streamed: bool


JsonExchange = Exchange[JsonBody, Event]


class ReplyBounds(NamedTuple):
    """A reply that goes past either will never end."""

    size: int
    seconds: float  # from its first bytes


class _Unending(Exception):
    pass


class JsonCaller(Caller[JsonBody, Event]):
    """A connection that breaks is only that exchange's error, since some servers report an error in this way."""

    def __init__(
        self, endpoint: Endpoint, model: str, bounds: ReplyBounds, has_a_token: Callable[[Sequence[bytes]], bool]
    ) -> None:
        super().__init__(endpoint, model)
        self._bounds, self._has_a_token = bounds, has_a_token
        self._connections = HttpConnections(endpoint)
        self._holding_back: set[HttpConnection] = set()

    def prepare(self, sample: JsonBody) -> Prepared[JsonBody, Event]:
        encoded = self._connections.encode(sample.path, json.dumps(sample.fields).encode(), _HEADERS)
        return Prepared(sample, encoded, partial(_events_in, is_streamed=sample.is_streamed))

    async def send(self, exchange: JsonExchange, flight: Flight) -> None:
        try:
            await self._post_through_a_gateway(exchange, flight)
        except ConnectionError as error:
            exchange.error, exchange.connection_broke = f"the connection broke ({clear_reply(str(error))})", True
        except _Unending:
            exchange.error = "the reply does not end"
        exchange.ended = time.monotonic()

    async def disconnect(self) -> None:
        self._connections.close()

    def look_for_signs_of_life(self) -> None:
        while self._holding_back:
            self._holding_back.pop().wake_for(1)

    async def _post_through_a_gateway(self, exchange: JsonExchange, flight: Flight) -> None:
        retries = self.endpoint.retries(OF_AN_INFERENCE)
        while True:
            await keep_the_pace(retries, exchange, flight)
            began = time.monotonic()
            try:
                with closing(await self._connections.take()) as connection:
                    return await self._post(connection, exchange, flight)
            except GatewayFailure as failure:
                await wait_to_retry(retries, failure, flight, lambda: flight.is_given_up)
            exchange.lose(since=began)

    async def _post(self, connection: HttpConnection, exchange: JsonExchange, flight: Flight) -> None:
        size, began = 0, 0.0

        def take(piece: bytes) -> None:
            nonlocal size, began
            if flight.is_given_up:
                return
            is_from_the_model = connection.status == 200 and (not self.endpoint.gateway or has_data(piece))
            if is_from_the_model:
                flight.moved()
            now = time.monotonic()
            size, began = size + len(piece), began or now
            exchange.received.append(piece)
            if exchange.first_response is None and is_from_the_model and self._has_a_token(exchange.received):
                exchange.first_response = now
            if exchange.first_response and connection not in self._holding_back:  # also again after a look
                self._holding_back.add(connection)
                connection.wake_for(_BYTES_WORTH_WAKING_FOR)
            if size > self._bounds.size or now - began > self._bounds.seconds:
                if not flight.is_left_to_end:
                    raise _Unending
                flight.fail(Runaway(f"{self.model}: a reply does not end."))  # and it keeps its place on the server

        assert exchange.request.encoded
        exchange.sent = time.monotonic()
        try:
            await connection.post(exchange.request.encoded, take)
        finally:
            self._holding_back.discard(connection)
        exchange.status, exchange.media_type = connection.status, connection.header("content-type") or ""
        if connection.status != 200:
            said, exchange.received = b"".join(exchange.received).decode(errors="replace"), []
            self.endpoint.require_passage(connection.status, said, self.when, connection.header)
            exchange.error = f"{connection.status} {shorten(clear_reply(said), 300)}"


def events_of(exchange: JsonExchange) -> list[Event]:
    """Returns the reply's events, and gives the exchange any error among them. Triton sends some with status 200."""
    try:
        events = exchange.responses()
    except ValueError:
        said = b"".join(exchange.received).decode(errors="replace")
        exchange.error = exchange.error or f"the reply is not JSON: {quoted(said, 200)}"
        return []
    exchange.error = exchange.error or next(
        (clear_reply(str(each["error"])) for each in events if "error" in each), None
    )
    return events


def _events_in(received: Sequence[bytes], *, is_streamed: bool) -> list[Event]:
    """Raises ValueError if they are not JSON. A stream that has stalled may end in the middle of an event."""
    body = b"".join(received)
    return parse_events(whole_events(body) if is_streamed else body)
