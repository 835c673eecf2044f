"""The server of the user's own models, as a check of all of them together sees it."""

from collections.abc import Callable

from tritoncheck.authoring import observations, plain_asserts
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.own_models.operating import clients_of, record_warnings, served_metrics
from tritoncheck.own_models.stopping import stop_under_load, stopping_while_idle
from tritoncheck.record.client_view import ServedMetrics, ServerFacts, Stop
from tritoncheck.support.errors import LacksFeature
from tritoncheck.support.failures import BadStop, WrongAnswer
from tritoncheck.support.flags import is_switched_off
from tritoncheck.targets.base import PreparedTarget

_TRIES = 3


class OwnServer:
    def __init__(self, serve: Callable[[], object], target: PreparedTarget, testbed: Testbed) -> None:
        self._serve, self._target, self._settings = serve, target, testbed.settings
        self._spared = testbed.spared[target.target]
        self._seen = observations.current()
        self._facts = self._seen.measurements.server = ServerFacts()
        serve()
        self._seen.asked_the_server = True

    @property
    def _deployment(self) -> Deployment:
        return self._seen.servers.deployments[-1]

    def assert_metrics_can_be_read(self) -> None:
        deployment = self._deployment
        with plain_asserts.not_watching(), clients_of(deployment, self._settings, self._spared) as clients:
            record_warnings(deployment, self._facts, self._seen.servers.evidence.parents[1])
            if is_switched_off("--allow-metrics", deployment.require_process().options.flags):
                self._facts.metrics = ServedMetrics(problem="its flags turn the metrics off")
                raise LacksFeature("its flags turn the metrics off")
            self._facts.metrics = served_metrics(deployment, clients)
        if self._facts.metrics.problem:
            raise WrongAnswer(f"the server cannot be scraped: {self._facts.metrics.problem}.")
        observations.judgement_held()

    def assert_stops_cleanly(self) -> None:
        """Earlier checks or a race may spoil a stop, so it is tried again on new servers, unless they fill a GPU."""
        tries = _TRIES if self._deployment.require_gpu_watch().has_room_for_as_much_again() else 1
        with plain_asserts.not_watching(), stopping_while_idle(self._target, self._settings) as idle_exit_code:
            stop = self._stop(is_final=tries == 1)
            while not stop.is_clean and (number := len(self._facts.stops) + 1) <= tries:
                observations.note(f"At try {number - 1} of {tries}, {stop}.")
                self._serve()
                stop = self._stop(is_final=number == tries)
            self._facts.idle_exit_code = idle_exit_code()
        if stop.may_be_chance and tries == 1:
            observations.note(f"On SIGTERM {stop}, which a cancelled stream may have caused.")
        elif not stop.is_clean:
            raise BadStop(f"wanted SIGTERM to end with every request finished and exit code 0, but {stop}.")
        observations.judgement_held()

    def _stop(self, *, is_final: bool) -> Stop:
        deployment, use = self._deployment, self._seen.servers
        use.disturbed = True
        with clients_of(deployment, self._settings, self._spared) as clients:
            self._facts.stops.append(stop_under_load(deployment, clients, self._settings, is_final=is_final))
        use.deployments.remove(deployment)  # its end has been judged
        deployment.destroy()
        return self._facts.stops[-1]
