"""Times short turns of requests to one model, with as little of the client's own work in each time as can be."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Protocol, TypeVar

from tritoncheck.client.grpc import Grpc
from tritoncheck.client.signatures import Signatures
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.texts import COUNTS
from tritoncheck.own_models.load import (
    MOST_AT_ONCE,
    SHED,
    saturating_concurrency,
)
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.solo_replies import SoloReplies
from tritoncheck.record.rounds import Timing
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.failures import Refused
from tritoncheck.support.privacy import private
from tritoncheck.text.openai_client import FrontendClient
from tritoncheck.text.openai_route import OpenAiRoute
from tritoncheck.traffic.over_http import HttpBinaryCaller

_FRONTEND_TOKENS = 8  # few, so that the frontend's own time shows beside the engine's

T = TypeVar("T")
Turn = tuple[list[Timing], AssertionError | None]  # with what was wrong with a reply under load


class Turns(Protocol):
    usual_seconds: float
    saturating: int  # so many requests at once keep every batch full

    def take(self, numbers: range, at_once: int) -> Turn:
        """Sends the samples of these numbers, which go round. It raises if a reply that came alone is wrong."""


@contextmanager
def turns_at(deployment: Deployment, name: str, version: str, settings: Settings) -> Iterator[Turns]:
    if reason := deployment.models[name].cannot_be_prompted:
        raise CouldNotAsk(reason)
    if isinstance(route := deployment.models[name].text, OpenAiRoute):
        endpoint, seconds = deployment.endpoint, settings.timeouts.stall or route.stall_seconds
        grpc = Grpc(endpoint, Signatures(endpoint))
        yield _FrontendTurns(FrontendClient(route, seconds, endpoint, grpc, lambda _: None, set()))
    else:
        with closing(Probe(deployment, name, version, settings)) as probe:
            yield _TensorTurns(probe)


def _timed(send: Callable[[int], T], numbers: range, at_once: int) -> list[tuple[float, float, T]]:
    started = time.perf_counter()

    def timed(number: int) -> tuple[float, float, T]:
        sent, reply = time.perf_counter(), send(number)
        return sent - started, time.perf_counter() - started, reply

    if at_once == 1:
        return list(map(timed, numbers))
    senders = ThreadPoolExecutor(at_once)
    try:
        return list(senders.map(timed, numbers))
    finally:
        senders.shutdown(wait=False, cancel_futures=True)


class _FrontendTurns:
    """Asks for a count through the OpenAI frontend, in each of the ways in which a client can ask."""

    def __init__(self, client: FrontendClient) -> None:
        self._client = client
        self.saturating = min(2 * (client.model.batch_size or 1), MOST_AT_ONCE)
        warm_up, _ = self.take(range(len(COUNTS)), 1)
        self.usual_seconds = min(timing.ended - timing.sent for timing in warm_up)

    def take(self, numbers: range, at_once: int) -> Turn:
        ways = self._client.model.ways
        each_way = range(numbers.start * len(ways), numbers.stop * len(ways)) if at_once == 1 else numbers

        def send(number: int) -> None:
            way, count = ways[number % len(ways)], COUNTS[number // len(ways) % len(COUNTS)]
            reply = self._client.complete(count.prompt, _FRONTEND_TOKENS, stream=way.streamed, via=way.api)
            if reply.error:
                raise Refused(f"wanted an answer {way}, but got the error: {private(reply.error)}")

        times = zip(each_way, _timed(send, each_way, at_once), strict=True)
        return [Timing(number // len(ways) % len(COUNTS), sent, ended) for number, (sent, ended, _) in times], None


class _TensorTurns:
    def __init__(self, probe: Probe) -> None:
        is_plain = probe.deployment.endpoint.has_http and not probe.caller.is_decoupled
        caller = probe.keep(HttpBinaryCaller(probe.deployment.endpoint, probe.config, probe.version))
        self._solo = SoloReplies(probe, caller if is_plain else None)
        self.usual_seconds, self.saturating = self._solo.seconds, saturating_concurrency(probe)

    def take(self, numbers: range, at_once: int) -> Turn:
        order = self._solo.in_runs_of_one_shape(at_once)
        samples = [order[number % len(order)] for number in numbers]
        exchanges, timings, flaw = self._solo.send(samples, at_once), [], None
        started = exchanges[0].sent or 0
        for sample, exchange in zip(samples, exchanges, strict=True):
            sent = (exchange.sent or 0) - started
            timings.append(Timing(sample, sent, sent + exchange.seconds, served=not exchange.error))
            if not (flaw or SHED.search(exchange.error or "")):
                flaw = self._solo.problem_with(sample, exchange, f"at {at_once} at once")
        if flaw and at_once == 1:
            raise flaw
        return timings, flaw
