"""Times short turns of requests to one model, with as little of the client's own work in each time as can be."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Protocol, TypeVar

from tritoncheck.client.grpc import Grpc
from tritoncheck.client.signatures import Signatures
from tritoncheck.client.small_calls import SMALL_BYTES, SmallCalls, answered_in
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.texts import COUNTS
from tritoncheck.own_models.alone import Alone
from tritoncheck.own_models.load import (
    MOST_AT_ONCE,
    SHED,
    in_runs_of_one_shape,
    problem_under_load,
    saturating_concurrency,
)
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.rounds import Timing
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.failures import Refused
from tritoncheck.support.privacy import private
from tritoncheck.text.openai_client import FrontendClient
from tritoncheck.text.openai_route import OpenAiRoute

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
        self._probe, self._alone = probe, Alone(probe)
        self.usual_seconds, self.saturating = self._alone.seconds, saturating_concurrency(probe)
        self._calls: SmallCalls | None = None
        self._right: dict[int, bytes] = {}  # by sample, the last response that was found right
        if _suits_small_calls(probe, self._alone):
            calls = SmallCalls(probe.deployment.endpoint, probe.name, probe.version, probe.seconds)
            self._calls = probe.open_clients.enter_context(closing(calls))
            self._requests = [calls.encode(sample.steps[0]) for sample in self._alone.samples]

    def take(self, numbers: range, at_once: int) -> Turn:
        if at_once > 1:
            return self._under_load(numbers, at_once)
        times = zip(numbers, _timed(self._time, numbers, 1), strict=True)
        return [Timing(n % len(self._alone.requests), sent, sent + seconds) for n, (sent, _, seconds) in times], None

    def _time(self, sent: int) -> float:
        if not self._calls:
            return self._alone.ask_again(sent)
        number = sent % len(self._requests)
        right, started = self._right.get(number), time.perf_counter()
        response = self._calls.exchange(self._requests[number], right)
        seconds = time.perf_counter() - started
        if response != right:
            self._alone.require_as_before(sent, answered_in(response, seconds))
            self._right[number] = response
        return seconds

    def _under_load(self, numbers: range, at_once: int) -> Turn:
        probe, alone = self._probe, self._alone
        order, seconds = in_runs_of_one_shape(alone, at_once), probe.seconds + 2 * at_once * alone.seconds
        samples = [order[number % len(order)] for number in numbers]
        times = _timed(lambda n: probe.calls.ask(alone.requests[samples[n]], seconds), range(len(samples)), at_once)
        timings, flaw = [], None
        for sample, (sent, ended, answered) in zip(samples, times, strict=True):
            timings.append(Timing(sample, sent, ended, served=not answered.error))
            if not (flaw or alone.varying or SHED.search(answered.error or "")):
                flaw = problem_under_load(probe, alone, sample, answered, f"at {at_once} at once")
        return timings, flaw


def _suits_small_calls(probe: Probe, alone: Alone) -> bool:
    """Tells whether the requests are small and each has one response.

    Replies count for nothing here, so that production and the candidate are always timed in the same way.
    """
    config = probe.config
    is_plain = not (config.model_transaction_policy.decoupled or config.HasField("sequence_batching"))
    return is_plain and all(len(request) == 1 and len(request[0]) <= SMALL_BYTES for request in alone.requests)
