"""Relays each gRPC call of the client to the server as bytes, and hands the keeper what the server has answered.

It uses threads, since gRPC's asyncio client replaces a server's error with its own if a write fails first.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from tritonclient.grpc import service_pb2

from tritoncheck.capture.heard import from_grpc
from tritoncheck.capture.keeper import REFUSED, Keeper
from tritoncheck.capture.stream_ledger import StreamLedger
from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.grpc_channel import open_channel
from tritoncheck.deployment.ports import LOOPBACK

_INFER = "/inference.GRPCInferenceService/ModelInfer"
_STREAM = "/inference.GRPCInferenceService/ModelStreamInfer"
_MOST_CALLS_AT_ONCE = 4096  # threads are made only as they are needed
_NO_DEADLINE_SECONDS = 10**9  # gRPC gives an absent deadline as a very distant one
_SECONDS_TO_SAY_GOODBYE = 0.1  # without which a client logs an error
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or it would share the port with a Triton that has it
    ("grpc.max_receive_message_length", -1),
    ("grpc.http2.max_ping_strikes", 0),  # the client's keep-alive suits its own server
]


class GrpcProxy:
    """To a running server, neither a cancellation nor a deadline is passed on, and each reply is read to its end."""

    def __init__(self, port: int, endpoint: Endpoint, keeper: Keeper) -> None:
        self._keeper = keeper
        self._is_left_to_end = endpoint.gateway is not None
        self._callers: set[int] = set()  # the threads that have a call open
        self._channel = open_channel(endpoint, grpc)
        self._infer = self._channel.unary_unary(_INFER)
        self._infer_handler = grpc.unary_unary_rpc_method_handler(self._relay_inference)
        self._server = grpc.server(ThreadPoolExecutor(_MOST_CALLS_AT_ONCE), [self], options=_OPTIONS)
        self._server.add_insecure_port(f"{LOOPBACK}:{port}")
        self._server.start()

    @property
    def is_busy(self) -> bool:
        return bool(self._callers)

    def turn_clients_away(self) -> None:
        self._server.stop(_SECONDS_TO_SAY_GOODBYE).wait()

    def hang_up(self) -> None:
        self._channel.close()

    def service(self, details: Any) -> Any:
        """gRPC calls this for each call. On the wire, any kind of call is a stream in each direction."""
        if details.method == _INFER:
            return self._infer_handler
        return grpc.stream_stream_rpc_method_handler(partial(self._relay_stream, details.method))

    def _relay_inference(self, request: bytes, context: Any) -> bytes:
        with self._calling():
            call = self._begin(self._infer.future, request, context)
            was_served = call.code() is grpc.StatusCode.OK
            keep = partial(self._keep, request, was_served)
            if not context.add_callback(keep):  # which runs once the client has its answer
                keep()
            _pass_on_headers(call, context)
            _pass_on_status(call, context)
            return call.result() if was_served else b""

    def _keep(self, request: bytes, was_served: bool) -> None:
        with suppress(DecodeError):
            message = service_pb2.ModelInferRequest.FromString(request)
            if was_served:
                self._keeper.take(message.model_name, partial(from_grpc, message))
            else:
                self._keeper.pass_over(message.model_name, REFUSED)

    def _relay_stream(self, method: str, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        ledger = StreamLedger(self._keeper) if method == _STREAM else None
        with self._calling():
            call = self._begin(self._channel.stream_stream(method), _requests(requests, ledger), context)
            responses = _responses(call, ledger)
            try:
                _pass_on_headers(call, context)
                for response in responses:  # noqa: UP028 (`yield from` would close it when the client leaves)
                    yield response
                _pass_on_status(call, context)
            finally:
                for _ in responses:
                    pass

    def _begin(self, send: Any, requests: Any, context: Any) -> Any:
        seconds = context.time_remaining()
        has_a_deadline = not self._is_left_to_end and seconds is not None and seconds < _NO_DEADLINE_SECONDS
        call = send(requests, timeout=seconds if has_a_deadline else None, metadata=context.invocation_metadata())
        if not self._is_left_to_end and not context.add_callback(call.cancel):
            call.cancel()
        return call

    @contextmanager
    def _calling(self) -> Iterator[None]:
        self._callers.add(caller := threading.get_ident())
        try:
            yield
        finally:
            self._callers.discard(caller)


def _requests(requests: Iterator[bytes], ledger: StreamLedger | None) -> Iterator[bytes]:
    """Ends in the ordinary way when the client cancels, since an exception here would cancel the server's call."""
    with suppress(grpc.RpcError):
        for request in requests:
            if ledger:
                with suppress(DecodeError):
                    ledger.sent(request)
            yield request


def _responses(call: Any, ledger: StreamLedger | None) -> Iterator[bytes]:
    with suppress(grpc.RpcError):
        for response in call:
            yield response
            if ledger:
                ledger.came(response)
    if ledger:
        ledger.end(is_clean=call.code() is grpc.StatusCode.OK)


def _pass_on_headers(call: Any, context: Any) -> None:
    if headers := call.initial_metadata():
        with suppress(grpc.RpcError):  # the client has left
            context.send_initial_metadata(headers)


def _pass_on_status(call: Any, context: Any) -> None:
    context.set_trailing_metadata(call.trailing_metadata() or ())
    if call.code() is not grpc.StatusCode.OK:
        context.abort(call.code(), call.details() or "")
