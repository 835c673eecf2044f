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


class GpuWatch:
    def __init__(self, lease: Lease | None, context_bytes: int | None, evidence: ServerEvidence) -> None:
        self._lease = lease
        self._context_bytes = context_bytes
        self._evidence = evidence
        self._around_load: dict[str, tuple[Sample, Sample]] = {}
        self._loaded_at_start = False
        self.gpus = [device.uuid for device in lease.devices] if lease else []

    def sample(self, moment: str) -> Sample:
        if not self._lease:
            return {}
        sample = self._lease.machine.sample()
        self._evidence.keep_json("gpu-samples.jsonl", {"moment": moment, "devices": sample})
        return sample

    @contextmanager
    def loading(self, names: Sequence[str], *, at_start: bool) -> Iterator[None]:
        before = self.sample(f"before loading {', '.join(names) or 'nothing'}")
        yield
        after = self.sample(f"after loading {', '.join(names) or 'nothing'}")
        self._around_load |= dict.fromkeys(names, (before, after))
        self._loaded_at_start = at_start

    def bytes_used(self) -> int:
        sample = self.sample("measuring use")
        used = [sample[gpu].used for gpu in self.gpus]
        if not used or None in used:
            raise NotRun("NVML does not say how much GPU memory is used")
        return sum(filter(None, used))

    def memory(self, models: Sequence[ServedModel], tree: ProcessTree) -> GpuMemory:
        now = self.sample("measuring placement")
        readings = Readings(self.gpus, self._context_bytes, tree, now, self._around_load, self._loaded_at_start)
        memory = attribute(models, readings) if self.gpus else GpuMemory([])
        self._evidence.keep_json("gpu-samples.jsonl", {"processes": tree.processes, "attributed": memory})
        return memory
