"""Stops a server as a rolling update does: with SIGTERM, while it has requests in flight or an idle connection."""

import re
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from tritoncheck.client.http import Connection
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.inspection import trial_server
from tritoncheck.deployment.python_trial import PATIENCE_SECONDS
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.models.written import Echo
from tritoncheck.own_models.load import SHED
from tritoncheck.own_models.operating import ModelClient
from tritoncheck.record.client_view import Stop
from tritoncheck.samples.sample import Sample
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NoAnswer
from tritoncheck.support.flags import values_of
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.traffic.event_loop import on_the_loop
from tritoncheck.traffic.exchange import Exchange
from tritoncheck.traffic.tensor_caller import TensorExchange, TensorRequest

_SECONDS_OF_WORK, _MOST_SECONDS_OF_WORK = 0.5, 5  # in flight, for all models together
_FEWEST_FOR_A_MODEL, _MOST_FOR_A_MODEL = 2, 64
_SHORT_EXIT_TIMEOUT = 3  # a Python model takes up to 2 s to unload
_SECONDS_PAST_THE_TIMEOUT, _FEWEST_SECONDS_TO_EXIT = 10, 8
_CLOSED = re.compile(r"has stopped accepting new (inference )?requests")  # a scheduler, or the gRPC server
_UNLOADED = re.compile(r"successfully unloaded '([^']+)'")


class _InFlight(NamedTuple):
    model: str
    exchange: TensorExchange
    sending: "Future[None]"

    @property
    def error(self) -> str | None:
        if not self.sending.done() or self.sending.exception():
            return "no answer"
        return self.exchange.error


def stop_under_load(
    deployment: Deployment, clients: Sequence[ModelClient], settings: Settings, *, is_final: bool
) -> Stop:
    """A try that is not final gives the server only about as long to exit as it took to start."""
    server, busy = deployment.require_process(), to_keep_busy(clients)
    streaming = {name for name in deployment.models if deployment.config(name).model_transaction_policy.decoupled}
    leader, patience = server.tree().ranks[0], _patience(server, settings)
    sent = [each for client in busy for each in _begin_requests(client, client.request, _count(client, len(busy)))]
    # Triton takes a connection's requests in order, so it has taken those once it has refused these.
    markers = [_begin_requests(client, client.probe.caller.prepare(Sample("", [[]])), 2) for client in busy]
    wait([each.sending for own in markers for each in own], settings.timeouts.request)
    in_flight = [each for each in sent if not each.sending.done()]
    server.signal(signal.SIGTERM, leader)
    wait([each.sending for each in in_flight], patience)
    errors = [(each.model, each.error) for each in in_flight]
    for each in in_flight:
        each.sending.cancel()
    for client in clients:
        client.probe.close()
    if not is_final:
        patience = min(patience, max(deployment.start_seconds or 0, _FEWEST_SECONDS_TO_EXIT))
    stop = stop_of(errors, _exit_code(server, patience))
    if stop.exit_code != 0:
        stop.still_loaded = sorted(deployment.models.keys() - _UNLOADED.findall(deployment.evidence.log.text()))
        stop.may_be_chance = bool(stop.still_loaded) and not stop.lost and streaming.issuperset(stop.still_loaded)
    return stop


def stop_of(errors: Sequence[tuple[str, str | None]], exit_code: int | None) -> Stop:
    """Takes the model and the error of each request that was in flight.

    At SIGTERM all of Triton's schedulers close at once, even to the next call that a BLS model makes
    (`InferenceServer::Stop`). Whether a request has a step left is chance, so such a refusal is no loss.
    """
    failed = [(model, error) for model, error in errors if error]
    refused = Counter(model for model, error in failed if _CLOSED.search(error) or SHED.search(error))
    lost = Counter(model for model, _ in failed) - refused
    return Stop(exit_code=exit_code, in_flight=Counter(model for model, _ in errors), refused=refused, lost=lost)


def to_keep_busy(clients: Sequence[ModelClient]) -> list[ModelClient]:
    """Returns as many as can finish well within any usual exit timeout, and at least the quickest.

    Ensembles stay idle: Triton refuses their next steps, and after that it now and then fails to unload them.
    """
    chosen, seconds = list[ModelClient](), 0.0
    for client in sorted((each for each in clients if not each.probe.steps), key=lambda client: client.seconds):
        seconds += _FEWEST_FOR_A_MODEL * client.seconds
        if not chosen or seconds <= _MOST_SECONDS_OF_WORK:
            chosen.append(client)
    return chosen


def _count(client: ModelClient, models: int) -> int:
    return min(max(round(_SECONDS_OF_WORK / models / client.seconds), _FEWEST_FOR_A_MODEL), _MOST_FOR_A_MODEL)


def _begin_requests(client: ModelClient, request: TensorRequest, count: int) -> list[_InFlight]:
    probe, exchanges = client.probe, [Exchange(request) for _ in range(count)]
    flight = probe.deployment.endpoint.flight(probe.name)
    return [_InFlight(probe.name, each, on_the_loop(probe.caller.send(each, flight))) for each in exchanges]


def _patience(server: ServerProcess, settings: Settings) -> float:
    given = [int(value) for value in values_of("--exit-timeout-secs", server.options.flags) if value.isdigit()]
    return max(settings.timeouts.stop, *(seconds + _SECONDS_PAST_THE_TIMEOUT for seconds in given), 0)


def _exit_code(server: ServerProcess, seconds: float) -> int | None:
    with suppress(NoAnswer):
        return server.await_exit(seconds)
    return None


@contextmanager
def stopping_while_idle(target: PreparedTarget, settings: Settings) -> Iterator[Callable[[], int | None]]:
    """Tells a tiny server to stop while a connection to it is idle, and yields a function that waits for its exit code.

    That is None if the target runs no Python model. The server has no GPU, and the wait can pass beside other work.
    """
    evidence = ServerEvidence(target.workspace.new_job()[1] / "idle", settings)
    flags = [f"--exit-timeout-secs={_SHORT_EXIT_TIMEOUT}"]
    with ExitStack() as held:
        server = None
        with suppress(AssertionError, Infrastructure):
            if "python" in target.inventory.backends:
                trial = trial_server(target, settings, evidence, PATIENCE_SECONDS, model=Echo(), flags=flags)
                started = held.enter_context(trial)
                connection = held.enter_context(closing(Connection(started.endpoint, "an idle connection")))
                if connection.request("GET", "/v2/health/ready").status == 200:
                    started.signal(signal.SIGTERM)
                    server = started
        yield lambda: _exit_code(server, settings.timeouts.stop) if server else None
