"""Times requests to one model, with as little of the client's own work in each time as can be."""

import time
from contextlib import closing
from typing import Protocol

from tritoncheck.client.small_calls import SMALL_BYTES, SmallCalls, answered_in
from tritoncheck.judges.texts import COUNTS
from tritoncheck.probing.alone import Alone
from tritoncheck.probing.probe import Probe
from tritoncheck.support.failures import Refused
from tritoncheck.support.privacy import private
from tritoncheck.text.openai_client import FrontendClient

_FRONTEND_TOKENS = 8  # few, so that the frontend's own time shows beside the engine's


class Timer(Protocol):
    name: str
    samples: int  # after this many, the requests repeat
    usual_seconds: float

    def time(self, sent: int) -> float:
        """Sends the next sample in turn, raises if its reply is wrong, and returns how long it took."""


class FrontendStopwatch:
    """Times a count through the OpenAI frontend, as the mean of all the ways in which a client can ask."""

    def __init__(self, client: FrontendClient, name: str) -> None:
        self.name, self.samples = f"{name} through the OpenAI frontend", len(COUNTS)
        self._client = client
        self.usual_seconds = min(map(self.time, range(self.samples)))  # which also warms it up

    def time(self, sent: int) -> float:
        ways, started = self._client.model.ways, time.perf_counter()
        for way in ways:
            reply = self._client.complete(
                COUNTS[sent % self.samples].prompt, _FRONTEND_TOKENS, stream=way.streamed, via=way.api
            )
            if reply.error:
                raise Refused(f"{self.name}: wanted an answer {way}, but got the error: {private(reply.error)}")
        return (time.perf_counter() - started) / len(ways)


class Stopwatch:
    def __init__(self, probe: Probe) -> None:
        self.alone = alone = Alone(probe)
        self.name, self.samples, self.usual_seconds = str(probe), len(alone.requests), alone.seconds
        self._calls: SmallCalls | None = None
        self._right: dict[int, bytes] = {}  # by sample, the last response that was found right
        if _suits_small_calls(probe, alone):
            calls = SmallCalls(probe.deployment.endpoint, probe.name, probe.version, probe.seconds)
            self._calls = probe.open_clients.enter_context(closing(calls))
            self._requests = [calls.encode(sample.steps[0]) for sample in alone.samples]

    def time(self, sent: int) -> float:
        if not self._calls:
            return self.alone.ask_again(sent)
        number = sent % len(self._requests)
        right, started = self._right.get(number), time.perf_counter()
        response = self._calls.exchange(self._requests[number], right)
        seconds = time.perf_counter() - started
        if response != right:
            self.alone.require_as_before(sent, answered_in(response, seconds))
            self._right[number] = response
        return seconds


def _suits_small_calls(probe: Probe, alone: Alone) -> bool:
    """Tells whether the requests are small and each has one response.

    Replies count for nothing here, so that production and the candidate are always timed in the same way.
    """
    config = probe.config
    is_plain = not (config.model_transaction_policy.decoupled or config.HasField("sequence_batching"))
    return is_plain and all(len(request) == 1 and len(request[0]) <= SMALL_BYTES for request in alone.requests)
