"""Relays each HTTP connection of the client to the server, and hands the keeper what the server has answered."""

import asyncio
import re
import socket
from collections import deque
from contextlib import closing, suppress

from tritoncheck.capture.heard import INFERENCE_ROUTE, MOST_SAMPLE_BYTES, TOO_LARGE, from_http, model_in
from tritoncheck.capture.http_messages import MessageHead, body_of, next_head
from tritoncheck.capture.keeper import REFUSED, Keeper
from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.http_requests import JSON_LENGTH
from tritoncheck.support import progress

_LONGEST_HEAD = 1 << 20
_BROKEN = (OSError, EOFError, asyncio.LimitOverrunError)
_HOST = re.compile(rb"(?<=\r\nhost:)[^\r]*", re.IGNORECASE)
_ERROR_EVENT = re.compile(rb'(^|\n)data: ?\{\s*"error"')  # a stream has begun with 200 before it fails


class HttpProxy:
    def __init__(self, listener: socket.socket, endpoint: Endpoint, keeper: Keeper) -> None:
        self._listener, self._endpoint, self._keeper = listener, endpoint, keeper
        self._connections: dict[asyncio.Task[None], asyncio.StreamWriter] = {}
        self._has_warned = False

    @property
    def is_busy(self) -> bool:
        return bool(self._connections)

    async def start(self) -> None:
        self._server = await asyncio.start_server(
            self._accept, sock=self._listener, limit=_LONGEST_HEAD, backlog=socket.SOMAXCONN
        )

    def turn_clients_away(self) -> None:
        self._server.close()
        for client in self._connections.values():
            client.transport.abort()

    def hang_up(self) -> None:
        for task in self._connections:
            task.cancel()

    def _accept(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(self._relay(from_client, to_client))
        self._connections[task] = to_client
        task.add_done_callback(self._connections.pop)

    async def _relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        endpoint = self._endpoint
        with closing(to_client):
            try:
                opening = asyncio.open_connection(
                    endpoint.host, endpoint.ports.http, ssl=endpoint.tls, limit=_LONGEST_HEAD
                )
                from_server, to_server = await asyncio.wait_for(opening, endpoint.seconds)
            except (OSError, asyncio.TimeoutError) as error:
                if not self._has_warned:
                    progress.warn(f"could not reach {endpoint.host}:{endpoint.ports.http}: {str(error) or 'no answer'}")
                self._has_warned = True
                return
            with closing(to_server):
                await RelayedConnection(endpoint, self._keeper, to_client, to_server).relay(from_client, from_server)


class PassingRequest:
    """One request, with a copy of its body if it asks for an inference."""

    def __init__(self, head: MessageHead) -> None:
        self.head = head
        method, target = head.words[:2]
        self._route = INFERENCE_ROUTE.search(target.partition("?")[0]) if method == "POST" else None
        self._body: list[bytes] = []
        self._size = 0

    def add(self, content: bytes) -> None:
        self._size += len(content)
        if self._route and self._size <= MOST_SAMPLE_BYTES:
            self._body.append(content)

    def hand_to(self, keeper: Keeper, *, was_served: bool) -> None:
        if not (route := self._route):
            return
        if not was_served or self._size > MOST_SAMPLE_BYTES:
            keeper.pass_over(model_in(route), TOO_LARGE if was_served else REFUSED)
            return
        framing = (self.head.fields.get(name.lower()) for name in ("Content-Encoding", JSON_LENGTH))
        keeper.take(model_in(route), lambda: from_http(route, b"".join(self._body), *framing))


class RelayedConnection:
    """Closing a connection cancels its requests. So one to a running server stays open until they are answered."""

    def __init__(
        self, endpoint: Endpoint, keeper: Keeper, to_client: asyncio.StreamWriter, to_server: asyncio.StreamWriter
    ) -> None:
        self._gateway, self._keeper = endpoint.gateway, keeper
        self._to_client, self._to_server = to_client, to_server
        self._unanswered: deque[PassingRequest] = deque()
        self._client_has_ended = False

    async def relay(self, from_client: asyncio.StreamReader, from_server: asyncio.StreamReader) -> None:
        requests = asyncio.create_task(self._relay_requests(from_client))
        try:
            with suppress(*_BROKEN):
                while head := await next_head(from_server):
                    await self._relay_response(head, from_server)
                    if self._client_has_ended and not self._unanswered:
                        break
        finally:
            requests.cancel()
            for request in self._unanswered:
                request.hand_to(self._keeper, was_served=False)

    async def _relay_requests(self, from_client: asyncio.StreamReader) -> None:
        unfinished = None
        with suppress(*_BROKEN):
            while head := await next_head(from_client):
                self._unanswered.append(unfinished := PassingRequest(head))
                self._to_server.write(self._addressed(head))
                async for piece in body_of(head, from_client, is_a_request=True):
                    self._to_server.write(piece.wire)
                    unfinished.add(piece.wire if piece.is_content else b"")
                    await self._to_server.drain()
                unfinished = None
        self._client_has_ended = True
        if unfinished in self._unanswered:  # no answer will come to it
            self._unanswered.pop().hand_to(self._keeper, was_served=False)
        if not self._unanswered or (not self._gateway and self._to_client.is_closing()):
            self._to_server.close()
        elif not self._gateway:
            with suppress(OSError):
                self._to_server.write_eof()

    def _addressed(self, head: MessageHead) -> bytes:
        """A gateway chooses its route by the host and the path, so those have to be its own."""
        if not self._gateway:
            return head.wire
        address = self._gateway.address
        wire = _HOST.sub(lambda _: f" {address.authority}".encode(), head.wire, count=1)
        return wire.replace(b" /", f" {address.prefix}/".encode(), 1)

    async def _relay_response(self, head: MessageHead, from_server: asyncio.StreamReader) -> None:
        await self._send_to_client(head.wire)
        status = head.words[1]
        if status.startswith("1"):  # the answer is still to come
            return
        request = self._unanswered[0] if self._unanswered else None
        is_a_stream = "event-stream" in head.fields.get("content-type", "")
        was_served = status == "200"
        if status not in ("204", "304") and not (request and request.head.words[0] == "HEAD"):
            async for piece in body_of(head, from_server, is_a_request=False):
                await self._send_to_client(piece.wire)
                was_served &= not (is_a_stream and _ERROR_EVENT.search(piece.wire))
        if request in self._unanswered:
            self._unanswered.popleft().hand_to(self._keeper, was_served=was_served)

    async def _send_to_client(self, wire: bytes) -> None:
        if not self._to_client.is_closing():
            self._to_client.write(wire)
            with suppress(OSError):
                await self._to_client.drain()
        elif not self._gateway:
            raise ConnectionResetError
