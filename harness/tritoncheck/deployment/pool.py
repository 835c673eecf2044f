"""Owns the running servers and their GPUs, and decides when a check reuses the previous check's server."""

import time
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import psutil

from tritoncheck.deployment.attached_servers import AttachedServers
from tritoncheck.deployment.bringing_up import Starts, bring_up, protect_samples
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerLog
from tritoncheck.deployment.starting import ServerRequest
from tritoncheck.differences.measures import START
from tritoncheck.gpus.lease import Lease, is_busy
from tritoncheck.gpus.pool import Offer
from tritoncheck.models.running_models import RunningModels
from tritoncheck.record.schema import Gpu
from tritoncheck.settings.file import Settings
from tritoncheck.support import privacy
from tritoncheck.support.failures import NotReady
from tritoncheck.targets.running import RunningServer

IDLE_CPU_PERCENT = 10


@dataclass
class ServerUse(Starts):
    """Records which GPUs one check may have, and what the pool has done for that check."""

    gpus: Offer | None = None
    gpu_count: int = 0
    repetition: int = 1  # a repeat never shares the server of an earlier one
    check: object = None  # by which later checks know this one
    earlier: list[Any] = field(default_factory=list)  # the checks that had used its server before
    deployments: list[Deployment] = field(default_factory=list)
    leased: list[Gpu] = field(default_factory=list)
    waited_seconds: float = 0  # for GPUs and downloads
    node_was_idle: bool = False
    disturbed: bool = False  # the check did more than look at its server and read text
    was_turned_away: bool = False  # a model that it needs did not load, so it never had the server
    unfinished: set[object] = field(default_factory=set)  # its requests for text that may still be running

    @property
    def left_it_unharmed(self) -> bool:
        return not self.disturbed and not self.unfinished


class ServerPool:
    def __init__(self, settings: Settings, *, parallel: bool) -> None:
        self.running: list[Deployment] = []
        self.attached = AttachedServers(settings)
        self._settings = settings
        self._parallel = parallel
        self._lease: Lease | None = None
        self._shareable_as: tuple[ServerRequest, int, int] | None = None  # what a check must ask for to get the server
        self._users: list[object] = []  # the checks that have had that server
        self._leased_for: object = None
        self._node_was_idle = False
        self._failed_starts: dict[Hashable, tuple[AssertionError, ServerLog]] = {}

    def provide(self, request: ServerRequest, use: ServerUse, model: str | None = None) -> Deployment:
        """Returns a server for a check of this one of the user's models, or else of all its models."""
        if is_first := not use.logs:
            with _waiting(use):
                self.attached.settle()
        # A model that the case wrote has state and counters of its own, so its server is never shared.
        shareable = request.source and not request.models and is_first
        key = (request, use.gpu_count, use.repetition) if shareable else None
        wanted_again, self._shareable_as = key is not None and key == self._shareable_as, None
        if wanted_again:  # even if it has died since, which is then this check's failure
            deployment = self.running[0]
            use.logs.append(deployment.evidence.log)
        else:
            if is_first:
                self._make_room(use)
            deployment = self._start(request, key, use)
            self._users = []
        self._shareable_as = key
        self._note_gpus(use)
        _require_loaded(deployment, model, use)
        if wanted_again:
            use.earlier = self._users
        self._users = [*use.earlier, use.check]
        if deployment.evidence.log.is_private:
            privacy.withhold()
        use.deployments.append(deployment)
        deployment.give_turn_to(model)
        return deployment

    def plain_engine(self) -> Deployment | None:
        """Returns the running server if it has an engine's models, all loaded, and no flag of the check's own."""
        if not self._shareable_as:
            return None
        request = self._shareable_as[0]
        is_plain = not (request.flags or request.ready is not None or (request.source and request.source.replaces_llms))
        return self.running[0] if is_plain else None

    def end_check(self, *, keep_gpus: bool, keep_server: bool, answered: bool) -> None:
        """Stops what the next check cannot use. No server may idle on GPUs that someone else is waiting for."""
        for deployment in self.running:
            if answered and deployment.compile_cache:
                deployment.compile_cache.declare_whole()
        if not keep_gpus:
            self.release()
        elif not (keep_server and self._shareable_as):
            self._stop_servers()

    def release(self) -> None:
        lease, self._lease = self._lease, None
        try:
            self._stop_servers()
        finally:
            if lease:
                lease.release()

    def _stop_servers(self) -> None:
        running, self.running, self._shareable_as = self.running, [], None
        with ExitStack() as stops:
            for deployment in running:
                stops.callback(deployment.destroy)

    def _make_room(self, use: ServerUse) -> None:
        with _waiting(use):
            self._stop_servers()
            if self._lease and not (self._leased_for == (use.gpus, use.gpu_count) and self._lease.drain()):
                self.release()

    def _start(self, request: ServerRequest, key: Hashable, use: ServerUse) -> Deployment:
        if key in self._failed_starts:  # a long load need not fail once for each check
            failure, log = self._failed_starts[key]
            use.logs.append(log)
            raise failure.with_traceback(None)
        self._prepare_for(request, use)
        if isinstance(request.source, RunningModels):
            address = request.target.target
            assert isinstance(address, RunningServer)
            self.running.append(self.attached.attach(address, request.source, use.new_evidence(self._settings)))
            protect_samples(self.running[-1], request, self._settings)
            return self.running[-1]
        try:
            self.running.append(bring_up(request, self._settings, use, self._lease))
        except AssertionError as failure:
            if key:
                self._failed_starts[key] = (failure, use.logs[-1])
            raise
        return self.running[-1]

    def _prepare_for(self, request: ServerRequest, use: ServerUse) -> None:
        settings = self._settings
        with _waiting(use):
            if request.source:
                request.source.fetch()
            if use.gpus and not self._lease:
                self._lease = Lease(use.gpus.machine, use.gpus.candidates, use.gpu_count, settings.timeouts.gpu_wait)
                self._leased_for = use.gpus, use.gpu_count
        has_real_models = request.source is not None and not request.source.stand_in
        is_timed = has_real_models or START.highest_ratio(settings.signoff.limits, None) is not None
        self._node_was_idle = is_timed and not self._parallel and _is_idle(self._lease)
        self._note_gpus(use)

    def _note_gpus(self, use: ServerUse) -> None:
        use.node_was_idle = self._node_was_idle
        if self._lease:
            use.leased = [self._lease.machine.describe(device) for device in self._lease.devices]


def _require_loaded(deployment: Deployment, model: str | None, use: ServerUse) -> None:
    """Fails a check whose model did not load. A check that names no model needs them all."""
    if failures := [failure for name, failure in deployment.not_loaded.items() if model in (None, name)]:
        use.logs[-1], use.was_turned_away = failures[0].log, True
        raise NotReady("\n".join(failure.message for failure in failures))


@contextmanager
def _waiting(use: ServerUse) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        use.waited_seconds += time.monotonic() - started


def _is_idle(lease: Lease | None) -> bool:
    """Tells whether nothing else is using the node. Only then do timings compare from run to run."""
    gpus = lease.machine.sample().values() if lease else ()
    return not any(map(is_busy, gpus)) and psutil.cpu_percent(0.2) < IDLE_CPU_PERCENT
