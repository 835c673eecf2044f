"""Defines a runtime, which runs a program, either from this machine's files or in an image."""

import signal
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, ClassVar, Literal

import psutil

from tritoncheck.gpus.machine import Device, Machine
from tritoncheck.gpus.numbering import are_first
from tritoncheck.settings.file import Mount, ServerSettings
from tritoncheck.support.waiting import poll

NON_ROOT_ID = 1000
_MOST_OUTPUT_CHUNKS = 4096  # of a program that is run to its end; each is up to 64 KiB, and the last ones are kept


@dataclass(frozen=True)
class Overlay:
    """At `folder` the program also sees the files of another folder, and whatever it writes stays in `folder`."""

    folder: Path
    options: str  # for `mount -t overlay`

    @classmethod
    def prepared(cls, lower: Path, folder: Path, scratch: Path) -> "Overlay":
        """Returns an overlay whose mount options name links, since they cannot hold a path with a comma or a colon."""
        own = Path(tempfile.mkdtemp(prefix="overlay", dir=scratch))
        (own / "lower").symlink_to(lower)
        (own / "upper").symlink_to(folder)
        (own / "work").mkdir()
        return cls(folder, f"lowerdir={own}/lower,upperdir={own}/upper,workdir={own}/work")


@dataclass(frozen=True)
class Launch:
    """A program to run. Folders have the same paths wherever it runs, unless the user mounts them elsewhere."""

    name: str
    folder: Path
    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    read_only: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    user_mounts: Sequence[Mount] = ()
    machine: Machine | None = None
    gpus: Sequence[Device] = ()
    ports: Sequence[int] = ()
    opens_ports: bool = False  # it may listen on all interfaces, so it has to be kept off the network
    user: Literal["default", "current", "non-root"] = "default"
    scratch: Sequence[Path] = ()  # writable, and whatever the program makes there can be removed afterwards
    overlays: Sequence[Overlay] = ()
    shm_mib: int = ServerSettings().shm_mib  # where it has a /dev/shm of its own


@dataclass(frozen=True)
class Process:
    pid: int  # as NVML on this machine numbers it
    parent: int
    command: Sequence[str]
    resident_bytes: int


class Job(ABC):
    """A running program and all that it started."""

    pid: int
    out_of_memory = False
    leaves_processes: ClassVar[bool]  # what it started can outlive it

    @abstractmethod
    def exit_code(self) -> int | None:
        """Returns the exit code, which is None while the program runs, and 128 + N after signal N."""

    @abstractmethod
    def signal(self, pid: int, number: signal.Signals) -> None:
        """Sends a signal to one of `processes()`."""

    @abstractmethod
    def finish_output(self) -> None:
        """Waits until all output of the exited program has been handed over. Processes that it left stay alive."""

    @abstractmethod
    def destroy(self) -> None:
        """Kills the program and removes what it made."""

    def pids(self) -> list[int]:
        with suppress(psutil.NoSuchProcess):
            return [self.pid, *(child.pid for child in psutil.Process(self.pid).children(recursive=True))]
        return []

    def processes(self) -> list[Process]:
        return describe_processes(self.pids())


def describe_processes(pids: Iterable[int]) -> list[Process]:
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess), (process := psutil.Process(pid)).oneshot():
            found.append(Process(pid, process.ppid(), process.cmdline(), process.memory_info().rss))
    return found


class Runtime(ABC):
    has_own_network: ClassVar[bool]  # a program that opens ports can be kept off the network without its help
    hides_other_gpus: ClassVar[bool]  # a program has only its own GPUs, with no need of CUDA_VISIBLE_DEVICES
    env: Mapping[str, str]  # what every program starts with

    @abstractmethod
    def start(self, launch: Launch, output: Callable[[bytes], None]) -> Job:
        """Starts the program. `output` gets standard output and error as they come, on another thread."""

    @abstractmethod
    def bind_address(self, *, opens_ports: bool) -> str:
        """Returns the address at which a program must listen to be reached at 127.0.0.1, and from nowhere else."""

    def confines(self, machine: Machine, gpus: Sequence[Device]) -> bool:
        """Tells whether a program that picks its own CUDA_VISIBLE_DEVICES, counting from 0, stays on `gpus`."""
        return self.hides_other_gpus or are_first(gpus, machine.devices)

    def run(self, launch: Launch, seconds: float) -> tuple[int | None, str]:
        """Runs a program to its end. The exit code is None if the time ran out."""
        chunks: deque[bytes] = deque(maxlen=_MOST_OUTPUT_CHUNKS)
        job = self.start(launch, chunks.append)
        try:
            if poll(lambda: job.exit_code() is not None, seconds):
                job.finish_output()
            return job.exit_code(), b"".join(chunks.copy()).decode(errors="replace")
        finally:
            job.destroy()

    def expect_leftovers(self, launch: Launch) -> None:
        """Makes sure that `remove_leftovers` is called if the run dies. Call it before creating what could be left."""
        (launch.folder.parent / f"used-{type(self).__name__}").touch()

    @classmethod
    def remove_leftovers(cls, owner: str) -> bool:
        """Removes what the jobs of a dead workspace left besides processes, and tells whether that worked."""
        return True

    def close(self) -> None:  # noqa: B027 (optional)
        """Waits until every destroyed job is gone."""


class HostRuntime(Runtime):
    """Runs programs that lie in this machine's own folders."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env


@dataclass(frozen=True)
class ImageIdentity:
    id: str  # by which the runtime starts it
    digest: str  # the same on every machine, if the image came from a registry


class ImageStore(ABC):
    """The images that a container runtime has on this machine."""

    @abstractmethod
    def find(self, reference: str) -> ImageIdentity | None:
        """Returns the image if it is here, and pulls nothing."""

    @abstractmethod
    def pull(self, reference: str) -> ImageIdentity:
        """Returns the image, after pulling it if it is not here."""

    def can_ask_registries(self) -> bool:
        return True

    @abstractmethod
    def require_in_registry(self, reference: str) -> None:
        """Raises `Infrastructure` unless the image could be pulled."""

    @abstractmethod
    def build(self, tag: str, context: IO[bytes], base: str) -> None:
        """Builds, with no network, the Dockerfile in the tar archive `context`, with `base` as its argument BASE."""


class ImageRuntime(Runtime):
    """Runs programs in containers of one image."""

    images: ClassVar[ImageStore]

    @abstractmethod
    def __init__(self, image: str) -> None: ...


def prepend(env: dict[str, str], variable: str, path: Path) -> None:
    env[variable] = ":".join(filter(None, [str(path), env.get(variable)]))


def preload(env: dict[str, str], library: Path, launch: Launch) -> None:
    """Preloads the library through a link, since LD_PRELOAD splits at spaces and the cache's path may have some."""
    link = launch.folder / library.stem
    if not link.exists():
        link.symlink_to(library.parent)
    prepend(env, "LD_PRELOAD", link / library.name)
    prepend(env, "LD_LIBRARY_PATH", link)


def add_simulated_driver(env: dict[str, str], launch: Launch) -> None:
    if launch.machine and (simulation := launch.machine.simulation):
        preload(env, simulation.library, launch)
        env["SIMGPU_DIR"] = str(simulation.folder)
