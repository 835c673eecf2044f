"""Keeps the running servers that a process has attached to, from its first request until it leaves them."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.flights import InFlight
from tritoncheck.client.retries import Watcher
from tritoncheck.deployment.attaching import attach, discover, endpoint_at
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.embedding_models import recognise_by_samples
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.running_frontend import FrontendSignsOfLife, attach_to_frontend, discover_frontend
from tritoncheck.deployment.signs_of_life import SignsOfLife
from tritoncheck.models.running_models import RunningModels
from tritoncheck.settings.file import Settings
from tritoncheck.support import cache, progress
from tritoncheck.support.waiting import poll
from tritoncheck.targets.inventory import Inventory
from tritoncheck.targets.running import RunningServer

_SECONDS_FOR_A_CRASH_TO_SHOW = 2
_SECONDS_FOR_A_LOOK = 5


class _Api(NamedTuple):
    """Says how to deal with what is at an address."""

    discover: Callable[[str, Settings], Inventory]
    attach: Callable[[Endpoint, RunningModels, ServerEvidence], Deployment]
    signs_of_life: type[SignsOfLife]


def _api_of(target: RunningServer) -> _Api:
    if target.is_frontend:
        return _Api(discover_frontend, attach_to_frontend, FrontendSignsOfLife)
    return _Api(discover, attach, SignsOfLife)


@dataclass
class _Attached:
    in_flight: InFlight
    life: SignsOfLife

    def is_up(self) -> bool:
        return self.life.look(_SECONDS_FOR_A_LOOK, self.in_flight.last_model)

    def watcher(self) -> Watcher:
        turns_reads_away = partial(self.life.turns_reads_away, _SECONDS_FOR_A_LOOK)
        return Watcher(finds_it_up=self.is_up, turns_reads_away=turns_reads_away, pace=self.life.pace)

    def look(self, seconds: float = _SECONDS_FOR_A_LOOK) -> str | None:
        last_asked, self.in_flight.last_model = self.in_flight.last_model, None
        self.life.look(seconds, last_asked)
        return self.life.problem


class AttachedServers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers: dict[str, _Attached] = {}

    def discover(self, target: RunningServer) -> Inventory:
        with ExitStack() as turn:
            with suppress(OSError):  # the cache may be read-only
                turn.enter_context(cache.lock("attaching"))  # so that xdist's workers do not all ask at once
            return _api_of(target).discover(target.name, self._settings)

    def attach(self, target: RunningServer, models: RunningModels, evidence: ServerEvidence) -> Deployment:
        """Returns the server for one more check. All of its checks share one ledger of requests in flight."""
        url, api = target.name, _api_of(target)
        endpoint = endpoint_at(url, self._settings)
        if url not in self._servers:
            assert endpoint.in_flight
            life = api.signs_of_life(url, endpoint, list(models.inventory.served))
            self._servers[url] = _Attached(endpoint.in_flight, life)
            self._servers[url].look()
        server = self._servers[url]
        endpoint = replace(endpoint, in_flight=server.in_flight, watcher=server.watcher())
        deployment = api.attach(endpoint, models, evidence)
        recognise_by_samples(deployment, self._settings)
        return deployment

    def settle(self) -> None:
        """Lets the requests of earlier checks end, and looks at each server that those checks have asked."""
        for server in self._servers.values():
            server.in_flight.drain()
            if server.in_flight.last_model:
                server.look()

    def stop_sending(self) -> None:
        for server in self._servers.values():
            server.in_flight.is_closed = True

    def leave(self, must_leave: Callable[[], bool]) -> list[str]:
        """Lets what is in flight end, takes a last look at each server, and returns what is wrong."""
        self.stop_sending()
        problems = []
        for url, server in list(self._servers.items()):
            server.in_flight.drain(must_leave)
            if unfinished := server.in_flight.hang_up():
                why = "on a second signal" if must_leave() else "after timeouts.drain"
                risk = f"That may yet crash the server at {url}, so see that it lives."
                problems.append(f"The run cancelled {unfinished} {why}. {risk}")
                progress.warn(problems[-1])
                problem = poll(server.look, _SECONDS_FOR_A_CRASH_TO_SHOW, longest_pause=0.5)
            else:
                problem = server.look(max(self._settings.timeouts.request, _SECONDS_FOR_A_LOOK))
            problems += [problem] if problem else []
        return problems
