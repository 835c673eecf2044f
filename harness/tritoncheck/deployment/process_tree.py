"""Tells a server's ranks and stubs apart among its processes."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path, PurePath

from tritoncheck.runtimes.base import Process

STUB = "triton_python_backend_stub"


@dataclass(frozen=True)
class ProcessTree:
    processes: Sequence[Process]
    rank_flags: Sequence[str]  # for each rank, a flag that it alone was given
    repositories: Sequence[Path]
    program: str = "tritonserver"  # a part of the name of the program that each rank runs

    @property
    def ranks(self) -> list[Process]:
        """The tritonserver process of each rank, in order. Forks that have not yet run a program are left out."""
        servers = [p for p in self.processes if p.command and self.program in PurePath(p.command[0]).name]
        ranked = [server for flag in self.rank_flags for server in servers if flag in server.command]
        return [server for server in ranked if all(server.parent != other.pid for other in ranked)]

    @property
    def all_stubs(self) -> list[Process]:
        return [process for process in self.processes if process.command[1:] and STUB in process.command[0]]

    @property
    def pids(self) -> set[int]:
        return {process.pid for process in self.processes}

    @property
    def outside_stubs(self) -> set[int]:
        """The pids of the server itself, and of the workers that are no stub's."""
        return self.pids - self.family(self.all_stubs)

    def family(self, roots: Iterable[Process], without: Set[int] = frozenset()) -> set[int]:
        """Returns the pids of these processes and their descendants, short of those in `without` and theirs."""
        found = {root.pid for root in roots}
        while children := {p.pid for p in self.processes if p.parent in found} - found - without:
            found |= children
        return found

    def stubs(self, models: Iterable[str]) -> list[Process]:
        """Returns the Python backend's process for each instance of these models, also once they are orphans."""
        folders = [repository / model for model in models for repository in self.repositories]
        parents = {rank.pid for rank in self.ranks}
        return [
            stub
            for stub in self.all_stubs
            if (stub.parent in parents or not parents) and any(map(PurePath(stub.command[1]).is_relative_to, folders))
        ]
