"""Sends requests over gRPC, through tritonclient."""

import queue
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import cached_property
from itertools import chain, repeat
from typing import Any

from tritonclient import grpc as triton

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import LastingFlight
from tritoncheck.client.grpc_channel import LOST_CONNECTION, SECONDS_TO_END_A_STREAM, connect
from tritoncheck.client.replies import Reply
from tritoncheck.client.signatures import Signatures
from tritoncheck.client.tensors import Outputs, Tensor, from_raw_bytes, plain, requested
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.errors import BadInput
from tritoncheck.support.failures import NoAnswer, Runaway
from tritoncheck.support.predicates import predicate
from tritoncheck.support.redaction import clear_reply
from tritoncheck.support.waiting import poll

_PLACE = ("shared_memory_region", "shared_memory_byte_size", "shared_memory_offset")
_CLOSING_SECONDS = 1
_BYTES_TO_KEEP_A_REPLY = 2048  # counted on top of its size, so that endless tiny replies reach the limit too


class Grpc:
    """Sends gRPC requests. `options` are those of tritonclient's `infer`, such as `sequence_id` and `headers`."""

    def __init__(self, endpoint: Endpoint, signatures: Signatures) -> None:
        self._endpoint = endpoint
        self._signatures = signatures
        self._resources = endpoint.open_clients
        self._seconds = endpoint.seconds

    def client(self) -> Any:
        """Returns tritonclient's own client, on a new connection."""
        client = connect(self._endpoint)
        self._resources.callback(client.stop_stream, cancel_requests=True)
        self._resources.callback(client.close)
        return client

    def infer(self, model: str, inputs: Mapping[str, Any], *, seconds: float | None = None, **options: Any) -> Reply:
        """Makes one unary call on a connection of its own, and returns the reply."""
        with connect(self._endpoint) as client:
            return self._call(client, model, inputs, options).reply(seconds)

    def send(self, model: str, inputs: Mapping[str, Any], **options: Any) -> "Call":
        """Starts a unary call without waiting for its reply. All such calls share one connection."""
        return self._call(self._shared_client, model, inputs, options)

    def stream(self, *, headers: Mapping[str, str] | None = None, seconds: float | None = None) -> "Stream":
        kind = _LastingStream if self._endpoint.in_flight else Stream
        stream = kind(self._endpoint, self._signatures, headers, seconds or self._seconds)
        self._resources.callback(stream.cancel)
        return stream

    def replies(
        self, model: str, inputs: Mapping[str, Any], *, seconds: float | None = None, **options: Any
    ) -> list[Reply]:
        """Sends one request on a stream of its own and returns its replies, whether or not the model is decoupled."""
        stream = self.stream(seconds=seconds)
        stream.send(model, inputs, **options)
        replies = stream.until_final()
        stream.leave()
        return replies

    @cached_property
    def _shared_client(self) -> Any:
        return self.client()

    def _call(self, client: Any, model: str, inputs: Mapping[str, Any], options: dict[str, Any]) -> "Call":
        return Call(self._endpoint, client, _request(self._signatures, model, inputs, **options), self._seconds)


class Call:
    def __init__(self, endpoint: Endpoint, client: Any, request: dict[str, Any], seconds: float) -> None:
        self._endpoint = endpoint
        self._when = f"on a gRPC call to {request['model_name']}"
        self._seconds = seconds
        self._arrived: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._reply: Reply | None = None
        self._context = client.async_infer(**request, callback=self._receive)

    def cancel(self) -> None:
        self._context.cancel()

    @predicate
    def answered(self, within: float = 0) -> bool:
        return poll(lambda: self._reply is not None or not self._arrived.empty(), within)

    def reply(self, seconds: float | None = None) -> Reply:
        if self._reply is None:
            reply = _await(self._arrived, self._endpoint, self._when, seconds or self._seconds)
            self._reply = _from_the_server(reply, self._endpoint, self._when)
        return self._reply

    def _receive(self, result: Any, error: Any) -> None:
        self._arrived.put(_reply(result, error))


class Stream:
    """Carries any number of requests, to any models. `received` has every reply so far, with its arrival time."""

    def __init__(
        self, endpoint: Endpoint, signatures: Signatures, headers: Mapping[str, str] | None, seconds: float
    ) -> None:
        self.received: list[tuple[float, Reply]] = []
        self._endpoint = endpoint
        self._signatures = signatures
        self._seconds = seconds
        self._unread: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._bytes = 0
        self._overflow: Runaway | None = None
        self._client = connect(endpoint)
        self._headers = dict(headers or {})
        self._open()

    def _open(self) -> None:
        self._client.start_stream(self._receive, headers=self._headers)

    def send(self, model: str, inputs: Mapping[str, Any], **options: Any) -> None:
        request = _request(self._signatures, model, inputs, **{"enable_empty_final_response": True, **options})
        self._write(model, request)

    def _write(self, model: str, request: dict[str, Any]) -> None:
        try:
            self._client.async_stream_infer(**request)
        except triton.InferenceServerException as error:
            self._endpoint.explain_loss(f"on a request to {model}", True)
            raise NoAnswer(
                f"the gRPC stream ended before a request to {model}: {clear_reply(error.message())}"
            ) from None

    def take(self, count: int, seconds: float | None = None) -> list[Reply]:
        """Returns the next replies that have outputs or an error. `seconds` is the longest silence before each."""
        replies: list[Reply] = []
        seconds = seconds or self._seconds
        moved = time.monotonic()
        while len(replies) < count:
            when = f"on a gRPC stream, after {len(replies)} of {count} replies"
            if _has_outputs_or_error(reply := self._next(when, seconds)):
                replies.append(reply)
                moved = time.monotonic()
            elif time.monotonic() - moved > seconds:
                raise self._given_up(self._endpoint.unending(when, seconds))
        return replies

    def until_final(self, seconds: float | None = None, *, in_all: float | None = None) -> list[Reply]:
        """Returns the replies up to the end of one request, or to an error. `in_all` limits their total time."""
        replies: list[Reply] = []
        seconds, started = seconds or self._seconds, time.monotonic()
        while True:
            when = f"on a gRPC stream, after {len(replies)} replies"
            reply = self._next(when, seconds)
            if _has_outputs_or_error(reply):
                replies.append(reply)
            if is_final(reply):
                return replies
            if time.monotonic() - started > (in_all or seconds):
                raise self._given_up(self._endpoint.unending(when, in_all or seconds))

    def wait_for_more(self) -> None:
        """Waits until `received` grows or ends with a final reply, without consuming any reply."""
        had = len(self.received)
        self._wait(lambda: len(self.received) > had or (had > 0 and is_final(self.received[-1][1])), "on a gRPC stream")

    def cancel(self) -> None:
        self._client.stop_stream(cancel_requests=True)
        self._client.close()

    def close(self) -> None:
        """Says that no more requests will come, and waits for the server to end the stream."""
        self._wait(on_a_thread(self._client.close).done, "on closing a gRPC stream")

    def leave(self) -> None:
        """Closes a stream whose end is not under test. Triton 2.45 and 2.46 now and then never end theirs.

        Cancelling it as it ends could make Triton hold on to the model, and then hang at shutdown.
        """
        poll(on_a_thread(self._client.close).done, _CLOSING_SECONDS)

    def _wait(self, condition: Callable[[], bool], when: str) -> None:
        with self._endpoint.expecting_an_answer(when, self._seconds):
            if not poll(condition, self._seconds):
                raise TimeoutError

    def _next(self, when: str, seconds: float) -> Reply:
        reply = _await(self._unread, self._endpoint, when, seconds)
        if self._overflow:
            raise self._given_up(self._overflow)
        return _from_the_server(reply, self._endpoint, when)

    def _given_up(self, failure: Runaway) -> Runaway:
        on_a_thread(self.cancel)
        return failure

    def _receive(self, result: Any, error: Any) -> None:
        if self._overflow:
            return
        reply = _reply(result, error)
        self._bytes += _BYTES_TO_KEEP_A_REPLY + (reply.raw.ByteSize() if reply.raw else 0)
        if self._bytes > self._endpoint.most_reply_bytes:
            self._overflow = self._given_up(self._endpoint.reply_too_large("on a gRPC stream"))
            self._endpoint.overflows.append(self._overflow)
            reply = Reply("RESOURCE_EXHAUSTED", error=str(self._overflow))
        self.received.append((time.monotonic(), reply))
        self._unread.put(reply)


class _LastingStream(Stream):
    """Carries one request to a running server, and stays open until the server has ended that request."""

    def _open(self) -> None:
        """Opens nothing yet. A stream belongs to its flight's thread, which a signal cannot stop halfway."""
        self._flight: LastingFlight | None = None
        self._final_flag: Future[None] = Future()

    def cancel(self) -> None:
        if self._flight:
            self._flight.give_up()

    def leave(self) -> None:
        self.cancel()

    def _write(self, model: str, request: dict[str, Any]) -> None:
        assert self._endpoint.in_flight and not self._flight
        open_it, write, hang_up = super()._open, super()._write, super().cancel

        def exchange() -> None:
            open_it()
            with suppress(NoAnswer):  # the reader gets the error that has ended the stream
                write(model, request)
            # An error need not be a request's last reply, so only the flag or the stream's end will do.
            ended = on_a_thread(self._client.close)
            wait([ended, self._final_flag], return_when=FIRST_COMPLETED)
            wait([ended], SECONDS_TO_END_A_STREAM)
            hang_up()

        self._flight = LastingFlight(self._endpoint.in_flight, model)
        self._flight.hang_up = hang_up
        self._flight.start(exchange)

    def _next(self, when: str, seconds: float) -> Reply:
        try:
            return super()._next(when, seconds)
        except BaseException:
            self.cancel()
            raise

    def _receive(self, result: Any, error: Any) -> None:
        super()._receive(result, error)
        if not error and is_final(_reply(result, None)) and not self._final_flag.done():
            self._final_flag.set_result(None)


def is_final(reply: Reply) -> bool:
    return not reply.ok or bool(reply.parameters.get("triton_final_response"))


def _has_outputs_or_error(reply: Reply) -> bool:
    return bool(reply.shapes) or not reply.ok


def is_model_ready(endpoint: Endpoint, model: str, version: str) -> bool:
    with connect(endpoint) as client, suppress(triton.InferenceServerException):
        return bool(client.is_model_ready(model, version, client_timeout=endpoint.seconds))
    return False


def _request(
    signatures: Signatures,
    model: str,
    inputs: Mapping[str, Any],
    *,
    outputs: Outputs = (),
    version: int | str = "",
    **options: Any,
) -> dict[str, Any]:
    tensors = [_input(tensor) for tensor in signatures.inputs(model, inputs, str(version))]
    wanted = [_output(name, parameters) for name, parameters in requested(outputs)] or None
    if "compress" in options:
        options["compression_algorithm"] = options.pop("compress")
    return {"model_name": model, "model_version": str(version), "inputs": tensors, "outputs": wanted, **options}


def _input(tensor: Tensor) -> Any:
    sent = triton.InferInput(tensor.name, list(tensor.array.shape), tensor.datatype)
    if tensor.place:
        return sent.set_shared_memory(*(tensor.place[name] for name in _PLACE))
    return sent.set_data_from_numpy(tensor.array)


def _output(name: str, parameters: Mapping[str, Any]) -> Any:
    if unknown := parameters.keys() - {"classification", *_PLACE}:
        raise BadInput(f"Over gRPC an output cannot take {min(unknown)}. Use grpc.client().")
    wanted = triton.InferRequestedOutput(name, parameters.get("classification", 0))
    if _PLACE[0] in parameters:
        wanted.set_shared_memory(*(parameters[name] for name in _PLACE))
    return wanted


def _outputs(message: Any) -> dict[str, Any]:
    """Returns the values of each output, or None for one that went to shared memory."""
    contents = chain(message.raw_output_contents, repeat(b""))
    return {
        tensor.name: None if not raw and all(tensor.shape) else plain(from_raw_bytes(raw, tensor.datatype))
        for tensor, raw in zip(message.outputs, contents, strict=False)
    }


def _reply(result: Any, error: Any) -> Reply:
    if error:  # one that arrives inside a stream has no code
        return Reply((error.status() or "ERROR").removeprefix("StatusCode."), error=clear_reply(error.message()))
    message = result.get_response()
    return Reply(
        "OK",
        lambda: _outputs(message),
        shapes={tensor.name: list(tensor.shape) for tensor in message.outputs},
        parameters={name: getattr(p, p.WhichOneof("parameter_choice")) for name, p in message.parameters.items()},
        id=message.id,
        version=message.model_version,
        raw=message,
    )


def _await(arrived: "queue.SimpleQueue[Reply]", endpoint: Endpoint, when: str, seconds: float) -> Reply:
    with endpoint.expecting_an_answer(when, seconds):
        try:
            return arrived.get(timeout=seconds)
        except queue.Empty:
            raise TimeoutError from None


def _from_the_server(reply: Reply, endpoint: Endpoint, when: str) -> Reply:
    """Returns the reply, unless a gateway or gRPC itself has made it."""
    endpoint.require_passage(reply.status, reply.error or "", when)
    if reply.status == "RESOURCE_EXHAUSTED" and "Received message larger than max" in (reply.error or ""):
        raise endpoint.reply_too_large(when)
    # Triton's own refusals have this code too, so only a lost connection is worth the wait.
    if reply.status == "UNAVAILABLE" and LOST_CONNECTION.search(reply.error or ""):
        endpoint.explain_loss(when, True)
    return reply
