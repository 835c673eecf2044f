"""Carries HTTP requests that are already encoded. It costs a quarter of what aiohttp does, which a load needs."""

import asyncio
import errno
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import httptools

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.http_requests import http_request
from tritoncheck.support.errors import Infrastructure


class HttpConnection(asyncio.Protocol):
    """Carries one request at a time. The `on_` methods are called by the parser."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.can_be_reused = False
        self._parser = httptools.HttpResponseParser(self)
        self._transport: Any = None
        self._reply: asyncio.Future[None] | None = None
        self._take: Callable[[bytes], None] = lambda _: None

    def post(self, request: bytes, take: Callable[[bytes], None]) -> "asyncio.Future[None]":
        """Returns a future that is done when the reply is whole. `take` is given each piece of its body."""
        self.status, self.headers, self.can_be_reused, self._take = 0, {}, False, take
        self._reply = asyncio.get_running_loop().create_future()
        if self._transport.is_closing():
            self._end(ConnectionError("it was closed"))
        else:
            self._transport.write(request)
        return self._reply

    @property
    def is_spent(self) -> bool:
        return self._reply is not None and not self.can_be_reused

    def header(self, name: str) -> str | None:
        value = self.headers.get(name.encode())
        return None if value is None else value.decode(errors="replace")

    def wake_for(self, size: int) -> None:
        """Asks the kernel to wake us only for so many bytes, or for the end of the connection."""
        with suppress(OSError):  # it has just closed
            self._transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)

    def close(self) -> None:
        self.can_be_reused = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:
            self._end(error.__context__ or error)
        except httptools.HttpParserError:
            self._end(ConnectionError("the reply is not HTTP"))

    def connection_lost(self, error: Exception | None) -> None:
        self.can_be_reused = False
        ends_by_closing = self.status and not self.headers.keys() & {b"content-length", b"transfer-encoding"}
        is_whole = ends_by_closing and not error
        self._end(None if is_whole else ConnectionError(str(error or "it closed before the reply was whole")))

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, piece: bytes) -> None:
        self._take(piece)

    def on_message_complete(self) -> None:
        if self.status >= 200:  # the others only announce a reply
            self.can_be_reused = self._parser.should_keep_alive()
            self._end(None)

    def _end(self, failure: BaseException | None) -> None:
        if not self._reply or self._reply.done():
            return
        if failure:
            self._reply.set_exception(failure)
        else:
            self._reply.set_result(None)


class HttpConnections:
    """The connections of one caller."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._idle: list[HttpConnection] = []

    def encode(self, path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        return http_request("POST", self._endpoint.prefix + path, body, {**self._endpoint.routing_headers, **headers})

    async def take(self) -> HttpConnection:
        while self._idle:
            if (connection := self._idle.pop()).can_be_reused:
                return connection
        endpoint = self._endpoint
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                HttpConnection, endpoint.host, endpoint.ports.http, ssl=endpoint.tls, server_hostname=endpoint.tls_name
            )
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise Infrastructure("The load ran out of open files. Raise `ulimit -n`.") from None
            raise
        return connection

    def give_back(self, connection: HttpConnection) -> None:
        if connection.can_be_reused and not self._endpoint.permissions.may_be_replicas:
            self._idle.append(connection)
        else:
            connection.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
