"""Samples GPU memory before and after a server loads its models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tritoncheck.deployment.attribution import Readings, attribute
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.gpus.lease import Lease
from tritoncheck.gpus.machine import Sample
from tritoncheck.judges.placement_evidence import GpuMemory
from tritoncheck.models.served import ServedModel
from tritoncheck.support.errors import NotRun

_FULLEST = 0.9  # of a GPU that two servers share


class GpuWatch:
    def __init__(self, lease: Lease | None, context_bytes: int | None, evidence: ServerEvidence) -> None:
        self._lease = lease
        self._context_bytes = context_bytes
        self._evidence = evidence
        self._around_load: dict[str, tuple[Sample, Sample]] = {}
        self._loaded_at_start = False
        self.gpus = [device.uuid for device in lease.devices] if lease else []

    def sample(self, moment: str | None) -> Sample:
        """Reads the GPUs. The reading is kept as evidence if its moment is named."""
        if not self._lease:
            return {}
        sample = self._lease.machine.sample()
        if moment:
            self._evidence.keep_json("gpu-samples.jsonl", {"moment": moment, "devices": sample})
        return sample

    @contextmanager
    def loading(self, names: Sequence[str], *, at_start: bool) -> Iterator[None]:
        before = self.sample(f"before loading {', '.join(names) or 'nothing'}")
        yield
        after = self.sample(f"after loading {', '.join(names) or 'nothing'}")
        self._around_load |= dict.fromkeys(names, (before, after))
        self._loaded_at_start = at_start

    def bytes_used(self, *, keep: bool = True) -> int:
        sample = self.sample("measuring use" if keep else None)
        used = [sample[gpu].used for gpu in self.gpus]
        if not used or None in used:
            raise NotRun("NVML does not say how much GPU memory is used")
        return sum(filter(None, used))

    def held_by(self, models: Sequence[ServedModel], tree: ProcessTree) -> int | None:
        """Returns the GPU memory of these models, with the contexts of their own processes. None if it is not known."""
        now, ours = self.sample(None), {process.pid for process in tree.processes}
        listed = [(pid, size) for gpu in self.gpus for pid, size in now[gpu].processes.items() if pid in ours]
        if listed and all(size for _, size in listed) and (stubs := tree.stubs(model.name for model in models)):
            family = tree.family(stubs)
            return sum(size or 0 for pid, size in listed if pid in family)
        return self._growth_in_loading(models, len(tree.ranks))

    def _growth_in_loading(self, models: Sequence[ServedModel], ranks: int) -> int | None:
        loads = {id(around): around for model in models if (around := self._around_load.get(model.name))}.values()
        used = [(before[gpu].used, after[gpu].used) for before, after in loads for gpu in self.gpus]
        if not used or self._context_bytes is None or any(None in pair for pair in used):
            return None
        servers_own = ranks * len(self.gpus) * self._context_bytes if self._loaded_at_start else 0
        return max(sum((after or 0) - (before or 0) for before, after in used) - servers_own, 0)

    def has_room_for_as_much_again(self) -> bool:
        if not self._lease:
            return True
        sample, describe = self.sample(None), self._lease.machine.describe
        sizes = [(sample[device.uuid].used, describe(device).memory_bytes) for device in self._lease.devices]
        return all(used is not None and total and used * 2 <= total * _FULLEST for used, total in sizes)

    def memory(self, models: Sequence[ServedModel], tree: ProcessTree) -> GpuMemory:
        now = self.sample("measuring placement")
        readings = Readings(self.gpus, self._context_bytes, tree, now, self._around_load, self._loaded_at_start)
        memory = attribute(models, readings) if self.gpus else GpuMemory([])
        self._evidence.keep_json("gpu-samples.jsonl", {"processes": tree.processes, "attributed": memory})
        return memory
