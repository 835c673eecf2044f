"""Stands between a reader and a running server, so that the reader may hang up and the server never sees it."""

import io
import socket
from contextlib import closing, suppress
from http.client import HTTPResponse
from typing import Any

from tritoncheck.client.flights import Flight, LastingFlight

_SECONDS_BETWEEN_LOOKS = 0.1  # at whether a reader that takes nothing has given up


def relayed(flight: LastingFlight, server: socket.socket, request: bytes) -> socket.socket:
    """Takes the server's socket over, sends the request, and returns another socket on which the reply arrives."""
    near, far = socket.socketpair()
    near.settimeout(server.gettimeout())
    far.settimeout(_SECONDS_BETWEEN_LOOKS)
    server.settimeout(None)

    def exchange() -> None:
        with server, far:
            server.sendall(request)
            # The reply is parsed here only to learn where it ends.
            copying: Any = _Copying(flight, server, far)
            with closing(HTTPResponse(copying)) as response:
                response.begin()
                while response.read1(1 << 20):
                    pass

    flight.hang_up = lambda: server.shutdown(socket.SHUT_RDWR)
    flight.start(exchange)
    return near


class _Copying(io.RawIOBase):
    """Reads from the server, and passes each byte on for as long as the reader wants it."""

    def __init__(self, flight: Flight, server: socket.socket, reader: socket.socket) -> None:
        self._flight, self._server, self._reader = flight, server, reader

    def makefile(self, mode: str) -> "io.BufferedReader[_Copying]":
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._server.recv_into(buffer)
        unsent = bytes(buffer[:size])
        with suppress(ConnectionError):  # the reader has hung up
            while unsent and not self._flight.is_given_up:
                with suppress(TimeoutError):
                    unsent = unsent[self._reader.send(unsent) :]
        return size
