"""Says how `tritonserver` is started and watched. `frontend.py` overrides what differs for the OpenAI frontend."""

from collections.abc import Callable, Sequence, Set
from contextlib import ExitStack
from typing import ClassVar

from tritoncheck.client.endpoint import Ports
from tritoncheck.client.model_status import ModelStatus
from tritoncheck.deployment.command import ServerOptions, rank_flag, server_command
from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.models.served import ServedModel
from tritoncheck.models.source import ModelSource
from tritoncheck.runtimes.base import Process
from tritoncheck.support.flag_names import FRONTEND_FLAGS, SERVER_FLAGS
from tritoncheck.support.flags import Flag
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.targets.inventory import Inventory


class ServerProgram:
    live_path: ClassVar[str] = "/v2/health/live"
    status: ClassVar[type[ModelStatus]] = ModelStatus
    serves_grpc: ClassVar[bool] = True
    controls_models: ClassVar[bool] = True  # it can load them one at a time, and go on without those that fail

    def why_absent(self, target: PreparedTarget) -> str | None:
        """Says why the target has no such program to start."""
        return None

    def require_fit(self, target: PreparedTarget, source: ModelSource | None) -> None:
        """Raises unless it can serve these models on this target."""

    def known_flags(self, inventory: Inventory) -> Set[str]:
        """Returns those that `server.flags` may hold: its own, and the other program's."""
        return SERVER_FLAGS | inventory.server_flags | FRONTEND_FLAGS | inventory.frontend_flags

    def why_not_given(self, flag: Flag, inventory: Inventory) -> str | None:
        """A `tritonserver` that is too old or too new for its flag still gets it, and fails as production would."""
        is_its_own = flag.name in SERVER_FLAGS | inventory.server_flags
        return None if is_its_own else "only the OpenAI frontend takes that, with --frontend openai"

    def taken_of(self, flags: Sequence[str], inventory: Inventory) -> Sequence[str]:
        """Returns those of the flags, which the harness or a model has chosen, that it takes."""
        return flags

    def flags_when_idle(self, users: Sequence[str]) -> Sequence[str]:
        """Returns those of the user's flags that are for a `tritonserver` with no model, which stands in for it."""
        return users

    def arrange(
        self, served: Sequence[ServedModel], source: ModelSource | None, options: ServerOptions
    ) -> tuple[Sequence[ServedModel], ServerOptions]:
        """Returns the models as its clients reach them, and the options that start it."""
        return served, options

    def settle(
        self, loaded: Sequence[ServedModel], source: ModelSource, read_config: Callable[[str], object]
    ) -> Sequence[ServedModel]:
        """Adds what it can tell about the models once it runs."""
        return source.settle(loaded, read_config)

    def command(self, home: str, name: str, options: ServerOptions, address: str, ports: Ports) -> list[str]:
        return server_command(home, name, options, address, ports)

    def ports_to_ask(self, reserved: Ports) -> Ports:
        return reserved

    def tree(self, processes: Sequence[Process], name: str, options: ServerOptions) -> ProcessTree:
        ranks = range(options.mpi.ranks if options.mpi else 1)
        return ProcessTree(processes, [rank_flag(name, rank) for rank in ranks], options.repositories)

    def plan_clean_up(self, tree: Callable[[], ProcessTree], resources: ExitStack) -> None:
        """Sees to it that what it leaves, and that is not named after its job, is removed with the `resources`."""


TRITONSERVER = ServerProgram()
