"""Defines a server under test: its endpoint, and whatever else the harness can do with it."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.model_status import ModelStatus
from tritoncheck.client.openai_api import FrontendStatus
from tritoncheck.deployment.compile_cache import CompileCache
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.gpu_watch import GpuWatch
from tritoncheck.deployment.load_failures import LoadFailure
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.models.config import config_from_json, steps_of
from tritoncheck.models.served import ServedModel
from tritoncheck.support.errors import NotRun
from tritoncheck.targets.idle import IdleServer

if TYPE_CHECKING:  # it is slow to import
    from tritoncheck.samples.made_up import MadeUpSamples


@dataclass(eq=False)
class Deployment:
    """A server that the harness has started has every ability. A check that needs a missing one is `not_run`."""

    endpoint: Endpoint
    status: ModelStatus
    models: dict[str, ServedModel]
    evidence: ServerEvidence
    process: ServerProcess | None = None  # gives the log, signals, processes, files and repository
    gpu_watch: GpuWatch | None = None
    idle: IdleServer = field(default_factory=IdleServer)  # what it would hold with no model
    start_seconds: float | None = None
    start_compiled: bool = False
    notes: list[str] = field(default_factory=list)
    compile_cache: CompileCache | None = None
    resources: ExitStack = field(default_factory=ExitStack)  # held until the server is gone
    shapes_served: set[object] = field(default_factory=set)  # of the requests that the user's models have answered
    made_up: dict[tuple[str, str], "MadeUpSamples"] = field(default_factory=dict)  # by model and version
    asked_alone: set[str] = field(default_factory=set)  # the models that have had their first request in their own turn
    have_answered: set[tuple[str, str]] = field(default_factory=set)  # by model and version
    log_bytes_at_start: int = 0
    not_loaded: dict[str, LoadFailure] = field(default_factory=dict)  # the user's models that it goes on without

    @property
    def is_frontend(self) -> bool:
        return isinstance(self.status, FrontendStatus)

    @property
    def log_file(self) -> Path | None:
        return self.evidence.log.path if self.process else None

    def require_process(self) -> ServerProcess:
        if not self.process:
            raise NotRun("the harness did not start this server, so it cannot reach its log, processes or files")
        return self.process

    def require_gpu_watch(self) -> GpuWatch:
        if not self.gpu_watch:
            raise NotRun("this server's GPU memory cannot be measured from here")
        return self.gpu_watch

    def config(self, model: str) -> Any:
        """Returns the `ModelConfig` as the server has completed it."""
        return config_from_json(self.status.about(model, "/config"))

    @cached_property
    def steps(self) -> set[str]:
        """The models that others pass their requests through."""
        if self.is_frontend:  # it shows no configs, and no check through it is made for a step
            return set()
        of_the_loaded = {step for name in self.models for step in steps_of(self.config(name))}
        return of_the_loaded.union(*(failure.steps for failure in self.not_loaded.values()))

    def parts_of(self, model: str) -> list[ServedModel]:
        """Returns the model, its steps, and their steps in turn."""
        names = [model]
        for name in names:
            names += [step for step in self.models[name].steps if step in self.models and step not in names]
        return [self.models[name] for name in dict.fromkeys(names)]

    def give_turn_to(self, model: str | None) -> None:
        """Puts the GPU memory that is taken from now on down to this model, or with None to any."""
        if self.gpu_watch:
            parts = self.parts_of(model) if model in self.models else self.models.values()
            self.gpu_watch.begin_asking([part.name for part in parts])

    def note_an_answer(self, model: str, version: str) -> None:
        self.have_answered.add((model, version))
        if self.gpu_watch:
            self.gpu_watch.note_an_answer(model)

    def destroy(self) -> None:
        with self.resources:
            if self.process:
                self.process.destroy()
