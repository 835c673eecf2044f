"""Reaches files and system shared memory as the server sees them, even inside a container."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tritoncheck.client.http import own_request
from tritoncheck.client.replies import Response
from tritoncheck.client.tensors import InSharedMemory
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.support.errors import NotRun


@dataclass(frozen=True)
class Region:
    """A stretch of a shared-memory file. The offsets that its methods take count from its own start."""

    _server: ServerProcess
    _file: Path
    name: str
    key: str
    size: int
    _start: int = 0

    @classmethod
    def create(cls, server: ServerProcess, name: str, size: int) -> "Region":
        # The key starts with the job's name, so that the region is removed with the server.
        key = f"/{server.name}_{name}"
        with reaching(server, f"/dev/shm{key}") as file:
            file.write_bytes(bytes(size))
            file.chmod(0o666)
        return cls(server, file, name, key, size)

    def part(self, name: str, offset: int, size: int) -> "Region":
        """Returns another region in the same file."""
        return replace(self, name=name, size=size, _start=self._start + offset)

    @property
    def registration(self) -> dict[str, Any]:
        """The body of the request that registers this region."""
        return {"key": self.key, "offset": self._start, "byte_size": self.size}

    def register(self) -> Response:
        return self._post("register", self.registration)

    def unregister(self) -> Response:
        return self._post("unregister", None)

    def holding(self, values: Any, offset: int = 0) -> InSharedMemory:
        """Returns an input whose values are written to this region when its request is sent."""

        def store(data: bytes) -> dict[str, Any]:
            self.write(data, offset)
            return self.parameters(len(data), offset)

        return InSharedMemory(values, store)

    def parameters(self, size: int | None = None, offset: int = 0) -> dict[str, Any]:
        """Returns the request parameters for a tensor that is stored in this region."""
        return {
            "shared_memory_region": self.name,
            "shared_memory_byte_size": self.size if size is None else size,
            "shared_memory_offset": offset,
        }

    def read(self) -> bytes:
        return self._file.read_bytes()[self._start : self._start + self.size]

    def write(self, data: bytes, offset: int = 0) -> None:
        with self._file.open("r+b") as file:
            file.seek(self._start + offset)
            file.write(data)

    def remove(self) -> None:
        self._file.unlink()

    def _post(self, action: str, body: Any) -> Response:
        return own_request(self._server.endpoint, "POST", f"/v2/systemsharedmemory/region/{self.name}/{action}", body)


@contextmanager
def reaching(server: ServerProcess, path: str) -> Iterator[Path]:
    """Yields the path at which this process finds the file that the server calls `path`."""
    if server.asked_to_end and server.job.leaves_processes:
        yield server.folder / path
        return
    if server.asked_to_end and server.job.exit_code() is not None:
        raise NotRun(f"a container takes its files with it, so look for {path} with --runtime process")
    server.require_alive(f"before {path} could be reached")
    leader = server.tree().ranks[0]
    try:
        yield Path(f"/proc/{leader.pid}", "root" if path.startswith("/") else "cwd", path.lstrip("/"))
    except PermissionError:
        raise NotRun(f"only root, or the container's own user, can reach {path} in a container") from None
