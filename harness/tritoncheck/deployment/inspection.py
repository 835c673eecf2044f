"""Finds out what a target has, and what it takes on a GPU, by starting it with no model."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tritoncheck.client.http import own_request
from tritoncheck.deployment import frontend
from tritoncheck.deployment.command import ServerOptions
from tritoncheck.deployment.evidence import ServerEvidence, diagnose_log
from tritoncheck.deployment.program import TRITONSERVER
from tritoncheck.deployment.readiness import await_live
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.engines import ENGINES
from tritoncheck.gpus.lease import Lease
from tritoncheck.models.written import Model
from tritoncheck.runtimes import procfs
from tritoncheck.runtimes.base import Launch
from tritoncheck.settings.file import Settings
from tritoncheck.settings.flag_paths import paths_in_flags
from tritoncheck.support import redaction
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.flags import read_flags, words_of
from tritoncheck.support.versions import release_of
from tritoncheck.support.waiting import poll
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.targets.idle import IdleServer
from tritoncheck.targets.inventory import Inventory

IDLE_START_SECONDS = 120
LEAST_CONTEXT_BYTES = 32 << 20
_POOL_FLAGS = ("--cuda-memory-pool-byte-size", "--pinned-memory-pool-byte-size")  # what a server takes as it starts
# Arguments: the backend folder, Python packages joined by spaces, then paths and programs.
_LOOK_INSIDE = """
backends=$1 packages=$2; shift 2
for file in "$backends"/*/*; do [ -e "$file" ] && echo "found backend ${file#"$backends"/}"; done
for path; do { [ -e "$path" ] || command -v "$path" >/dev/null; } && echo "found path $path"; done
python3 -c '
import sys, importlib.metadata as metadata
for name in sys.argv[1:]:
    for package in list(metadata.distributions(name=name))[:1]:
        print("found package", name + "/" + package.version)
' $packages 2>/dev/null
echo found end .
"""
_LEAST_CAPABILITY = "min_supported_compute_capability"  # in the log's table of options; 0.0 if built without CUDA
_CUDA_TROUBLE = re.compile(
    r"^.*(?:CUDA|[Cc]uda|NVML|GPU).*(?:insufficient|error|fail|[Uu]nable|no CUDA|[Ss]upport).*$", re.M
)


def take_inventory(target: PreparedTarget, settings: Settings) -> Inventory:
    found = _look_inside(target, settings)
    backends: dict[str, list[str]] = {}
    for backend, _, file in (entry.partition("/") for entry in found["backend"]):
        backends.setdefault(backend, []).append(file)
    for backend, patch in settings.backend.items():
        is_whole = (patch / "model.py").exists() or (patch / f"libtriton_{backend}.so").exists()
        if backend not in backends and not is_whole:
            raise Infrastructure(
                f"--backend: {target.target.name} has no backend '{backend}' to lay {patch} over. "
                f"It has: {', '.join(backends) or 'none'}."
            )
        backends[backend] = [*backends.get(backend, []), *(file.name for file in patch.iterdir())]
    with _idle_server(target, settings, None) as server:
        target.idle[()] = IdleServer(procfs.host_bytes(server.job.pids()))
        version = own_request(server.endpoint, "GET", "/v2", seconds=30).json()["version"]
        poll(lambda: _LEAST_CAPABILITY in server.evidence.log.text(), 1)  # the log is read on another thread
        cpu_only = bool(re.search(rf"{_LEAST_CAPABILITY} *\| 0\.0 ", server.evidence.log.text()))
    return Inventory(
        server_version=str(release_of(version)),  # a build from source ends in "dev"
        backends=backends,
        packages=dict(entry.split("/", 1) for entry in found["package"]),
        paths=frozenset(found["path"]),
        digest=target.digest,
        embedded=target.target.kind == "embedded",
        cpu_only=cpu_only,
    )


def idle_server_of(
    target: PreparedTarget, settings: Settings, lease: Lease | None, flags: Sequence[str] = ()
) -> IdleServer:
    """Returns what a server with these flags and no model holds. It is measured once for each set of GPUs.

    This also shows that the server gets these GPUs and that CUDA starts there, so that trouble with the
    driver or the container toolkit is never blamed on a model.
    """
    if not lease:  # then it makes no pools
        return target.idle.get((), IdleServer())
    pools = words_of([flag for flag in read_flags(flags) if flag.name in _POOL_FLAGS])
    key = (*lease.devices, *pools)
    if key not in target.idle:
        idle = _measure_idle(target, settings, lease, pools)
        if pools:  # they say nothing of the size of a context
            idle = replace(idle, context_bytes=idle_server_of(target, settings, lease).context_bytes)
        target.idle[key] = idle
    return target.idle[key]


def _measure_idle(target: PreparedTarget, settings: Settings, lease: Lease, flags: Sequence[str]) -> IdleServer:
    before, sizes = lease.machine.sample(), {}
    with _idle_server(target, settings, lease, flags) as server:
        after, pids = lease.machine.sample(), server.job.pids()
        host_bytes = procfs.host_bytes(pids)
        for uuid in (device.uuid for device in lease.devices):
            listed = sum(held or 0 for pid, held in after[uuid].processes.items() if pid in pids)
            used, used_before = after[uuid].used, before[uuid].used
            if not listed and (used is None or used_before is None):
                continue
            sizes[uuid] = listed or (used or 0) - (used_before or 0)
            if sizes[uuid] < LEAST_CONTEXT_BYTES:
                raise Infrastructure(_no_gpu(target.target.name, uuid, server.evidence))
    lease.drain(to=before)
    if len(sizes) < len(lease.devices):
        return IdleServer(host_bytes)
    return IdleServer(host_bytes, sizes, max(sizes.values()))


@contextmanager
def trial_server(
    target: PreparedTarget,
    settings: Settings,
    evidence: ServerEvidence,
    patience: float,
    *,
    lease: Lease | None = None,
    model: Model | None = None,
    flags: Sequence[str] = (),
) -> Iterator[ServerProcess]:
    """Yields a live server that belongs to no check, with at most one model."""
    name, folder = target.workspace.new_job()
    (repository := folder / "trial").mkdir()
    if model:
        model.write(repository)
    options = ServerOptions([repository], flags, env=settings.server.env, user_mounts=settings.server.mounts)
    server = ServerProcess(target, (name, folder), TRITONSERVER, options, lease, evidence, settings)
    try:
        await_live(server, patience)
        yield server
    finally:
        server.destroy()


def _look_inside(target: PreparedTarget, settings: Settings) -> dict[str, list[str]]:
    packages = " ".join(["numpy", frontend.PACKAGE, *(name for engine in ENGINES.values() for name in engine.packages)])
    paths = [f"{target.home}/{frontend.PROGRAM}", *(path for engine in ENGINES.values() for path in engine.paths)]
    paths += map(str, paths_in_flags(settings))
    command = ["sh", "-c", _LOOK_INSIDE, "sh", f"{target.home}/backends", packages, *paths]
    launch = Launch(*target.workspace.new_job(), command, env=settings.server.env, user_mounts=settings.server.mounts)
    _, output = target.runtime.run(launch, IDLE_START_SECONDS)
    found: dict[str, list[str]] = {"backend": [], "path": [], "package": [], "end": []}
    for kind, what in re.findall(r"^found (backend|path|package|end) (.+)$", output, re.MULTILINE):
        found[kind].append(what)
    if not found["end"]:
        raise Infrastructure(f"Could not run a shell in {target.target.name}: {redaction.clear(output).strip()[-300:]}")
    return found


@contextmanager
def _idle_server(
    target: PreparedTarget, settings: Settings, lease: Lease | None, flags: Sequence[str] = ()
) -> Iterator[ServerProcess]:
    evidence = ServerEvidence(target.workspace.new_job()[1] / "idle", settings)
    try:
        with trial_server(target, settings, evidence, IDLE_START_SECONDS, lease=lease, flags=flags) as server:
            yield server
    except AssertionError as failure:
        printed = redaction.clear(evidence.log.text()).strip()[-300:]
        said = "" if diagnose_log(evidence.log).line else f" It printed: {printed}"
        raise Infrastructure(f"{target.target.name} does not start even with no model: {failure}{said}") from None


def _no_gpu(name: str, uuid: str, evidence: ServerEvidence) -> str:
    found = diagnose_log(evidence.log)
    trouble = found.line if found.infrastructure else None
    trouble = trouble or next(iter(_CUDA_TROUBLE.findall(evidence.read_log())), "It logged no reason.")
    return (
        f"{name} started but did not get {uuid}. The driver may be too old for it, or the NVIDIA "
        f"Container Toolkit may not be set up. {redaction.shorten(trouble.strip(), 300)}"
    )
