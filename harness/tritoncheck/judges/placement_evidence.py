"""Describes the GPU memory that each model holds, which is the evidence for its placement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

LEAST_IN_THE_SERVER = 4 << 20  # the driver hands out 2 MiB at a time, and a stream may cost that


@dataclass(frozen=True)
class OwnedMemory:
    owner: str
    net: Mapping[str, int]  # bytes by device UUID
    is_rank: bool = False


@dataclass(frozen=True)
class UnclearMemory:
    """What was taken on one GPU while a model may have been answering beside others."""

    gpu: str
    size: int
    candidates: Sequence[str]  # the models that may have taken it
    is_meant: bool  # one of them belongs on that GPU
    may_be_its_first: bool  # this model had not yet answered alone, so it may be what it takes at its first request


@dataclass(frozen=True)
class ModelMemory:
    owners: Sequence[OwnedMemory]  # one per instance or rank where they can be told apart; none if unknown
    method: str
    context_bytes: int = 0
    least_bytes: int = 0
    configured: Sequence[int] = ()  # where its config puts it
    advice: Sequence[str] = ()
    gross_bytes: int | None = None  # with its contexts, where that is known
    is_in_the_server: bool = False  # so it has no context of its own
    pooled_on: Sequence[str] = ()  # the GPUs on which it would fit into what its backend had taken for others
    unclear: Sequence[UnclearMemory] = ()
    together_with: Sequence[str] = ()  # the models whose memory is counted with its own

    @property
    def smallest_measurable(self) -> int:
        return LEAST_IN_THE_SERVER if self.is_in_the_server else max(self.context_bytes // 2, 1)

    @property
    def kernels_bytes(self) -> int:
        """The most that a backend's kernels and handles may add on a GPU, for whichever model comes there first."""
        return self.context_bytes // 2 if self.is_in_the_server else 0

    @property
    def unclear_bytes(self) -> int:
        return sum(each.size for each in self.unclear if each.may_be_its_first)

    @property
    def total(self) -> int:
        return sum(sum(owned.net.values()) for owned in self.owners)


@dataclass(frozen=True)
class GpuMemory:
    gpus: Sequence[str]  # the check's, in its order
    models: Mapping[str, ModelMemory] = field(default_factory=dict)
