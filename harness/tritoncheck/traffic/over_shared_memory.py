"""Sends tensors through a region of system shared memory, with gRPC for the rest of each request."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.tensors import Outputs, Tensor, raw_bytes, raw_size
from tritoncheck.samples.sample import Parameters, Sample
from tritoncheck.traffic.exchange import Prepared
from tritoncheck.traffic.over_grpc import GrpcCaller, set_parameters
from tritoncheck.traffic.tensor_caller import TensorExchange, TensorRequest

_ALIGNMENT = 64


class RegisteredRegion(Protocol):
    def parameters(self, size: int | None = None, offset: int = 0) -> dict[str, Any]: ...

    def read(self) -> bytes: ...

    def write(self, data: bytes, offset: int = 0) -> None: ...


class SharedMemoryCaller(GrpcCaller):
    """It takes one sample at a time, since all use the same region: the outputs' places, and then the inputs."""

    way_in = "shared_memory"

    def __init__(
        self, endpoint: Endpoint, config: Any, version: str, region: RegisteredRegion, room: Mapping[str, int]
    ) -> None:
        """`room` has the bytes for each output that is to come through the region."""
        super().__init__(endpoint, config, version)
        self._region = region
        self._places: dict[str, tuple[int, int]] = {}  # each output's size and offset
        self._outputs_end = 0
        for name, size in room.items():
            self._places[name] = size, self._outputs_end
            self._outputs_end += _aligned(size)
        self._free_from = self._outputs_end

    @staticmethod
    def bytes_needed(samples: Sequence[Sample], room: Mapping[str, int]) -> int:
        inputs = (sum(_aligned(len(raw_bytes(t))) for step in sample.steps for t in step) for sample in samples)
        return sum(map(_aligned, room.values())) + max(inputs)

    def prepare(self, sample: Sample) -> TensorRequest:
        return Prepared(sample, None, self.decode)  # encoding writes to the region, so it waits until the sending

    async def send(self, exchange: TensorExchange, flight: Flight) -> None:
        self._free_from = self._outputs_end
        exchange.request = replace(exchange.request, encoded=super().prepare(exchange.request.sample).encoded)
        await super().send(exchange, flight)

    def encode(self, inputs: Sequence[Tensor], parameters: Parameters, outputs: Outputs) -> bytes:
        request = self.request_for(inputs, parameters, outputs or list(self._places))
        for entry, data in zip(request.inputs, request.raw_input_contents, strict=True):
            self._region.write(data, self._free_from)
            set_parameters(entry, self._region.parameters(len(data), self._free_from))
            self._free_from += _aligned(len(data))
        del request.raw_input_contents[:]
        for entry in (entry for entry in request.outputs if entry.name in self._places):
            set_parameters(entry, self._region.parameters(*self._places[entry.name]))
        encoded: bytes = request.SerializeToString()
        return encoded

    async def send_step(self, connection: Any, step: bytes, exchange: TensorExchange, flight: Flight) -> float:
        self._region.write(bytes(self._outputs_end))  # or an output that is never written would look like the last one
        earlier = len(exchange.received)
        ended = await super().send_step(connection, step, exchange, flight)
        for response in exchange.received[earlier:]:
            self._fetch_outputs(response)
        return ended

    def _fetch_outputs(self, response: Any) -> None:
        """Puts them where a plain response has them."""
        content = self._region.read()
        response.raw_output_contents.extend([b""] * (len(response.outputs) - len(response.raw_output_contents)))
        for number, output in enumerate(response.outputs):
            if output.name in self._places:
                size, offset = self._places[output.name]
                place = content[offset : offset + size]
                response.raw_output_contents[number] = place[
                    : raw_size(place, output.datatype, math.prod(output.shape))
                ]


def _aligned(size: int) -> int:
    return (size // _ALIGNMENT + 1) * _ALIGNMENT
