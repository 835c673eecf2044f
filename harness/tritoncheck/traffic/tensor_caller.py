"""What all the ways in for tensors share: a sample is one request, or a sequence of them on one connection."""

import secrets
import struct
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

from tritonclient.grpc.model_config_pb2 import TYPE_STRING

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.gateway_failures import GatewayFailure
from tritoncheck.client.retries import OF_A_STEP, OF_AN_INFERENCE
from tritoncheck.client.tensors import Outputs, Tensor, from_raw_bytes
from tritoncheck.samples.sample import Parameters, Sample
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.failures import WrongAnswer
from tritoncheck.traffic.caller import Caller, keep_the_pace, wait_to_retry
from tritoncheck.traffic.exchange import Exchange, Prepared

TensorRequest = Prepared[Sample, list[Tensor]]
TensorExchange = Exchange[Sample, list[Tensor]]


class TensorCaller(Caller[Sample, list[Tensor]]):
    """Calls one version of a model. A new way in is a subclass, and an entry in `ways_in.py`."""

    way_in: ClassVar[str]

    def __init__(self, endpoint: Endpoint, config: Any, version: str) -> None:
        super().__init__(endpoint, config.name)
        self.config, self.version = config, endpoint.version_to_name(config.name, version)
        self.is_decoupled: bool = config.model_transaction_policy.decoupled
        # Clients use an id again once its sequence has ended, and a model must then start afresh.
        self._free_ids: deque[int] = deque()

    @abstractmethod
    def encode(self, inputs: Sequence[Tensor], parameters: Parameters, outputs: Outputs) -> bytes: ...

    @abstractmethod
    def decode(self, received: Sequence[Any]) -> list[list[Tensor]]:
        """Returns the outputs of each response that has any."""

    @abstractmethod
    async def connect(self) -> Any: ...

    @abstractmethod
    async def release(self, connection: Any) -> None: ...

    async def renewed(self, connection: Any) -> Any:
        """Returns the connection, or a new one if it cannot carry a further request."""
        return connection

    @abstractmethod
    async def send_step(self, connection: Any, step: bytes, exchange: TensorExchange, flight: Flight) -> float:
        """Adds what comes back to the exchange, and returns when that was whole."""

    def prepare(self, sample: Sample) -> TensorRequest:
        if self.config.HasField("sequence_batching"):
            return Prepared(sample, None, self.decode)
        return Prepared(sample, self.encode(sample.steps[0], sample.parameters_of(0), sample.outputs), self.decode)

    async def send(self, exchange: TensorExchange, flight: Flight) -> None:
        if (encoded := exchange.request.encoded) is not None:
            await _Steps(self, [encoded], flight).send(exchange)
            return
        identity = self._take_an_id()
        steps = _Steps(self, self._sequence(exchange.request.sample, identity), flight)
        try:
            await steps.send(exchange)
        except Exception as failure:
            flight.fail(failure)
            if steps.has_begun and steps.unsent:
                with suppress(Exception):  # or the sequence would keep a running server's slot
                    await steps.send(Exchange(exchange.request))
            raise
        if self.endpoint.permissions.may_be_replicas and "must specify the START flag" in (exchange.error or ""):
            why = "the steps of a sequence reached different replicas. Give the address of one replica."
            if exchange.lost:
                why = "the server had dropped a sequence by the time that its gateway let the next step through."
            raise CouldNotAsk(f"{self.model}: {why}")
        self._free_ids.append(identity)

    def _take_an_id(self) -> int:
        return self._free_ids.popleft() if self._free_ids else secrets.choice(self.endpoint.permissions.sequence_ids)

    def _sequence(self, sample: Sample, identity: int) -> list[bytes]:
        controls = (control for tensor in self.config.sequence_batching.control_input for control in tensor.control)
        sequence_id = str(identity) if any(control.data_type == TYPE_STRING for control in controls) else identity
        steps = []
        for place, inputs in enumerate(sample.steps):
            marks: Parameters = {
                "sequence_id": sequence_id,
                "sequence_start": place == 0,
                "sequence_end": place == len(sample.steps) - 1,
            }
            steps.append(self.encode(inputs, {**sample.parameters_of(place), **marks}, sample.outputs))
        return steps


class _Steps:
    """Those of one sample, which share a connection. A step that may have reached the model counts as sent."""

    def __init__(self, caller: TensorCaller, steps: Sequence[bytes], flight: Flight) -> None:
        self._caller, self._flight = caller, flight
        self._count = len(steps)
        self.unsent = deque(steps)
        self._connection: Any = None

    @property
    def has_begun(self) -> bool:
        return len(self.unsent) < self._count

    async def send(self, exchange: TensorExchange) -> None:
        self._connection = await self._caller.connect()
        try:
            exchange.sent = ended = time.monotonic()
            while self.unsent:
                # Only the last step frees the sequence's slot, so it goes out even if nobody waits, or after an error.
                while self._flight.is_given_up and self.has_begun and len(self.unsent) > 1:
                    self.unsent.popleft()
                ended = await self._send_next(exchange)
                self._flight.moved()
            exchange.ended = ended
        finally:
            await self._caller.release(self._connection)

    async def _send_next(self, exchange: TensorExchange) -> float:
        caller, flight = self._caller, self._flight
        repeats = OF_A_STEP if exchange.request.encoded is None else OF_AN_INFERENCE
        retries = caller.endpoint.retries(repeats)
        before = exchange.first_response, len(exchange.received)
        ends_a_sequence = self.has_begun and len(self.unsent) == 1
        while True:
            await keep_the_pace(retries, exchange, flight)
            self._connection = await caller.renewed(self._connection)
            step, began = self.unsent.popleft(), time.monotonic()
            try:
                return await caller.send_step(self._connection, step, exchange, flight)
            except GatewayFailure as failure:
                if repeats or not failure.may_have_arrived:
                    self.unsent.appendleft(step)
                await wait_to_retry(retries, failure, flight, lambda: flight.is_given_up and not ends_a_sequence)
            if not self.has_begun:  # so that a load balancer may choose another way
                await caller.release(self._connection)
                self._connection = await caller.connect()
            exchange.first_response, exchange.received = before[0], exchange.received[: before[1]]
            exchange.lose(since=began)


def arrays_of(exchange: TensorExchange) -> dict[str, list[Any]]:
    """Returns each output's array from every response that has it."""
    found: dict[str, list[Any]] = {}
    for response in exchange.responses():
        for tensor in response:
            found.setdefault(tensor.name, []).append(tensor.array)
    return found


def tensor_in(raw: bytes, name: str, datatype: str, shape: Sequence[int]) -> Tensor:
    try:
        return Tensor(name, datatype, from_raw_bytes(raw, datatype).reshape(shape))
    except (ValueError, struct.error):
        raise WrongAnswer(f"{name} is {datatype}{list(shape)}, but has {len(raw)} bytes.") from None
