"""Defines where a server's text models come from: an engine, or the user's own repository."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from tritoncheck.models.served import ServedModel
from tritoncheck.record.schema import Gpu
from tritoncheck.settings.file import Settings
from tritoncheck.targets.inventory import Inventory

# What an engine or one of its releases may lack. A check names these in `needs(features=...)`.
Feature = Literal[
    "pinning",
    "ranks",
    "ucx",
    "graceful_exit",
    "streaming",
    "cancellation",
    "unloading",
    "in_flight_metric",
    "kv_cache_metric",
    "sampling_parameters",
    "token_counts",
    "engine_process",
    "lora",
    "token_ids",
]

LLM_API_IS_UNFIT = "the OpenAI frontend sends tensors that the LLM API model does not have"


@dataclass(frozen=True)
class Llm:
    """A text model, served by whichever engine is under test."""

    name: str = "llm"
    gpu: int | None = None  # pinned to this one of the check's GPUs
    ranks: int = 1  # split over the check's first GPUs
    batch_size: int = 8
    reloaded: bool = False  # the check will load it again after an unload
    killed: bool = False  # the check will kill its engine's process, which is named EngineCore
    health_check: bool = False  # it unloads itself once its engine has died
    adapter: str | None = None  # the name of a LoRA adapter to serve beside it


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
class ServerSite:
    """Describes the server that is about to start. Every path here is the same inside a container."""

    repository: Path
    gpus: Sequence[Gpu]  # in the server's order; empty on a CPU
    confined: bool  # overwriting CUDA_VISIBLE_DEVICES with a number cannot reach a GPU outside `gpus`
    run: Tool
    own_network: bool = True  # if not, a server that opens ports can be reached only at the loopback address
    own_files: bool = False  # it sees only those of this machine's files that are mounted
    can_overlay: Callable[[Path], bool] = lambda _: False  # whether the server can be given an overlay of a folder


class ModelSource(ABC):
    stand_in: ClassVar[bool] = False
    replaces_llms: ClassVar[bool] = False  # it brings its own models, whichever `Llm` a check asks for

    def __init__(self, inventory: Inventory, settings: Settings) -> None:
        self.inventory = inventory
        self.settings = settings

    @abstractmethod
    def lacks(self, feature: Feature) -> str | None:
        """Says why this source is known not to have the feature. This is never found out by probing."""

    @abstractmethod
    def deploy(self, llms: Sequence[Llm], site: ServerSite) -> list[ServedModel]:
        """Writes the models into `site.repository`. They will load one after another."""

    def cannot_load(self) -> str | None:
        """Says why the target's packages are known to keep any model from loading, and how to cure that."""
        return None

    def why_unfit_for_the_frontend(self) -> str | None:
        """Says why the OpenAI frontend cannot ask its models."""
        return None

    @property
    def has_separate_models(self) -> bool:
        """Tells whether some of its models are worth testing when another does not load."""
        return False

    def fetch(self) -> None:  # noqa: B027 (optional)
        """Downloads what `deploy` will need. It is called before any GPU is leased."""

    def settle(self, served: Sequence[ServedModel], read_config: Callable[[str], Any]) -> Sequence[ServedModel]:
        """Adds what only the running server can tell about the models."""
        return served

    def settle_from_files(self, served: Sequence[ServedModel]) -> Sequence[ServedModel]:
        """Takes the place of `settle` behind the OpenAI frontend, which tells nothing about the models."""
        return served

    def gpus_needed(self, by_check: int) -> int:
        return by_check

    def falls_back_to_the_cpu(self) -> bool:
        """Tells whether its models, if they need no certain number of GPUs, are at home on a machine with none."""
        return False

    def advice_without_gpus(self) -> str | None:
        return None

    def needs_first_gpus(self, features: Sequence[Feature]) -> bool:
        """Tells whether, in a check with these features, a model overwrites CUDA_VISIBLE_DEVICES with a number."""
        return False

    def runs_vllm(self) -> bool:
        return False

    def uses_gpu(self) -> bool:
        """Tells whether to take a GPU, if there is one, for a check that needs none."""
        return True
