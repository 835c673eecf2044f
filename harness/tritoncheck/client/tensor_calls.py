"""Sends the same tensors to one model many times. A request is encoded once, so sending it costs little."""

import secrets
import struct
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from tritonclient.grpc import service_pb2
from tritonclient.grpc.model_config_pb2 import TYPE_STRING

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import Flight
from tritoncheck.client.tensors import Tensor, from_raw_bytes, raw_bytes
from tritoncheck.client.transports import GrpcTransport, HttpTransport
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.failures import WrongAnswer

T = TypeVar("T", GrpcTransport, HttpTransport)
Request = Sequence[bytes]  # encoded: one step, or each step of a sequence


@dataclass(frozen=True)
class Answered:
    responses: list[Any]  # gRPC's messages, without those that have no output
    seconds: float
    error: str | None = None

    def tensors(self) -> list[list[Tensor]]:
        """Returns the outputs of each response."""
        return [
            [_decoded(output, raw) for output, raw in zip(each.outputs, each.raw_output_contents, strict=False)]
            for each in self.responses
        ]

    def arrays(self) -> dict[str, list[Any]]:
        """Returns each output's array from every response that has it."""
        found: dict[str, list[Any]] = {}
        for tensor in (tensor for response in self.tensors() for tensor in response):
            found.setdefault(tensor.name, []).append(tensor.array)
        return found

    def is_identical_to(self, other: "Answered") -> bool:
        return len(self.responses) == len(other.responses) and all(
            mine.outputs == theirs.outputs and mine.raw_output_contents == theirs.raw_output_contents
            for mine, theirs in zip(self.responses, other.responses, strict=True)
        )


class TensorCalls:
    """One connection to one version of a model. Any number of threads may use it."""

    def __init__(self, endpoint: Endpoint, config: Any, version: str) -> None:
        self._endpoint = endpoint
        self._config = config
        self._version = version
        # Clients use an id again once its sequence has ended, and a model must then start afresh.
        self._free_ids: deque[int] = deque()
        self._when = f"on a request to {config.name}"
        self._shared = None if endpoint.gateway else self._open(GrpcTransport)

    def close(self) -> None:
        if self._shared:
            self._shared.close()

    def encode(self, inputs: Sequence[Tensor]) -> bytes:
        request = service_pb2.ModelInferRequest(model_name=self._config.name, model_version=self._version)
        for tensor in inputs:
            request.inputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.array.shape)
            request.raw_input_contents.append(raw_bytes(tensor))
        if self._config.model_transaction_policy.decoupled:
            request.parameters["triton_enable_empty_final_response"].bool_param = True
        encoded: bytes = request.SerializeToString()
        return encoded

    def ask(self, request: Request, seconds: float | None = None) -> Answered:
        """Sends each step, and waits for its responses."""
        seconds, identity = seconds or self._endpoint.seconds, self._take_an_id()
        steps, flight = self._in_sequence(request, identity), self._endpoint.flight(self._config.name)
        with self._endpoint.expecting_an_answer(self._when, seconds):
            answered = flight.run(lambda: self._exchange(steps, seconds, flight), seconds)
        if self._endpoint.gateway and "must specify the START flag" in (answered.error or ""):
            why = "the steps of a sequence reached different replicas. Give the address of one replica."
            raise CouldNotAsk(f"{self._config.name}: {why}")
        self._free_ids.append(identity)
        return answered

    def begin(self, step: bytes) -> Any:
        """Sends one step, as a whole sequence if the model has them, and returns the call without waiting."""
        [encoded] = self._in_sequence([step], self._take_an_id())
        assert self._shared  # a running server gets no request that might be given up
        return self._shared.begin(encoded, self._endpoint.seconds)

    def _exchange(self, steps: Request, seconds: float, flight: Flight) -> Answered:
        responses: list[Any] = []
        error, started = None, time.perf_counter()
        with self._ending_it_anyway(steps, seconds, flight), self._transport() as transport:
            flight.hang_up = transport.hang_up
            for place, step in enumerate(steps, 1):
                # Only the last step frees the sequence's slot, so it goes out even if nobody waits, or after an error.
                if flight.was_hung_up or (flight.is_given_up and 1 < place < len(steps)):
                    continue
                flight.moved()
                more, problem = transport.send(step, seconds, flight)
                responses, error = responses + more, error or problem
        return Answered([each for each in responses if each.outputs], time.perf_counter() - started, error)

    @contextmanager
    def _ending_it_anyway(self, steps: Request, seconds: float, flight: Flight) -> Iterator[None]:
        """Sends the last step even if the connection has failed, or the sequence would keep a running server's slot."""
        try:
            yield
        except Exception as failure:
            flight.fail(failure)
            if steps[1:] and not flight.was_hung_up:
                with suppress(Exception), self._transport() as transport:
                    flight.hang_up = transport.hang_up
                    transport.send(steps[-1], seconds, flight)
            raise

    def _transport(self) -> AbstractContextManager[GrpcTransport | HttpTransport]:
        """Gives a running server a new connection for each request, which a load balancer may give to any replica."""
        if self._shared:
            return nullcontext(self._shared)
        return closing(self._open(GrpcTransport) if self._endpoint.has_grpc else self._open(HttpTransport))

    def _open(self, kind: type[T]) -> T:
        return kind(self._endpoint, decoupled=self._config.model_transaction_policy.decoupled, when=self._when)

    def _take_an_id(self) -> int:
        with suppress(IndexError):
            return self._free_ids.popleft()
        # On a running server it lies far above any counter or timestamp that a real client would use.
        return (3 << 61) + secrets.randbits(61) if self._endpoint.gateway else secrets.randbits(31) + 1

    def _in_sequence(self, request: Request, identity: int) -> Request:
        if not self._config.HasField("sequence_batching"):
            return request
        steps = []
        for place, step in enumerate(request):
            marks = service_pb2.ModelInferRequest()
            if _has_text_ids(self._config):
                marks.parameters["sequence_id"].string_param = str(identity)
            else:
                marks.parameters["sequence_id"].int64_param = identity
            marks.parameters["sequence_start"].bool_param = place == 0
            marks.parameters["sequence_end"].bool_param = place == len(request) - 1
            steps.append(step + marks.SerializeToString())  # protobuf merges messages that are joined
        return steps


def for_version(request: Request, version: str) -> Request:
    return [step + service_pb2.ModelInferRequest(model_version=version).SerializeToString() for step in request]


def _has_text_ids(config: Any) -> bool:
    controls = (control for tensor in config.sequence_batching.control_input for control in tensor.control)
    return any(control.data_type == TYPE_STRING for control in controls)


def _decoded(output: Any, raw: bytes) -> Tensor:
    try:
        return Tensor(output.name, output.datatype, from_raw_bytes(raw, output.datatype).reshape(output.shape))
    except (ValueError, struct.error):
        raise WrongAnswer(f"{output.name} is {output.datatype}{output.shape}, but has {len(raw)} bytes.") from None
