"""One served version of one of the user's own models, as a check with `@needs(each_model=...)` sees it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tritoncheck.authoring import observations, plain_asserts
from tritoncheck.authoring.assertions import assert_right, conclude
from tritoncheck.authoring.server import Server
from tritoncheck.client.grpc import is_model_ready
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.placement_evidence import GpuMemory
from tritoncheck.judges.questions import Answer
from tritoncheck.probing import answers, leaks, load, speed, survival
from tritoncheck.probing.holdings import own_gpu_bytes
from tritoncheck.probing.probe import Probe
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.settings.file import Settings
from tritoncheck.support.deadline import deadline_paused
from tritoncheck.support.errors import LacksFeature
from tritoncheck.support.failures import NotReady


@dataclass(frozen=True)
class OwnModel:
    name: str
    version: str
    server: Server
    _deployment: Deployment
    _settings: Settings
    _run_folder: Path
    _soak_seconds: float | None
    _start_production: Callable[[], tuple[Deployment, str | None]]  # gives a server and its target's digest

    def assert_ready(self) -> None:
        status, named = self._deployment.status, f"{self.name} (version {self.version})"
        if (state := status.state(self.name, int(self.version))) != "READY":
            raise NotReady(f"{named}: wanted READY, but it is {state} in the repository's index.")
        if not status.is_ready(self.name, self.version):
            raise NotReady(f"{named}: the index says READY, but its readiness route does not.")
        if not is_model_ready(self._deployment.endpoint, self.name, self.version):
            raise NotReady(f"{named}: it is ready over HTTP, but not over gRPC.")
        if not status.is_ready():
            raise NotReady(f"{named} is ready, but the server's own readiness route says that it is not.")
        observations.judgement_held()

    def ask(self) -> list[Answer]:
        """Makes one request. It makes none to a step of an ensemble, which answers through the ensemble."""
        return self.server.ask_all(only=self.name, version=self.version)

    def gpu_memory(self) -> GpuMemory:
        memory = self.server.gpu_memory()
        with self._probing() as (probe, _):
            own = {
                name: replace(held, gross_bytes=own_gpu_bytes(probe))
                for name, held in memory.models.items()
                if name == self.name
            }
        return GpuMemory(memory.gpus, own)

    def assert_answers(self) -> None:
        with self._probing() as (probe, facts):
            findings = answers.judge_answers_of(probe, facts, self._run_folder)
        conclude(findings)
        if probe.served.text:
            assert_right(self.server.ask(self.name))

    def assert_same_under_load(self) -> None:
        if self._deployment.models[self.name].text:
            raise LacksFeature("it is a text model, which repeated_tokens puts under load")
        steps = observations.current().measurements.load
        self._judge(lambda probe, facts: load.judge_under_load(probe, facts, steps))

    def assert_no_leak(self) -> None:
        with deadline_paused():  # it has a limit of its own, which --soak may put past that of a check
            self._judge(lambda probe, facts: leaks.judge_leaks(probe, facts, self._soak_seconds), harms=True)

    def assert_survives(self) -> None:
        self._judge(lambda probe, _: survival.judge_survival(probe), harms=True)

    def assert_as_fast(self) -> None:
        deployment, digest = self._start_production()
        observations.current().measurements.start_seconds = None  # production's own run has no such check to match
        with closing(Probe(deployment, self.name, self.version, self._settings)) as production:
            self._judge(lambda probe, facts: speed.judge_speed(probe, production, digest, facts))

    def _judge(self, judge: Callable[[Probe, ModelFacts], Findings], *, harms: bool = False) -> None:
        """Runs a probe and concludes. With `harms`, a server on which it found a problem serves no further check."""
        with self._probing() as (probe, facts):
            findings = judge(probe, facts)
        if harms and (findings.problems or findings.unknowns):
            observations.current().servers.disturbed = True
        conclude(findings)

    @contextmanager
    def _probing(self) -> Iterator[tuple[Probe, ModelFacts]]:
        seen = observations.current()
        seen.asked_the_server = True
        with (
            plain_asserts.not_watching(),
            closing(Probe(self._deployment, self.name, self.version, self._settings)) as probe,
        ):
            seen.measurements.model = facts = ModelFacts(made_up=probe.is_made_up)
            yield probe, facts
