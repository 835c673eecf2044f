"""Carries an encoded inference request to a server, over gRPC or over HTTP, and brings back gRPC's messages."""

import json
import socket
from contextlib import suppress
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.grpc_channel import LOST_CONNECTION, SECONDS_TO_END_A_STREAM, open_channel
from tritoncheck.client.http_requests import JSON_LENGTH, infer_body, model_path
from tritoncheck.client.server_sent_events import parse_events
from tritoncheck.client.tensors import Tensor, from_raw_bytes, plain, raw_bytes
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.redaction import clear_reply
from tritoncheck.support.wording import quoted

_BYTES_TO_CLEAR = 1 << 16  # of a reply whose start is quoted, so that no secret is cut before it is found
_SERVICE = "/inference.GRPCInferenceService"
_BYTES_TO_KEEP_A_RESPONSE = 2048  # counted on top of its size, so that endless tiny responses reach the limit too

Sent = tuple[list[Any], str | None]  # the responses, and the error if there was one


class GrpcTransport:
    def __init__(self, endpoint: Endpoint, *, decoupled: bool, when: str) -> None:
        self._endpoint, self._decoupled, self._when = endpoint, decoupled, when
        self._metadata = [(name.lower(), value) for name, value in endpoint.gateway_headers.items()] or None
        self._channel = open_channel(endpoint)
        self._infer = self._channel.unary_unary(
            f"{_SERVICE}/ModelInfer", response_deserializer=service_pb2.ModelInferResponse.FromString
        )
        self._stream = self._channel.stream_stream(
            f"{_SERVICE}/ModelStreamInfer", response_deserializer=service_pb2.ModelStreamInferResponse.FromString
        )

    def close(self) -> None:
        self._channel.close()

    def hang_up(self) -> None:
        self._channel.close()

    def begin(self, step: bytes, seconds: float | None) -> Any:
        if self._decoupled:
            return self._stream(iter([step]), timeout=seconds, metadata=self._metadata)
        return self._infer.future(step, timeout=seconds, metadata=self._metadata)

    def send(self, step: bytes, seconds: float, flight: Flight) -> Sent:
        try:
            if self._decoupled:
                return self._read(self.begin(step, flight.timeout(seconds)), flight, seconds)
            response = self._infer(step, timeout=flight.timeout(seconds), metadata=self._metadata)
            if flight.is_left_to_end and response.ByteSize() > self._endpoint.most_reply_bytes:
                flight.fail(self._endpoint.reply_too_large(self._when))
            return [response], None
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            self._endpoint.require_passage(code.name, details, self._when)
            if code is grpc.StatusCode.DEADLINE_EXCEEDED:
                raise TimeoutError from None
            if code is grpc.StatusCode.UNAVAILABLE and LOST_CONNECTION.search(details):
                self._endpoint.explain_loss(self._when, True)
            if "Received message larger than max" in details:
                raise self._endpoint.reply_too_large(self._when) from None
            return [], clear_reply(details) or code.name

    def _read(self, call: Any, flight: Flight, seconds: float) -> Sent:
        """Reads a stream to its end, since cancelling it as it ends can crash some releases."""
        responses: list[Any] = []
        size, error = 0, None
        for message in call:
            error = error or message.error_message
            size += message.ByteSize() + _BYTES_TO_KEEP_A_RESPONSE
            if size > self._endpoint.most_reply_bytes:
                flight.fail(self._endpoint.reply_too_large(self._when))
            elif not error:
                responses.append(message.infer_response)
            final = message.infer_response.parameters.get("triton_final_response")
            # A model may go on after an error. A request that Triton has refused gets no flag at all.
            if (final.bool_param if final else error) or (error and not flight.is_left_to_end):
                break
        flight.moved()
        with suppress(grpc.FutureTimeoutError, grpc.FutureCancelledError):
            call.exception(timeout=min(SECONDS_TO_END_A_STREAM, seconds / 2) if flight.is_left_to_end else 0.2)
        return responses, clear_reply(error) if error else None


class HttpTransport:
    """Keeps its connection open, so that a load balancer can send all the steps of a sequence to one replica."""

    def __init__(self, endpoint: Endpoint, *, decoupled: bool, when: str) -> None:
        self._endpoint, self._decoupled, self._when = endpoint, decoupled, when
        place = endpoint.host, endpoint.ports.http
        self._connection = HTTPSConnection(*place, context=endpoint.tls) if endpoint.tls else HTTPConnection(*place)
        self._socket: socket.socket | None = None  # the connection forgets it once a reply says that it is the last

    def close(self) -> None:
        self._connection.close()

    def hang_up(self) -> None:
        if self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)

    def send(self, step: bytes, seconds: float, flight: Flight) -> Sent:
        request = service_pb2.ModelInferRequest.FromString(step)
        route, body, framing = self._generate(request) if self._decoupled else self._infer(request)
        path = f"{self._endpoint.prefix}{model_path(request.model_name, request.model_version)}/{route}"
        if not self._connection.sock:
            self._connection.timeout = seconds
            self._connection.connect()
        self._socket = self._connection.sock
        self._socket.settimeout(flight.timeout(seconds))
        self._connection.request("POST", path, body, {**self._endpoint.gateway_headers, **framing})
        response = self._connection.getresponse()
        reply = self._read(response, flight)
        if response.status != 200:
            said = reply.decode(errors="replace")
            self._endpoint.require_passage(response.status, said, self._when, response.getheader("Location"))
            if response.status in (404, 405) and not said.startswith("{"):
                raise CouldNotAsk(f"The server's gateway does not pass on POST {path}: it answered {response.status}.")
            return [], f"{response.status} {' '.join(clear_reply(said).split())[:1000]}"
        try:
            return _events(reply) if self._decoupled else ([message_in(reply, response.getheader(JSON_LENGTH))], None)
        except (ValueError, KeyError, TypeError, AttributeError):
            begins = quoted(reply[:_BYTES_TO_CLEAR].decode(errors="replace"), 60)
            raise CouldNotAsk(f"The reply {self._when} is not Triton's: it begins {begins}.") from None

    def _read(self, response: HTTPResponse, flight: Flight) -> bytes:
        body = bytearray()
        with response:
            flight.moved()
            while piece := response.read1(1 << 20):
                flight.moved()
                if len(body) <= self._endpoint.most_reply_bytes:
                    body += piece
                if len(body) > self._endpoint.most_reply_bytes:
                    flight.fail(self._endpoint.reply_too_large(self._when))
        return bytes(body)

    def _infer(self, request: Any) -> tuple[str, bytes, dict[str, str]]:
        marks = {name: getattr(each, each.WhichOneof("parameter_choice")) for name, each in request.parameters.items()}
        return "infer", *infer_body(_inputs_of(request), (), marks, "", binary=True)

    def _generate(self, request: Any) -> tuple[str, bytes, dict[str, str]]:
        """Builds a request for text, which is all that a decoupled model can be asked over HTTP."""
        values = {tensor.name: plain(tensor.array) for tensor in _inputs_of(request)}
        fields = {name: each[0] if len(each) == 1 else each for name, each in values.items()}
        return "generate_stream", json.dumps(fields).encode(), {}


def message_in(body: bytes, json_length: str | bytes | None) -> Any:
    """Returns the gRPC message that says the same as an HTTP reply with binary tensors."""
    split = int(json_length or len(body))
    message, tail = service_pb2.ModelInferResponse(), body[split:]
    for output in json.loads(body[:split]).get("outputs", []):
        size = output.get("parameters", {}).get("binary_data_size", 0)
        message.outputs.add(name=output["name"], datatype=output["datatype"], shape=output["shape"])
        message.raw_output_contents.append(tail[:size])
        tail = tail[size:]
    return message


def _inputs_of(request: Any) -> list[Tensor]:
    return [
        Tensor(each.name, each.datatype, from_raw_bytes(raw, each.datatype).reshape(each.shape))
        for each, raw in zip(request.inputs, request.raw_input_contents, strict=True)
    ]


def _events(body: bytes) -> Sent:
    messages: list[Any] = []
    for event in parse_events(body):
        if "error" in event:
            return messages, clear_reply(str(event["error"]))
        if "text_output" in event:
            text = Tensor("text_output", "BYTES", np.array(event["text_output"], dtype=object, ndmin=1))
            messages.append(message := service_pb2.ModelInferResponse(raw_output_contents=[raw_bytes(text)]))
            message.outputs.add(name=text.name, datatype=text.datatype, shape=text.array.shape)
    return messages, None
