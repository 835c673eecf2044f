"""Holds what one process keeps for a whole run: its workspace, GPUs, prepared targets and servers."""

from collections import defaultdict
from functools import cached_property

from tritoncheck.deployment.inspection import take_inventory
from tritoncheck.deployment.offered_flags import with_offered_flags
from tritoncheck.deployment.pool import ServerPool
from tritoncheck.deployment.python_trial import PythonProblem, try_python
from tritoncheck.gpus.pool import GpuPool
from tritoncheck.runtimes.base import Runtime
from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.settings.file import Settings
from tritoncheck.support import progress
from tritoncheck.support.errors import Infrastructure
from tritoncheck.targets.base import PreparedTarget, Target
from tritoncheck.targets.running import RunningServer


class Testbed:
    def __init__(self, settings: Settings, *, parallel: bool = False) -> None:
        self.settings = settings
        self.servers = ServerPool(settings, parallel=parallel)
        self.tidy = True  # false once something could not be removed
        # By target, the models that get no further kinds of request, since even their samples went badly.
        self.spared: dict[Target, set[str]] = defaultdict(set)
        self._prepared: dict[Target, PreparedTarget | Infrastructure] = {}
        self._python_trouble: dict[PreparedTarget, PythonProblem | None] = {}
        self._runtimes: list[Runtime] = []
        self.gpus = GpuPool(settings.gpus, lambda: self.workspace.folder)

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace()

    def prepare(self, target: Target) -> PreparedTarget | Infrastructure:
        """Returns the target, which is prepared only once, or the reason why it could not be."""
        if target not in self._prepared:
            try:
                with progress.step(f"preparing {target.name}"):
                    self._prepared[target] = self._examine(target)
            except Infrastructure as problem:
                self._prepared[target] = problem
            except OSError as error:
                self._prepared[target] = Infrastructure(f"Could not prepare {target.name}: {error}")
        return self._prepared[target]

    def require(self, target: Target) -> PreparedTarget:
        if isinstance(prepared := self.prepare(target), Infrastructure):
            raise prepared
        return prepared

    def _examine(self, target: Target) -> PreparedTarget:
        prepared = target.prepare(self.workspace)
        self._runtimes.append(prepared.runtime)
        if isinstance(target, RunningServer):
            prepared.inventory = self.servers.attached.discover(target)
        else:
            prepared.inventory = take_inventory(prepared, self.settings)
            prepared.inventory = with_offered_flags(prepared, self.settings)
        return prepared

    def python_trouble(self, target: PreparedTarget) -> PythonProblem | None:
        """Says what keeps the target from running Python models. It is tried only once, when that first matters."""
        if target not in self._python_trouble:
            self._python_trouble[target] = try_python(target, self.settings)
        return self._python_trouble[target]

    def close(self) -> None:
        try:
            self.servers.release()
            for runtime in self._runtimes:
                runtime.close()
        except Infrastructure:
            self.tidy = False
        finally:
            self.gpus.close()
            if "workspace" in vars(self):
                vars(self).pop("workspace").close(jobs_are_gone=self.tidy)
