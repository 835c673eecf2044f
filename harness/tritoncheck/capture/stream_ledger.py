"""Works out which requests on one gRPC stream the server has taken. Only an optional id ties a response to one."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

from tritonclient.grpc import service_pb2

from tritoncheck.capture.heard import MOST_SAMPLE_BYTES, from_grpc
from tritoncheck.capture.keeper import REFUSED, Keeper

_MOST_UNSETTLED = 1000
_IN_DOUBT = "that may have caused an error on their stream, which named no request by its id"


@dataclass(eq=False)
class StreamedRequest:
    message: Any
    size: int
    has_a_response: bool = False
    is_finished: bool = False


class StreamLedger:
    """It hands requests on in the order that they were sent, since that is the order of a sequence's steps."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._lock = threading.Lock()
        self._unsettled: list[StreamedRequest] = []
        self._bytes = 0

    def sent(self, wire: bytes) -> None:
        message = service_pb2.ModelInferRequest.FromString(wire)
        with self._lock:
            self._unsettled.append(StreamedRequest(message, len(wire)))
            self._bytes += len(wire)
            # A decoupled model tells of a request's end only if the client asks for that.
            while len(self._unsettled) > _MOST_UNSETTLED or (self._bytes > MOST_SAMPLE_BYTES and self._unsettled[1:]):
                self._settle(self._unsettled[0])

    def came(self, wire: bytes) -> None:
        message = service_pb2.ModelStreamInferResponse.FromString(wire)
        response = message.infer_response
        with self._lock:
            if message.error_message:
                self._blame(response)
            elif request := next((each for each in self._unsettled if _may_answer(response, each)), None):
                final = response.parameters.get("triton_final_response")
                request.has_a_response, request.is_finished = True, final is None or final.bool_param
            while self._unsettled and self._unsettled[0].is_finished:
                self._settle(self._unsettled[0])

    def end(self, *, is_clean: bool) -> None:
        with self._lock:
            for request in list(self._unsettled):
                self._settle(request, None if is_clean or request.has_a_response else REFUSED)

    def _blame(self, response: Any) -> None:
        suspects = [each for each in self._unsettled if _may_answer(response, each)]
        if not suspects and not response.id:  # Triton leaves the id out of some errors
            suspects = [each for each in self._unsettled if not each.is_finished]
        for request in suspects:
            self._settle(request, _IN_DOUBT if suspects[1:] else REFUSED)

    def _settle(self, request: StreamedRequest, why_not: str | None = None) -> None:
        self._unsettled.remove(request)
        self._bytes -= request.size
        if why_not:
            self._keeper.pass_over(request.message.model_name, why_not)
        else:
            self._keeper.take(request.message.model_name, partial(from_grpc, request.message))


def _may_answer(response: Any, request: StreamedRequest) -> bool:
    is_its_model = response.model_name in ("", request.message.model_name)
    return not request.is_finished and is_its_model and response.id == request.message.id
