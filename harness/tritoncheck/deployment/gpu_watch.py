"""Samples GPU memory as a server's models load and answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tritoncheck.deployment.attribution import attribute
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.gpu_readings import Activity, Readings, Turn
from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.gpus.lease import Lease
from tritoncheck.gpus.machine import Sample
from tritoncheck.judges.placement_evidence import LEAST_IN_THE_SERVER, GpuMemory
from tritoncheck.models.served import ServedModel
from tritoncheck.support.errors import NotRun
from tritoncheck.targets.idle import IdleServer

_FULLEST = 0.9  # of a GPU that two servers share


class GpuWatch:
    def __init__(self, lease: Lease | None, idle: IdleServer, evidence: ServerEvidence) -> None:
        self._lease = lease
        self._idle = idle
        self._evidence = evidence
        self._turns: list[Turn] = []
        self._asking: Turn | None = None  # the turn that has not ended yet
        self.gpus = [device.uuid for device in lease.devices] if lease else []
        if lease:
            lease.servers.add(self)

    def close(self) -> None:
        if self._lease:
            self._lease.servers.discard(self)

    def sample(self, moment: str | None) -> Sample:
        """Reads the GPUs. The reading is kept as evidence if its moment is named."""
        if not self._lease:
            return {}
        sample = self._lease.machine.sample()
        if moment:
            self._evidence.keep_json("gpu-samples.jsonl", {"moment": moment, "devices": sample})
        return sample

    @contextmanager
    def loading(self, names: Sequence[str], activity: Activity) -> Iterator[None]:
        before = self.sample(f"before loading {', '.join(names) or 'nothing'}")
        yield
        after = self.sample(f"after loading {', '.join(names) or 'nothing'}")
        self._turns.append(Turn(names, activity, before, after))

    def begin_asking(self, names: Sequence[str]) -> None:
        """Ends the last turn. Many backends take their memory only at a model's first request."""
        now = self.sample(f"before asking {', '.join(names) or 'nothing'}")
        self._turns = self._turns_until(now)
        self._asking = Turn(names, "answering", now, now)

    def note_an_answer(self, name: str) -> None:
        if self._asking and name in self._asking.models[:1]:
            self._asking = replace(self._asking, was_served=True)

    def bytes_used(self) -> int:
        sample = self.sample("measuring use")
        used = [sample[gpu].used for gpu in self.gpus]
        if not used or None in used:
            raise NotRun("NVML does not say how much GPU memory is used")
        return sum(filter(None, used))

    def held_by_the_server(self, tree: ProcessTree) -> int | None:
        """Returns what all its processes hold beyond a server with no model. None if that is not known."""
        return self._of_the_server(self._readings(tree))

    def held_by(self, parts: Sequence[ServedModel], others: Sequence[ServedModel], tree: ProcessTree) -> int | None:
        """Returns what these models hold, with their stubs' contexts. None if it cannot be told from the others'."""
        readings = self._readings(tree)
        rivals = [other for other in others if other.may_use_a_gpu]
        if not (self._idle.gpu_bytes and readings.lists_our_processes):
            return None if rivals else self._of_the_server(readings)
        in_stubs = readings.held_by(tree.family(tree.stubs(part.name for part in parts)))
        in_the_server = readings.beyond_idle(tree.outside_stubs)
        if in_the_server < LEAST_IN_THE_SERVER or not any(part.is_in_the_server for part in parts):
            return in_stubs
        return None if any(rival.is_in_the_server for rival in rivals) else in_stubs + in_the_server

    def has_room_for_as_much_again(self) -> bool:
        if not self._lease:
            return True
        sample, describe = self.sample(None), self._lease.machine.describe
        sizes = [(sample[device.uuid].used, describe(device).memory_bytes) for device in self._lease.devices]
        return all(used is not None and total and used * 2 <= total * _FULLEST for used, total in sizes)

    def memory(self, models: Sequence[ServedModel], tree: ProcessTree) -> GpuMemory:
        memory = attribute(models, self._readings(tree, "measuring placement")) if self.gpus else GpuMemory([])
        self._evidence.keep_json("gpu-samples.jsonl", {"processes": tree.processes, "attributed": memory})
        return memory

    def _readings(self, tree: ProcessTree, moment: str | None = None) -> Readings:
        now = self.sample(moment)
        return Readings(self.gpus, self._idle, tree, now, self._turns_until(now))

    def _turns_until(self, now: Sample) -> list[Turn]:
        return [*self._turns, replace(self._asking, after=now)] if self._asking else self._turns

    def _of_the_server(self, readings: Readings) -> int | None:
        if not (self._lease and self._idle.gpu_bytes):
            return None
        if readings.lists_our_processes:
            return readings.beyond_idle(readings.tree.pids)
        if self._lease.servers != {self} or any(readings.now[gpu].used is None for gpu in self.gpus):
            return None
        grown = sum(readings.now[gpu].held - self._lease.at_first[gpu].held for gpu in self.gpus)
        return max(grown - sum(map(readings.idle_bytes, self.gpus)), 0)
