"""What one pytest process keeps from check to check."""

from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

from tritoncheck.gpus.lease import Lease
from tritoncheck.gpus.pool import GpuPool
from tritoncheck.observations import ServerLog
from tritoncheck.runtimes.base import Runtime
from tritoncheck.serving.server import Server
from tritoncheck.serving.subject import Subject
from tritoncheck.settings import Settings
from tritoncheck.targets.base import Target
from tritoncheck.verdicts import Infrastructure
from tritoncheck.workspace import Workspace


@dataclass
class Holdings:
    """The servers that are up, and their GPUs."""

    lease: Lease | None = None
    servers: list[Server] = field(default_factory=list)
    key: Hashable = None  # what a later check must ask for to be given the server
    node_was_idle: bool = False

    def stop_servers(self) -> None:
        servers, self.servers, self.key = self.servers, [], None
        with ExitStack() as stops:
            for server in servers:
                stops.callback(server.instance.destroy)

    def release(self) -> None:
        lease, self.lease = self.lease, None
        try:
            self.stop_servers()
        finally:
            if lease:
                lease.release()


class Bench:
    def __init__(self, settings: Settings, *, parallel: bool = False) -> None:
        self.parallel = parallel
        self.settings = settings
        self.held = Holdings()  # handed from check to check within a group
        self.failed_starts: dict[Hashable, tuple[AssertionError, ServerLog]] = {}
        self.tidy = True  # false once something could not be removed
        self._subjects: dict[Target, Subject | Infrastructure] = {}
        self._runtimes: list[Runtime] = []
        self.gpus = GpuPool(settings.gpus, lambda: self.workspace.folder)

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace()

    def subject(self, target: Target) -> Subject | Infrastructure:
        """The target, prepared once, or the reason why it could not be."""
        if target not in self._subjects:
            try:
                installation = target.prepare(self.workspace)
                self._runtimes.append(installation.runtime)
                self._subjects[target] = Subject(target, installation, self.workspace, self.settings)
            except Infrastructure as problem:
                self._subjects[target] = problem
            except OSError as error:
                self._subjects[target] = Infrastructure(f"Could not prepare {target.name}: {error}")
        return self._subjects[target]

    def close(self) -> None:
        try:
            self.held.release()
            for runtime in self._runtimes:
                runtime.close()
        except Infrastructure:
            self.tidy = False
        finally:
            self.gpus.close()
            if "workspace" in vars(self):
                vars(self).pop("workspace").close(jobs_are_gone=self.tidy)
