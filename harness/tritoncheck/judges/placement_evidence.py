"""Describes the GPU memory that each model holds, which is the evidence for its placement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class OwnedMemory:
    owner: str
    net: Mapping[str, int]  # bytes by device UUID
    is_rank: bool = False


@dataclass(frozen=True)
class ModelMemory:
    owners: Sequence[OwnedMemory]  # one per instance or rank where they can be told apart; none if unknown
    method: str
    context_bytes: int = 0
    least_bytes: int = 0
    configured: Sequence[int] = ()  # where its config puts it
    advice: Sequence[str] = ()
    gross_bytes: int | None = None  # with its contexts, where that is known

    @property
    def smallest_measurable(self) -> int:
        return max(self.context_bytes // 2, 1)

    @property
    def total(self) -> int:
        return sum(sum(owned.net.values()) for owned in self.owners)


@dataclass(frozen=True)
class GpuMemory:
    gpus: Sequence[str]  # the check's, in its order
    models: Mapping[str, ModelMemory] = field(default_factory=dict)
