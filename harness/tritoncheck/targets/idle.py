"""Describes what a target's server holds before it has any model."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class IdleServer:
    host_bytes: int | None = None  # None if its processes cannot be seen
    gpu_bytes: Mapping[str, int] = field(default_factory=dict)  # by UUID, where NVML says: its context and its pool
    context_bytes: int | None = None  # what any other process pays for using a GPU
