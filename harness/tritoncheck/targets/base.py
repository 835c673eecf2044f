"""Defines a target before and after it has been prepared."""

import platform
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from tritoncheck.record.schema import TargetRecord
from tritoncheck.runtimes.base import Runtime
from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.versions import in_range
from tritoncheck.targets.idle import IdleServer
from tritoncheck.targets.inventory import Inventory


@dataclass(frozen=True)
class Target(ABC):
    """A Triton as the user named it. Nothing has been downloaded or started yet."""

    kind: ClassVar[Literal["embedded", "image", "install", "address"]]
    name: str
    runtime: str

    @property
    def image(self) -> str | None:
        """The image that preparing this target needs, if it runs in a container."""
        return None

    @abstractmethod
    def prepare(self, workspace: Workspace) -> "PreparedTarget":
        """Downloads and builds whatever is missing."""

    def record(self) -> TargetRecord:
        return TargetRecord(name=self.name, kind=self.kind, runtime=self.runtime)


@dataclass(eq=False)
class PreparedTarget:
    """A Triton that is ready to start."""

    target: Target
    workspace: Workspace
    runtime: Runtime
    home: str  # has bin/tritonserver and backends/, as the runtime sees it
    digest: str | None
    inventory: Inventory = field(init=False)  # the testbed fills this in, by looking inside
    idle: dict[Hashable, IdleServer] = field(default_factory=dict)  # as measured so far, by GPUs and flags

    def lacks_ensembles(self) -> str | None:
        """Says why the target is known to be built without ensembles. Only NVIDIA's early vLLM images were."""
        is_vllms_image = self.target.kind == "image" and self.inventory.backends.keys() == {"python", "vllm"}
        if is_vllms_image and in_range(self.inventory.server_version, "<2.51"):
            return "the vLLM image has ensembles from 24.10 on"
        return None

    def record(self) -> TargetRecord:
        found = {"digest": self.digest, "server_version": self.inventory.server_version}
        return self.target.record().model_copy(update=found)


def require_linux() -> None:
    """Raises unless this is Linux.

    Even with Docker, a server's processes and GPUs are measured through this machine's kernel.
    """
    if platform.system() != "Linux":
        raise Infrastructure(
            f"Triton can be tested only on Linux, and this is {platform.system()}. Run the cases on a Linux machine "
            "or VM. Here you can use `tritoncheck list`, `diagnose`, `report` and `signoff`."
        )
