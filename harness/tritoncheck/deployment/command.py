"""Builds the command line of a server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tritoncheck.client.endpoint import Ports
from tritoncheck.models.served import Mpi
from tritoncheck.runtimes.base import Overlay
from tritoncheck.settings.file import Mount
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flags import is_switched_off, read_flags, restriction_in
from tritoncheck.support.versions import in_range

# The harness chooses these itself, so that servers can run side by side and on loopback alone.
CHOSEN_BY_THE_HARNESS = (
    *("--http-address", "--http-port", "--grpc-address", "--grpc-port", "--metrics-address", "--metrics-port"),
    *("--host", "--openai-port", "--kserve-http-port", "--kserve-grpc-port"),  # the OpenAI frontend's
)


@dataclass(frozen=True)
class ServerOptions:
    repositories: Sequence[Path]
    flags: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Path] = ()
    user_mounts: Sequence[Mount] = ()
    backend_folder: Path | None = None  # if not the target's own
    mpi: Mpi | None = None
    auto_complete: bool = False
    opens_ports: bool = False
    non_root: bool = False
    users_copy: Path | None = None  # holds the private copy of the user's repositories
    compile_cache: Path | None = None
    overlays: Sequence[Overlay] = ()


def allows_http(flags: Sequence[str]) -> bool:
    return not is_switched_off("--allow-http", flags)


def access_headers(flags: Sequence[str]) -> dict[str, str]:
    """Returns the headers with which the harness's own requests get past the flags that restrict an API over HTTP."""
    headers: dict[str, str] = {}
    for flag in read_flags(flags):
        if flag.name != "--grpc-restricted-protocol" and (restriction := restriction_in(flag)):
            _, key, value = restriction
            if key and headers.setdefault(key, value) != value:
                raise BadInput(f"{flag.name} gives the header {key} two values. Use two headers.")
    return headers


def flags_for_cases(server_version: str) -> list[str]:
    """Returns the flags that switch on what older servers had by default. A user's repository never gets them."""
    return ["--allow-client-shm=true"] if in_range(server_version, ">=2.68") else []


def rank_flag(job_name: str, rank: int) -> str:
    """Returns the flag that gives a rank its own prefix for shared memory, and also identifies its process."""
    return f"--backend-config=python,shm-region-prefix-name={job_name}_rank{rank}_"


def server_command(home: str, name: str, options: ServerOptions, address: str, ports: Ports) -> list[str]:
    """Returns the server's command line. The flags in `options` come after the defaults, so that they win."""
    common = [
        f"{home}/bin/tritonserver",
        f"--backend-directory={options.backend_folder or f'{home}/backends'}",
        f"--cache-directory={home}/caches",
        *(f"--model-repository={repository}" for repository in options.repositories),
        *([] if options.auto_complete else ["--disable-auto-complete-config"]),
        "--allow-gpu-metrics=false",  # DCGM doubles the time to start
        *options.flags,
    ]

    def rank(number: int) -> list[str]:
        return [*common, rank_flag(name, number)]

    # The metrics service listens at the HTTP service's address.
    leader = [
        *rank(0),
        f"--http-address={address}",
        f"--http-port={ports.http}",
        f"--grpc-address={address}",
        f"--grpc-port={ports.grpc}",
        f"--metrics-port={ports.metrics}",
    ]
    if not options.mpi:
        return leader
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "1", *leader]
    silent = ["--allow-http=false", "--allow-grpc=false", "--allow-metrics=false"]
    for number in range(1, options.mpi.ranks):
        command += [":", "-n", "1", *rank(number), *silent, *options.mpi.worker_flags]
    return command


def overlay_backends(folder: Path, home: str, own: Mapping[str, Sequence[str]], patches: Mapping[str, Path]) -> Path:
    """Makes a backend folder of links: the target's own files, with the patches' files laid over them."""
    folder.mkdir()
    for backend in own.keys() - patches.keys():
        (folder / backend).symlink_to(f"{home}/backends/{backend}")
    for backend, patch in patches.items():
        files = {name: Path(home, "backends", backend, name) for name in own.get(backend, ())}
        files |= {file.name: file for file in patch.iterdir()}
        (folder / backend).mkdir()
        for name, file in files.items():
            if name != "__pycache__":
                (folder / backend / name).symlink_to(file)
        (folder / backend / "__pycache__").touch()  # or Python would write into the patch
    return folder
