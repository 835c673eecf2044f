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
        """What earlier checks did may spoil a stop, so a new server gets a second try, unless its models fill a GPU."""
        may_try_again = self._deployment.require_gpu_watch().has_room_for_as_much_again()
        with plain_asserts.not_watching(), stopping_while_idle(self._target, self._settings) as idle_exit_code:
            if not (stop := self._stop()).is_clean and may_try_again:
                observations.note(f"At the first try, {stop}.")
                self._serve()
                stop = self._stop()
            self._facts.idle_exit_code = idle_exit_code()
        if not stop.is_clean:
            raise BadStop(f"wanted SIGTERM to end with every request finished and exit code 0, but {stop}.")
        observations.judgement_held()

    def _stop(self) -> Stop:
        deployment, use = self._deployment, self._seen.servers
        use.disturbed = True
        with clients_of(deployment, self._settings, self._spared) as clients:
            self._facts.stops.append(stop_under_load(deployment, clients, self._settings))
        use.deployments.remove(deployment)  # its end has been judged
        deployment.destroy()
        return self._facts.stops[-1]
