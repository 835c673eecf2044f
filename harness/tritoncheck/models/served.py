"""Describes a model that has been written into a server's repository."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tritoncheck.models.private_copy import PrivateCopy
from tritoncheck.text.route import TextRoute

# Without these variables, ranks listen at the machine's own address.
ON_LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_HOST_IP": "127.0.0.1",
    "HOST_IP": "127.0.0.1",  # its name in vLLM 0.4.0
}

# The LLM API spawns its workers through MPI. Without mpirun, these say what its flags would, to Open MPI 4 and 5.
WITHOUT_MPIRUN = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_ALLOW_RUN_AS_ROOT": "1",
    "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@dataclass(frozen=True)
class Mpi:
    """Describes how to run one tritonserver per rank under `mpirun`. Only rank 0 serves requests."""

    ranks: int
    worker_flags: Sequence[str] = ()  # for every rank but 0


@dataclass(frozen=True)
class ServedModel:
    """A model that has been written into a repository."""

    name: str  # what the case calls it
    triton_models: Sequence[str]  # in the order that they load; all must become READY
    text: TextRoute | None = None
    gpus: Sequence[int] = ()  # where its config puts each instance or rank; empty if it does not say
    weights_in: Literal["stub", "server"] = "stub"  # a Python stub and its children, or tritonserver itself
    may_use_a_gpu: bool = True
    backend: str | None = None
    least_gpu_bytes: int = 0  # with less than this it cannot be on a GPU; 0 if unknown
    repository: int = 0  # which of the server's repositories it is in
    mpi: Mpi | None = None
    flags: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Path] = ()  # read-only
    auto_complete: bool = True  # turning it off saves a second for each Python model
    opens_ports: bool = False  # it listens on all interfaces, so it has to be kept off the network
    compiles: bool = False  # it compiles kernels as it loads, which are worth keeping
    start_seconds: float = 600  # this long without progress is a hang
    notes: Sequence[str] = ()
    folder: Path | None = None  # the user's own, for one of the user's models
    copy: PrivateCopy | None = None  # of the user's repositories
    loads_at_start: bool = False  # it must not be loaded in its turn, in explicit mode
    cannot_be_prompted: str | None = None  # the reason, for a text model that lacks an input
    cannot_load: str | None = None  # the reason, if that is known before the server starts
    steps: Sequence[str] = ()  # the models that it passes its requests through
    calls_models: bool = False  # its code may ask any other, as business logic does
    is_only_a_step: bool = False  # it gets requests only through the models that use it

    @property
    def is_in_the_server(self) -> bool:
        """Tells whether it has memory in processes that do not show whose it is, as MPI's workers do not either."""
        if self.weights_in == "server":
            return not self.steps
        return self.mpi is not None and self.may_use_a_gpu


def mounts_for(folder: Path) -> list[Path]:
    """Returns the folder and those that its links lead to, since a Hugging Face snapshot holds only links."""
    linked = {path.resolve().parent for path in folder.rglob("*") if path.is_symlink() and path.exists()}
    return [folder, *sorted(parent for parent in linked if not parent.is_relative_to(folder))]
