"""A target once it is ready to test, and what was found inside it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tritoncheck import diagnosis, redaction
from tritoncheck.engines import ENGINES
from tritoncheck.engines.base import Inventory
from tritoncheck.gpus.lease import Lease
from tritoncheck.runtimes.base import Launch
from tritoncheck.serving.command import Recipe
from tritoncheck.serving.evidence import Evidence, diagnose
from tritoncheck.serving.instance import Instance
from tritoncheck.settings import Settings
from tritoncheck.targets.base import Installation, Target
from tritoncheck.verdicts import Infrastructure
from tritoncheck.workspace import Workspace

IDLE_START_SECONDS = 120
LEAST_CONTEXT_BYTES = 32 << 20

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
_CUDA_TROUBLE = re.compile(
    r"^.*(?:CUDA|[Cc]uda|NVML|GPU).*(?:insufficient|error|fail|[Uu]nable|no CUDA|[Ss]upport).*$", re.M
)


@dataclass
class Subject:
    target: Target
    installation: Installation
    workspace: Workspace
    settings: Settings
    inventory: Inventory = field(init=False)
    _contexts: dict[tuple[str, ...], int | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        found = self._look_inside()
        backends: dict[str, list[str]] = {}
        for backend, _, file in (entry.partition("/") for entry in found["backend"]):
            backends.setdefault(backend, []).append(file)
        for backend, patch in self.settings.backend.items():
            is_whole = (patch / "model.py").exists() or (patch / f"libtriton_{backend}.so").exists()
            if backend not in backends and not is_whole:
                raise Infrastructure(
                    f"--backend: {self.target.name} has no backend '{backend}' to lay {patch} over. "
                    f"It has: {', '.join(backends) or 'none'}."
                )
            backends[backend] = [*backends.get(backend, []), *(file.name for file in patch.iterdir())]
        with self._idle_server(None) as server:
            version = server.request("GET", "/v2", seconds=30).json()["version"]
        self.inventory = Inventory(
            server_version=re.split(r"[^\d.]", version)[0].rstrip("."),  # a build from source ends in "dev"
            backends=backends,
            packages=dict(entry.split("/", 1) for entry in found["package"]),
            paths=frozenset(found["path"]),
            digest=self.installation.digest,
            embedded=self.target.kind == "embedded",
        )

    def context_bytes(self, lease: Lease) -> int | None:
        """What a server with no model takes on a GPU, or None if NVML cannot tell.

        This also shows that the server gets these GPUs and that CUDA starts there, so that trouble with the
        driver or the container toolkit is never blamed on a model.
        """
        uuids = tuple(device.uuid for device in lease.devices)
        if uuids not in self._contexts:
            before = lease.machine.sample()
            with self._idle_server(lease) as server:
                after, pids = lease.machine.sample(), {process.pid for process in server.job.processes()}
                sizes = []
                for uuid in uuids:
                    listed = sum(size or 0 for pid, size in after[uuid].processes.items() if pid in pids)
                    used, used_before = after[uuid].used, before[uuid].used
                    if not listed and (used is None or used_before is None):
                        continue
                    sizes.append(listed or (used or 0) - (used_before or 0))
                    if sizes[-1] < LEAST_CONTEXT_BYTES:
                        raise Infrastructure(self._no_gpu(uuid, server))
            lease.drain()
            self._contexts[uuids] = max(sizes) if len(sizes) == len(uuids) else None
        return self._contexts[uuids]

    def _look_inside(self) -> dict[str, list[str]]:
        packages = " ".join(name for engine in ENGINES.values() for name in engine.packages)
        paths = [path for engine in ENGINES.values() for path in engine.paths]
        command = ["sh", "-c", _LOOK_INSIDE, "sh", f"{self.installation.home}/backends", packages, *paths]
        server = self.settings.server
        launch = Launch(*self.workspace.new_job(), command, env=server.env, user_mounts=server.mounts)
        _, output = self.installation.runtime.run(launch, IDLE_START_SECONDS)
        found: dict[str, list[str]] = {"backend": [], "path": [], "package": [], "end": []}
        for kind, what in re.findall(r"^found (backend|path|package|end) (.+)$", output, re.MULTILINE):
            found[kind].append(what)
        if not found["end"]:
            raise Infrastructure(
                f"Could not run a shell in {self.target.name}: {redaction.clear(output).strip()[-300:]}"
            )
        return found

    @contextmanager
    def _idle_server(self, lease: Lease | None) -> Iterator[Instance]:
        name, folder = self.workspace.new_job()
        (folder / "empty").mkdir()
        extras = self.settings.server
        recipe = Recipe([folder / "empty"], env=extras.env, user_mounts=extras.mounts)
        evidence = Evidence(self.workspace.new_job()[1] / "idle", self.settings)
        server = Instance(self.installation, (name, folder), recipe, lease, evidence)
        try:
            server.await_live(IDLE_START_SECONDS)
            yield server
        except AssertionError as failure:
            printed = redaction.clear(evidence.log.text()).strip()[-300:]
            said = "" if diagnose(evidence.log).line else f" It printed: {printed}"
            raise Infrastructure(f"{self.target.name} does not start even with no model: {failure}{said}") from None
        finally:
            server.destroy()

    def _no_gpu(self, uuid: str, server: Instance) -> str:
        found = diagnose(server.evidence.log)
        trouble = found.line if diagnosis.is_infrastructure(found) else None
        trouble = trouble or next(iter(_CUDA_TROUBLE.findall(server.evidence.read_log())), "It logged no reason.")
        return (
            f"{self.target.name} started but did not get {uuid}. The driver may be too old for it, or the NVIDIA "
            f"Container Toolkit may not be set up. {redaction.shorten(trouble.strip(), 300)}"
        )
