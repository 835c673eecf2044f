"""Sends tensors over gRPC: a plain call, or a stream of its own for each request to a decoupled model."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import grpc
from tritonclient.grpc import service_pb2

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.grpc_channel import LOST_CONNECTION, SECONDS_TO_END_A_STREAM, open_channel
from tritoncheck.client.tensors import Outputs, Tensor, raw_bytes, requested
from tritoncheck.samples.sample import Parameters
from tritoncheck.support.redaction import clear_reply
from tritoncheck.traffic.tensor_caller import TensorCaller, TensorExchange, tensor_in

_SERVICE = "/inference.GRPCInferenceService"
_BYTES_TO_KEEP_A_RESPONSE = 2048  # counted on top of its size, so that endless tiny responses reach the limit too
_FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}


class _Channel:
    def __init__(self, endpoint: Endpoint) -> None:
        self.channel = open_channel(endpoint)
        self.infer = self.channel.unary_unary(
            f"{_SERVICE}/ModelInfer", response_deserializer=service_pb2.ModelInferResponse.FromString
        )
        self.stream = self.channel.stream_stream(
            f"{_SERVICE}/ModelStreamInfer", response_deserializer=service_pb2.ModelStreamInferResponse.FromString
        )


class GrpcCaller(TensorCaller):
    way_in = "grpc"

    def __init__(self, endpoint: Endpoint, config: Any, version: str) -> None:
        super().__init__(endpoint, config, version)
        self._metadata = tuple((name.lower(), value) for name, value in endpoint.gateway_headers.items()) or None
        self._shared: _Channel | None = None

    def encode(self, inputs: Sequence[Tensor], parameters: Parameters, outputs: Outputs) -> bytes:
        encoded: bytes = self.request_for(inputs, parameters, outputs).SerializeToString()
        return encoded

    def request_for(self, inputs: Sequence[Tensor], parameters: Parameters, outputs: Outputs) -> Any:
        request = service_pb2.ModelInferRequest(model_name=self.model, model_version=self.version)
        for tensor in inputs:
            request.inputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.array.shape)
            request.raw_input_contents.append(raw_bytes(tensor))
        for name, own in requested(outputs):
            set_parameters(request.outputs.add(name=name), own)
        set_parameters(request, parameters)
        if self.is_decoupled:
            request.parameters["triton_enable_empty_final_response"].bool_param = True
        return request

    def decode(self, received: Sequence[Any]) -> list[list[Tensor]]:
        return [_tensors_in(response) for response in received if response.outputs]

    async def connect(self) -> _Channel:
        if self.endpoint.permissions.may_be_replicas:
            return _Channel(self.endpoint)
        self._shared = self._shared or _Channel(self.endpoint)
        return self._shared

    async def release(self, connection: _Channel) -> None:
        if connection is not self._shared:
            await connection.channel.close()

    async def disconnect(self) -> None:
        shared, self._shared = self._shared, None
        if shared:
            await shared.channel.close()

    async def send_step(self, connection: _Channel, step: bytes, exchange: TensorExchange, flight: Flight) -> float:
        exchange.status = exchange.status or "OK"
        try:
            if self.is_decoupled:
                return await self._read(connection.stream(iter([step]), metadata=self._metadata), exchange, flight)
            exchange.received.append(response := await connection.infer(step, metadata=self._metadata))
            if flight.is_left_to_end and response.ByteSize() > self.endpoint.most_reply_bytes:
                flight.fail(self.endpoint.reply_too_large(self.when))
        except grpc.aio.AioRpcError as error:
            self._note_refusal(error.code(), error.details() or "", exchange)
        return time.monotonic()

    def _note_refusal(self, code: Any, details: str, exchange: TensorExchange) -> None:
        self.endpoint.require_passage(code.name, details, self.when)
        if code is grpc.StatusCode.UNAVAILABLE and LOST_CONNECTION.search(details):
            raise ConnectionError(details) from None
        if "Received message larger than max" in details:
            raise self.endpoint.reply_too_large(self.when) from None
        if not exchange.error:
            exchange.status, exchange.error = code.name, clear_reply(details) or code.name

    async def _read(self, call: Any, exchange: TensorExchange, flight: Flight) -> float:
        """Reads a stream to its end, since cancelling it as it ends can crash some releases."""
        size, error = 0, None
        while (message := await call.read()) is not grpc.aio.EOF:
            response, error = message.infer_response, error or message.error_message
            size += message.ByteSize() + _BYTES_TO_KEEP_A_RESPONSE
            if size > self.endpoint.most_reply_bytes:
                flight.fail(self.endpoint.reply_too_large(self.when))
            elif response.outputs and not error:
                exchange.first_response = exchange.first_response or time.monotonic()
                exchange.received.append(response)
            final = response.parameters.get("triton_final_response")
            # A model may go on after an error. A request that Triton has refused gets no flag at all.
            if (final.bool_param if final else error) or (error and not flight.is_left_to_end):
                break
        ended = time.monotonic()
        flight.moved()
        if error:
            exchange.error = exchange.error or clear_reply(error)
        with suppress(asyncio.TimeoutError):
            patience = min(SECONDS_TO_END_A_STREAM, self.endpoint.seconds / 2) if flight.is_left_to_end else 0.2
            await asyncio.wait_for(call.code(), patience)
        return ended


def set_parameters(message: Any, parameters: Parameters) -> None:
    for name, value in parameters.items():
        setattr(message.parameters[name], _FIELDS[type(value)], value)


def _tensors_in(response: Any) -> list[Tensor]:
    outputs = zip(response.outputs, response.raw_output_contents, strict=False)
    return [tensor_in(raw, output.name, output.datatype, output.shape) for output, raw in outputs]
