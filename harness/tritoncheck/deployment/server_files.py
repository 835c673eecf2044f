"""Reaches files and system shared memory as the server sees them, even inside a container."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.support.errors import NotRun


class Region:
    def __init__(self, server: ServerProcess, name: str, size: int) -> None:
        self.name = name
        self.size = size
        # The key starts with the job's name, so that the region is removed with the server.
        self.key = f"/{server.name}_{name}"
        with reaching(server, f"/dev/shm{self.key}") as self._path:
            self._path.write_bytes(bytes(size))
            self._path.chmod(0o666)

    @property
    def registration(self) -> dict[str, Any]:
        """The body of the request that registers this region."""
        return {"key": self.key, "offset": 0, "byte_size": self.size}

    def parameters(self, size: int | None = None, offset: int = 0) -> dict[str, Any]:
        """Returns the request parameters for a tensor that is stored in this region."""
        return {
            "shared_memory_region": self.name,
            "shared_memory_byte_size": self.size if size is None else size,
            "shared_memory_offset": offset,
        }

    def read(self) -> bytes:
        return self._path.read_bytes()

    def write(self, data: bytes, offset: int = 0) -> None:
        with self._path.open("r+b") as file:
            file.seek(offset)
            file.write(data)


@contextmanager
def reaching(server: ServerProcess, path: str) -> Iterator[Path]:
    """Yields the path at which this process finds the file that the server calls `path`."""
    server.require_alive(f"before {path} could be reached")
    leader = server.tree().ranks[0]
    try:
        yield Path(f"/proc/{leader.pid}", "root" if path.startswith("/") else "cwd", path.lstrip("/"))
    except PermissionError:
        raise NotRun(f"only root, or the container's own user, can reach {path} in a container") from None
