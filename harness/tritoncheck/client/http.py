"""Speaks HTTP on a plain socket, so that a case decides when each byte is sent, read or abandoned."""

import json
import select
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from email.message import Message
from http.client import HTTPResponse, IncompleteRead
from typing import Any

from tritoncheck.client.compression import expanded
from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight, LastingFlight
from tritoncheck.client.http_relay import relayed
from tritoncheck.client.http_requests import JSON_LENGTH, http_request
from tritoncheck.client.replies import Reply, Response
from tritoncheck.client.retries import OF_A_READ
from tritoncheck.client.server_sent_events import parse_events
from tritoncheck.client.tensors import from_raw_bytes, plain
from tritoncheck.support.errors import BadInput
from tritoncheck.support.predicates import predicate
from tritoncheck.support.redaction import clear_reply

_BYTES_TO_KEEP_AN_EVENT = 1024  # counted on top of its size, so that endless tiny events reach the limit too
_SECONDS_TO_HANG_UP = 1


class Connection:
    """One request's connection. Nothing is read until it is asked for, so any number can be under way."""

    def __init__(self, endpoint: Endpoint, about: str, seconds: float | None = None, port: int | None = None) -> None:
        if not (endpoint.has_http or port):
            raise BadInput(f"This server has no HTTP for {about}. Use server.grpc.")
        self._endpoint = endpoint
        self._when = f"on {about}"
        self._seconds = seconds = seconds or endpoint.seconds
        to_connect = endpoint.seconds_to_connect or seconds
        with endpoint.expecting_an_answer(self._when, to_connect):
            self.socket = socket.create_connection((endpoint.host, port or endpoint.ports.http), to_connect)
            if endpoint.tls:
                self.socket = endpoint.tls.wrap_socket(self.socket, server_hostname=endpoint.tls_name)
        self.socket.settimeout(seconds)
        self._incoming = HTTPResponse(self.socket)
        self._whole: Response | None = None
        self._bytes = 0
        self._has_passed = False  # its head has come, and is no gateway's refusal
        self._flight = Flight()

    def __bool__(self) -> bool:
        raise BadInput("A connection is neither true nor false. Look at its `.reply()` or its `.status`.")

    def request(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> "Connection":
        """Sends a whole request, with the path and the headers that the server's gateway needs."""
        return self.send(self._encoded(method, path, body, headers))

    def ask(self, model: str, path: str, body: Any, headers: Mapping[str, str] | None = None) -> "Connection":
        """Sends an inference request. A running server is left to end it, whatever becomes of this connection."""
        request, self._flight = self._encoded("POST", path, body, headers), self._endpoint.flight(model)
        if not isinstance(self._flight, LastingFlight):
            return self.send(request)
        self._incoming.close()
        server, self.socket = self.socket, socket.socket()  # so that `close` cannot reach the server's socket
        with self.socket:
            self.socket = relayed(self._flight, server, request)
        self._incoming = HTTPResponse(self.socket)
        return self

    def _encoded(self, method: str, path: str, body: Any, headers: Mapping[str, str] | None) -> bytes:
        endpoint = self._endpoint
        return http_request(method, endpoint.prefix + path, body, {**endpoint.routing_headers, **(headers or {})})

    def send(self, data: bytes) -> "Connection":
        with self._endpoint.expecting_an_answer(self._when, self._seconds):
            self.socket.sendall(data)
        return self

    @predicate
    def answered(self, within: float = 0) -> bool:
        """Tells whether the server has begun to answer, or has hung up."""
        if self._incoming.headers is not None:
            return True
        watcher = select.poll()
        watcher.register(self.socket, select.POLLIN)
        return bool(watcher.poll(within * 1000))

    @property
    def status(self) -> int:
        return self._head.status

    @property
    def headers(self) -> Message:
        return self._head.headers

    def response(self) -> Response:
        if self._whole is None:
            head, started, body = self._head, time.monotonic(), bytearray()
            with self._endpoint.expecting_an_answer(self._when, self._seconds):
                while piece := head.read1(1 << 20):
                    body += piece
                    self._require_within_bounds(len(piece), started, self._seconds)
                if head.length:
                    raise IncompleteRead(b"", head.length)
            whole = bytes(body)
            if head.headers.get("Content-Encoding") in ("gzip", "deflate"):
                whole = expanded(whole, self._endpoint.most_reply_bytes + 1)
                self._require_within_bounds(len(whole) - len(body))
            self._whole = Response(self.status, self.headers, whole)
            self.close()  # an idle connection would hold up the server's shutdown
        return self._whole

    def reply(self) -> Reply:
        """Returns the response to `infer` or `generate`, parsed into a `Reply`."""
        response = self.response()
        if response.status != 200:
            return Reply(response.status, error=clear_reply(_error_in(response)), raw=response)
        split = int(response.headers.get(JSON_LENGTH, len(response.body)))
        return _reply(Response(200, response.headers, response.body[:split]).json(), response, response.body[split:])

    def event(self) -> Reply | None:
        """Returns the next event of `generate_stream`, or None at its end."""
        started = time.monotonic()
        with self._endpoint.expecting_an_answer(self._when, self._seconds):
            while lines := self._lines_of_an_event():
                response = Response(self.status, self.headers, lines.removeprefix(b"data: ").strip())
                try:
                    events = parse_events(lines)
                except ValueError:
                    raise AssertionError(f"wanted one event in JSON, and a blank line, but got {response}") from None
                if events:
                    return _reply(events[0], response)
                if time.monotonic() - started > self._seconds:  # a gateway's comments must not hide a stall
                    raise TimeoutError
        self.close()
        return None

    def events(self, *, in_all: float | None = None) -> list[Reply]:
        """Returns all remaining events. `in_all` is how long they may take together."""
        events, started = [], time.monotonic()
        while (event := self.event()) is not None:
            events.append(event)
            self._require_within_bounds(0, started, in_all or self._seconds)
        return events

    def close(self) -> None:
        self._flight.give_up()
        self._incoming.close()
        self.socket.close()

    def _lines_of_an_event(self) -> bytes:
        """Reads up to the blank line that ends an event, or to the end of the reply."""
        lines = bytearray()
        while line := self._head.readline(self._endpoint.most_reply_bytes + 1):
            self._require_within_bounds(len(line) + (0 if lines else _BYTES_TO_KEEP_AN_EVENT))
            is_a_comment_alone = line.startswith(b":") and not lines
            lines += line
            if line.isspace() or is_a_comment_alone:
                break
        return bytes(lines)

    def _require_within_bounds(self, more_bytes: int, started: float = 0, seconds: float = float("inf")) -> None:
        self._bytes += more_bytes
        too_large = self._bytes > self._endpoint.most_reply_bytes
        if too_large or time.monotonic() - started > seconds:
            self.close()
            endpoint = self._endpoint
            raise endpoint.reply_too_large(self._when) if too_large else endpoint.unending(self._when, seconds)

    @property  # before Python 3.12, a cached property would make every thread wait for the one that is reading
    def _head(self) -> HTTPResponse:
        endpoint, head = self._endpoint, self._incoming
        if self._has_passed:
            return head
        with endpoint.expecting_an_answer(self._when, self._seconds):
            head.begin()  # which does nothing the second time
            if endpoint.gateway and head.status != 200:
                said = head.peek().decode(errors="replace") if head.length != 0 else ""
                only_reads = not self._flight.is_left_to_end
                endpoint.require_passage(head.status, said, self._when, head.getheader, may_be_hidden=only_reads)
        self._has_passed = True
        return head


def own_request(
    endpoint: Endpoint,
    method: str,
    path: str,
    body: Any = None,
    *,
    seconds: float | None = None,
    port: int | None = None,
    is_retried: bool = True,
) -> Response:
    """Makes one of the harness's own requests, on a connection that is closed at once."""

    def send() -> Response:
        if not (endpoint.has_http or port):
            from tritoncheck.client.without_http import ask_over_grpc

            return ask_over_grpc(endpoint, path, seconds or endpoint.seconds)
        connection = Connection(endpoint, f"{method} {path}", seconds, port)
        with closing(connection), nullcontext() if endpoint.gateway else _closed_at_both_ends(connection):
            return connection.request(method, path, body, endpoint.own_headers).response()

    return endpoint.retries(OF_A_READ).run(send) if is_retried else send()


@contextmanager
def _closed_at_both_ends(connection: Connection) -> Iterator[None]:
    """Waits for the server to free its descriptor, or a race would decide which one it opens next.

    That matters to a bug which uses a stale descriptor, as registering one shared-memory key twice does.
    """
    with connection.socket.dup() as held:
        yield
        with suppress(OSError):
            held.shutdown(socket.SHUT_WR)
            held.settimeout(_SECONDS_TO_HANG_UP)
            held.recv(1)


def _error_in(response: Response) -> str:
    try:
        return str(json.loads(response.body)["error"])
    except (ValueError, KeyError, TypeError):
        return response.text


def _reply(document: dict[str, Any], response: Response, tail: bytes = b"") -> Reply:
    if "error" in document:  # Triton reports some errors with the status 200
        return Reply(response.status, error=clear_reply(str(document["error"])), raw=response)
    fields = dict(document)
    request_id, version = fields.pop("id", ""), fields.pop("model_version", "")
    fields.pop("model_name", None)
    parameters, shapes = fields.pop("parameters", {}), {}
    # `generate` has each output as a field, and `infer` has a list of them.
    for tensor in fields.pop("outputs", []):
        size = tensor.get("parameters", {}).get("binary_data_size")
        fields[tensor["name"]] = (
            tensor.get("data") if size is None else plain(from_raw_bytes(tail[:size], tensor["datatype"]))
        )
        shapes[tensor["name"]], tail = tensor["shape"], tail[size or 0 :]
    return Reply(response.status, fields, None, shapes, parameters, request_id, version, response)
