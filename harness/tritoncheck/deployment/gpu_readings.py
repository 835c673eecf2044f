"""Holds what NVML has said of one server's GPUs, from which each model's share is worked out."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Literal

from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.gpus.machine import Sample
from tritoncheck.targets.idle import IdleServer

Activity = Literal["starting", "loading", "answering"]


@dataclass(frozen=True)
class Turn:
    """A time in which only these models were at work, so that any memory that was taken is theirs."""

    models: Sequence[str]
    activity: Activity
    before: Sample
    after: Sample
    was_served: bool = False  # the first of them has answered a request in it


@dataclass(frozen=True)
class Readings:
    gpus: Sequence[str]
    idle: IdleServer
    tree: ProcessTree
    now: Sample
    turns: Sequence[Turn] = ()

    @property
    def lists_our_processes(self) -> bool:
        """Tells whether NVML shows the server on each GPU, and gives the size of each of its processes."""
        ours = self.tree.pids
        listed = [self.now[gpu].processes for gpu in self.gpus]
        sizes_are_known = all(size for on_gpu in listed for pid, size in on_gpu.items() if pid in ours)
        return bool(self.tree.ranks) and sizes_are_known and all(on_gpu.keys() & ours for on_gpu in listed)

    def idle_bytes(self, gpu: str) -> int:
        """Returns what the server's ranks would hold on that GPU with no model."""
        return len(self.tree.ranks) * self.idle.gpu_bytes.get(gpu, 0)

    def held_by(self, pids: Set[int]) -> int:
        return sum(listed_bytes(self.now, gpu, pids) for gpu in self.gpus)

    def beyond_idle(self, pids: Set[int]) -> int:
        """Returns what these processes hold beyond an idle server. They have to include the ranks."""
        return max(self.held_by(pids) - sum(map(self.idle_bytes, self.gpus)), 0)


def listed_bytes(sample: Sample, gpu: str, pids: Set[int]) -> int:
    return sum(size or 0 for pid, size in sample[gpu].processes.items() if pid in pids)
