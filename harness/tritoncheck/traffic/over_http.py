"""Sends tensors over HTTP: to `infer` in binary or in JSON, and to `generate`."""

import json
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from tritonclient.utils import triton_to_np_dtype

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.http_requests import JSON_LENGTH, infer_body, model_path
from tritoncheck.client.server_sent_events import has_data, parse_events
from tritoncheck.client.tensors import Outputs, Tensor, plain
from tritoncheck.models.declared_tensors import outputs_of
from tritoncheck.samples.sample import Parameters
from tritoncheck.support.errors import BadInput, CouldNotAsk
from tritoncheck.support.redaction import clear_reply
from tritoncheck.support.wording import quoted
from tritoncheck.traffic.http_connections import HttpConnection, HttpConnections
from tritoncheck.traffic.tensor_caller import TensorCaller, TensorExchange, tensor_in

_BYTES_TO_CLEAR = 1 << 16  # of a reply whose start is quoted, so that no secret is cut before it is found
_JSON_LENGTH = JSON_LENGTH.lower().encode()


class _Body(NamedTuple):
    content: bytes
    json_length: bytes | None  # if binary tensors follow


class _HttpCaller(TensorCaller):
    route = "infer"

    def __init__(self, endpoint: Endpoint, config: Any, version: str) -> None:
        super().__init__(endpoint, config, version)
        self._connections = HttpConnections(endpoint)

    @property
    def path(self) -> str:
        return f"{model_path(self.model, self.version)}/{self.route}"

    @abstractmethod
    def responses_in(self, body: _Body) -> list[list[Tensor]]: ...

    def decode(self, received: Sequence[_Body]) -> list[list[Tensor]]:
        responses: list[list[Tensor]] = []
        for body in received:
            try:
                responses += filter(None, self.responses_in(body))
            except (ValueError, KeyError, TypeError, AttributeError):
                begins = quoted(body.content[:_BYTES_TO_CLEAR].decode(errors="replace"), 60)
                raise CouldNotAsk(f"The reply {self.when} is not Triton's: it begins {begins}.") from None
        return responses

    async def connect(self) -> HttpConnection:
        return await self._connections.take()

    async def release(self, connection: HttpConnection) -> None:
        self._connections.give_back(connection)

    async def renewed(self, connection: HttpConnection) -> HttpConnection:
        """A gateway may close a connection after any reply."""
        if connection.is_spent:
            connection.close()
            return await self.connect()
        return connection

    async def disconnect(self) -> None:
        self._connections.close()

    async def send_step(
        self, connection: HttpConnection, step: bytes, exchange: TensorExchange, flight: Flight
    ) -> float:
        pieces: list[bytes] = []
        room = self.endpoint.most_reply_bytes

        def take(piece: bytes) -> None:
            nonlocal room
            is_from_the_model = not self.is_decoupled or has_data(piece)
            if self.is_decoupled and is_from_the_model:
                exchange.first_response = exchange.first_response or time.monotonic()
            if flight.is_left_to_end and is_from_the_model:  # over a real network, a large reply takes its time
                flight.moved()
            if (room := room - len(piece)) >= 0:
                pieces.append(piece)
            else:
                flight.fail(self.endpoint.reply_too_large(self.when))

        await connection.post(step, take)
        ended = time.monotonic()
        if connection.status == 200:
            exchange.status = exchange.status or 200
            exchange.received.append(_Body(b"".join(pieces), connection.headers.get(_JSON_LENGTH)))
        else:
            self._note_refusal(connection, b"".join(pieces).decode(errors="replace"), exchange)
        return ended

    def _note_refusal(self, connection: HttpConnection, said: str, exchange: TensorExchange) -> None:
        status = connection.status
        self.endpoint.require_passage(status, said, self.when, connection.header)
        if not exchange.error:
            exchange.status, exchange.error = status, f"{status} {' '.join(clear_reply(said).split())[:1000]}"


class HttpBinaryCaller(_HttpCaller):
    way_in = "http_binary"
    is_binary = True

    def encode(self, inputs: Sequence[Tensor], parameters: Parameters, outputs: Outputs) -> bytes:
        return self._connections.encode(self.path, *infer_body(inputs, outputs, parameters, "", self.is_binary))

    def responses_in(self, body: _Body) -> list[list[Tensor]]:
        start, tensors = int(body.json_length or len(body.content)), []
        for output in json.loads(body.content[:start]).get("outputs", []):
            name, datatype, shape = output["name"], output["datatype"], output["shape"]
            if (size := (output.get("parameters") or {}).get("binary_data_size")) is None:
                tensors.append(Tensor(name, datatype, _array_of(output.get("data", []), datatype).reshape(shape)))
            else:
                tensors.append(tensor_in(body.content[start : start + size], name, datatype, shape))
                start += size
        return [tensors]


class HttpJsonCaller(HttpBinaryCaller):
    way_in = "http_json"
    is_binary = False


class GenerateCaller(_HttpCaller):
    """This route has no shapes, so each output comes flat. It is all that HTTP has for a decoupled model."""

    way_in = "generate"

    def __init__(self, endpoint: Endpoint, config: Any, version: str) -> None:
        super().__init__(endpoint, config, version)
        self.route = "generate_stream" if self.is_decoupled else "generate"
        self._outputs = outputs_of(config)

    def encode(self, inputs: Sequence[Tensor], parameters: Parameters, outputs: Outputs) -> bytes:
        values = {tensor.name: plain(tensor.array) for tensor in inputs}
        fields = {name: each[0] if len(each) == 1 else each for name, each in values.items()}
        try:
            body = json.dumps({**fields, "parameters": parameters} if parameters else fields)
        except TypeError:
            raise BadInput("An input is not UTF-8, so JSON cannot hold it.") from None
        return self._connections.encode(self.path, body.encode(), {})

    def conclude(self, exchange: TensorExchange) -> None:
        """Triton reports some errors inside a reply whose status is 200."""
        for body in exchange.received:
            if b'"error"' in body.content and not exchange.error:
                with suppress(ValueError):  # which `decode` reports
                    errors = (event["error"] for event in parse_events(body.content) if "error" in event)
                    exchange.error = next((clear_reply(str(error)) for error in errors), None)

    def responses_in(self, body: _Body) -> list[list[Tensor]]:
        return [self._tensors_in(event) for event in parse_events(body.content)]

    def _tensors_in(self, event: Mapping[str, Any]) -> list[Tensor]:
        given = [output for output in self._outputs.values() if output.name in event]
        return [Tensor(each.name, each.datatype, _array_of(event[each.name], each.datatype)) for each in given]


def _array_of(values: Any, datatype: str) -> Any:
    if datatype == "BYTES":
        return np.array([str(value).encode() for value in np.array(values, dtype=object).flat], dtype=object)
    return np.array(values, dtype=triton_to_np_dtype(datatype), ndmin=1)
