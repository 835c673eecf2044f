"""The `triton` fixture: what a check starts its servers with."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil
from packaging.version import Version

from tritoncheck import observations, plain_asserts, redaction
from tritoncheck.declaration import Needs
from tritoncheck.engines.base import Engine, Llm
from tritoncheck.gpus.lease import Lease, is_busy
from tritoncheck.gpus.pool import Offer
from tritoncheck.serving.bench import Bench
from tritoncheck.serving.command import CHOSEN_BY_THE_HARNESS, require_http, values_of
from tritoncheck.serving.deadline import deadline_paused
from tritoncheck.serving.endings import require_a_good_end
from tritoncheck.serving.evidence import Evidence
from tritoncheck.serving.models import Model
from tritoncheck.serving.server import Server
from tritoncheck.serving.starting import Order, start
from tritoncheck.serving.subject import Subject
from tritoncheck.verdicts import BadInput, Infrastructure, LacksFeature, MissingBackend

IDLE_CPU_PERCENT = 10


class Triton:
    def __init__(
        self, bench: Bench, subject: Subject, engine: Engine | None, needs: Needs, evidence: Path, repetition: int
    ) -> None:
        self.version = Version(subject.inventory.server_version)
        self._held = bench.held
        self._has_served = False
        self._bench = bench
        self._subject = subject
        self._engine = engine
        self._evidence = evidence
        self._repetition = repetition
        self._seen = observations.current()
        if engine and engine.stand_in:
            self._seen.stand_ins.append(f"the {engine.name} engine")
        self._require_features(needs)
        self._gpu_count, self._offer = self._find_gpus(needs)
        if self._offer and self._offer.machine.simulation:
            self._seen.stand_ins.append("simulated GPUs")

    def serve(
        self,
        *models: Llm | Model,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        non_root: bool = False,
        ready: Sequence[str] | None = None,
    ) -> Server:
        """Starts a server, and returns when every model that it was told to load, or those in `ready`, is READY."""
        if isinstance(flags, str) or isinstance(ready, str) or not all(isinstance(m, Llm | Model) for m in models):
            raise BadInput("Give serve() each model as an argument of its own, and flags= and ready= as lists.")
        llms = tuple(model for model in models if isinstance(model, Llm))
        own = tuple(model for model in models if not isinstance(model, Llm))
        self._require_backends(llms, own)
        _require_usable(models, flags, env or {})
        by_engine = bool(llms or self._bench.settings.model_repository)
        if self._bench.settings.model_repository:
            llms = ()  # the user's models take their place
        expected = None if ready is None else tuple(ready)
        order = Order(llms, own, by_engine, tuple(flags), tuple((env or {}).items()), non_root, expected)
        # A model that the case wrote has state and counters of its own, so its server is never shared.
        shareable = by_engine and not own and not self._has_served
        key = (self._subject.target, self._engine, order, self._gpu_count, self._repetition) if shareable else None
        had_asked = self._seen.asked_the_server
        with deadline_paused(), plain_asserts.not_watching():
            server = None if self._has_served else self._take_over(key)
            self._has_served, self._held.key = True, None
            server = server or self._start(order, key)
        self._held.key, self._seen.asked_the_server = key, had_asked
        self._record_gpus()
        self._seen.measurements.start_seconds = server.start_seconds
        for model in server.models.values():
            for text in model.notes:
                observations.note(text)
        return server

    def judge_endings(self) -> None:
        """Records how each of the check's servers has ended, or that it is no longer well."""
        symptoms = [str(symptom.failure) for symptom in self._seen.symptoms]
        had_asked = self._seen.asked_the_server
        for server in self._held.servers if self._has_served else []:
            try:
                require_a_good_end(server.instance, self._bench.settings.timeouts, symptoms)
            except (AssertionError, Infrastructure, OSError) as failure:
                self._seen.record(failure)
        self._seen.asked_the_server = had_asked

    def _take_over(self, key: object) -> Server | None:
        """The server that the last check left, if it is the one that is wanted. Any other has to go."""
        held = self._held
        if key and held.key == key:  # even if it has died since, which is then this check's failure
            self._seen.logs.append(held.servers[0].instance.evidence.log)
            self._seen.measurements.node_idle = held.node_was_idle
            return held.servers[0]
        with self._waiting():
            held.stop_servers()
            if held.lease and not held.lease.drain():
                held.release()
        return None

    def _start(self, order: Order, key: object) -> Server:
        bench = self._bench
        if key in bench.failed_starts:  # a long load need not fail once for each check
            failure, log = bench.failed_starts[key]
            self._seen.logs.append(log)
            raise failure.with_traceback(None)
        with self._waiting():
            if self._engine and order.by_engine:
                self._engine.fetch()
            if self._offer and not self._held.lease:
                seconds = bench.settings.timeouts.gpu_wait
                self._held.lease = Lease(self._offer.machine, self._offer.candidates, self._gpu_count, seconds)
        self._record_gpus()
        load_time_is_limited = bench.settings.signoff.limits.load_time_percent is not None
        if (self._engine and not self._engine.stand_in) or load_time_is_limited:
            self._held.node_was_idle = not bench.parallel and _is_idle(self._held.lease)
            self._seen.measurements.node_idle = self._held.node_was_idle
        while True:
            folder = self._evidence.with_name(f"{self._evidence.name}-{secrets.token_hex(3)}")
            evidence = Evidence(folder, bench.settings)
            self._seen.logs.append(evidence.log)
            try:
                server = start(order, self._subject, self._engine, self._held.lease, evidence)
            except Infrastructure as problem:
                if len(self._seen.retries) >= bench.settings.retries:
                    raise
                self._seen.retries.append(str(problem))
            except AssertionError as failure:
                if key:
                    bench.failed_starts[key] = (failure, evidence.log)
                raise
            else:
                self._held.servers.append(server)
                return server

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._seen.waited_seconds += time.monotonic() - started

    def _record_gpus(self) -> None:
        if lease := self._held.lease:
            self._seen.gpus = [lease.machine.describe(device) for device in lease.devices]

    def _require_features(self, needs: Needs) -> None:
        if needs.since and self.version < Version(needs.since):
            raise LacksFeature(f"needs Triton {needs.since} or later, and this is {self.version}")
        for feature in needs.features:
            if self._engine and (reason := self._engine.lacks(feature)):
                raise LacksFeature(reason)

    def _require_backends(self, llms: Sequence[Llm], own: Sequence[Model]) -> None:
        if llms and not self._engine:
            raise BadInput("A check that serves an Llm has to declare @needs(engine=True).")
        for llm in () if self._bench.settings.model_repository else llms:
            if (wanted := max(llm.ranks * (llm.ranks > 1), 0 if llm.gpu is None else llm.gpu + 1)) > self._gpu_count:
                raise BadInput(f"{llm} has to be declared with @needs(gpus={wanted}).")
        for model in own:
            if model.backend and model.backend not in self._subject.inventory.backends:
                raise MissingBackend(f"the target has no {model.backend} backend")

    def _find_gpus(self, needs: Needs) -> tuple[int, Offer | None]:
        count = self._engine.gpus_needed(needs.gpus) if self._engine else needs.gpus
        if not count and not (self._engine and self._engine.uses_gpu()):
            return 0, None
        may_simulate = self._subject.inventory.embedded
        offer = self._bench.gpus.offer(count or 1, mig=needs.mig, may_simulate=may_simulate, optional=not count)
        return (count or 1, offer) if offer else (0, None)


def _require_usable(models: Sequence[Llm | Model], flags: Sequence[str], env: Mapping[str, str]) -> None:
    """Refuses what would otherwise be dropped in silence, so that a check could pass without it."""
    places = [(getattr(model, "repository", 0), model.name) for model in models]
    if twice := [name for repository, name in places if places.count((repository, name)) > 1]:
        raise BadInput(f"serve() was given two models named {twice[0]}. Give each a name of its own.")
    if taken := [name for name in CHOSEN_BY_THE_HARNESS if values_of(name, flags)]:
        raise BadInput(f"serve() cannot take {taken[0]}: tritoncheck chooses each server's address and ports.")
    if "CUDA_VISIBLE_DEVICES" in env:
        raise BadInput("serve() cannot take CUDA_VISIBLE_DEVICES. A check gets its GPUs through @needs(gpus=).")
    require_http(flags)
    redaction.hide_secret_variables(env)
    redaction.hide_secrets_in(" ".join(flags))


def _is_idle(lease: Lease | None) -> bool:
    """Timings compare from run to run only if nothing else was using the node."""
    gpus = lease.machine.sample().values() if lease else ()
    return not any(map(is_busy, gpus)) and psutil.cpu_percent(0.2) < IDLE_CPU_PERCENT
