"""What a case asks of an engine, and what the engine gives back."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from tritoncheck.record import Gpu
from tritoncheck.settings import Settings

# What an engine or one of its releases may lack. A check names these in `needs(feature=...)`.
Feature = Literal[
    "pinning", "ranks", "ucx", "graceful_exit", "cancellation", "unloading", "in_flight_metric", "kv_cache_metric"
]

STALLS_IN_A_REPLY = 5  # a reply for text may take this many times `timeouts.stall` in all


def release_of(version: str) -> tuple[int, ...]:
    """The leading numbers of a version such as "0.8.1+nv25.4", to compare. Without any it counts as the newest."""
    numbers = re.match(r"\d+(\.\d+)+", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else (sys.maxsize,)


@dataclass(frozen=True)
class Llm:
    """A text model, served by whichever engine is under test."""

    name: str = "llm"
    gpu: int | None = None  # pinned to this one of the check's GPUs
    ranks: int = 1  # split over the check's first GPUs
    batch_size: int = 8


@dataclass(frozen=True)
class Inventory:
    """What was found inside a target."""

    server_version: str
    backends: Mapping[str, Sequence[str]]  # each with the names of its files
    packages: Mapping[str, str]  # the versions of those Python packages that engines asked about
    paths: frozenset[str]  # those paths and programs that engines asked about, if they exist
    digest: str | None = None
    embedded: bool = False


class Tool(Protocol):
    def __call__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        read_only: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        seconds: float = 3600,
    ) -> str:
        """Runs a program of the target on the check's GPUs, as the current user, and returns its output.

        Folders keep their paths. The output is kept as evidence, and a failure ends the check.
        """


@dataclass(frozen=True)
class Site:
    """The server that is about to start. Every path here is the same inside a container."""

    repository: Path
    gpus: Sequence[Gpu]  # in the server's order; empty on a CPU
    confined: bool  # overwriting CUDA_VISIBLE_DEVICES with a number cannot reach a GPU outside `gpus`
    run: Tool
    own_network: bool = True  # if not, a server that opens ports can be reached only at the loopback address
    can_overlay: Callable[[Path], bool] = lambda _: False  # whether the server can be given an overlay of a folder


class Dialect(Protocol):
    """The tensors of a text model."""

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: float) -> dict[str, Any]:
        """Input values by tensor name, for greedy decoding of exactly `max_tokens` where the engine can force that.

        `sampling` may override `temperature` or `top_p`.
        """

    def text(self, prompt: str, chunks: Sequence[str]) -> str:
        """The generated text without the prompt, given the `text_output` of each response."""


@dataclass(frozen=True)
class Series:
    """A gauge on the metrics port."""

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TextModel:
    triton_model: str  # the one that takes the prompt
    dialect: Dialect
    streams: bool = True
    batch_size: int | None = None
    context_tokens: int | None = None  # prompt and reply together
    tokens_per_number: int = 5  # in " 412,"
    counts: bool = False  # it is known to continue a count rightly
    stall_seconds: float = 120  # this long without a token on any stream is a stall
    series: Mapping[Feature, Series] = field(default_factory=dict)
    # Other Triton models that take the same prompt to the same engine, by kind: "bls".
    other_routes: Mapping[str, "TextModel"] = field(default_factory=dict)


@dataclass(frozen=True)
class Mpi:
    """One tritonserver per rank, under `mpirun`. Only rank 0 serves requests."""

    ranks: int
    options: Sequence[str] = ()  # for mpirun
    worker_flags: Sequence[str] = ()  # for every rank but 0


@dataclass(frozen=True)
class Deployed:
    """A model that has been written into a repository."""

    name: str  # what the case calls it
    triton_models: Sequence[str]  # in the order that they load; all must become READY
    text: TextModel | None = None
    gpus: Sequence[int] = ()  # where its config puts each instance or rank; empty if it does not say
    weights_in: Literal["stub", "server"] = "stub"  # a Python stub and its children, or tritonserver itself
    least_gpu_bytes: int = 0  # with less than this it cannot be on a GPU; 0 if unknown
    repository: int = 0  # which of the server's repositories it is in
    mpi: Mpi | None = None
    flags: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Path] = ()  # read-only
    auto_complete: bool = True  # turning it off saves a second for each Python model
    opens_ports: bool = False  # it listens on all interfaces, so it has to be fenced in
    start_seconds: float = 600  # this long without progress is a hang
    notes: Sequence[str] = ()
    overlays: Mapping[Path, Path] = field(default_factory=dict)  # by folder in the repository, the one under it
    cannot_be_prompted: str | None = None  # why not, if it is a text model all the same


class Engine(ABC):
    name: ClassVar[str]
    stand_in: ClassVar[bool] = False
    # What to look for in a target: Python packages, and absolute paths or programs on PATH.
    packages: ClassVar[Sequence[str]] = ()
    paths: ClassVar[Sequence[str]] = ()

    def __init__(self, inventory: Inventory, settings: Settings, fault: str | None = None) -> None:
        self.inventory = inventory
        self.settings = settings
        self.fault = fault

    @abstractmethod
    def version(self) -> str | None:
        """None if the target does not have this engine."""

    @abstractmethod
    def lacks(self, feature: Feature) -> str | None:
        """Why this release is known not to have the feature. Never found by probing."""

    @abstractmethod
    def deploy(self, llms: Sequence[Llm], site: Site) -> list[Deployed]:
        """Writes the models into `site.repository`. They will load one after another."""

    def fetch(self) -> None:  # noqa: B027 (optional)
        """Downloads what `deploy` will need. It is called before any GPU is leased."""

    def gpus_needed(self, by_check: int) -> int:
        return by_check

    def uses_gpu(self) -> bool:
        """Whether to take a GPU, if there is one, for a check that needs none."""
        return True
