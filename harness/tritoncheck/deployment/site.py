"""Describes the server that is about to start to the source of its models, and runs the source's tools."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tritoncheck.deployment.evidence import ServerEvidence, diagnose_log
from tritoncheck.gpus.lease import Lease
from tritoncheck.models.source import ServerSite
from tritoncheck.runtimes.base import Launch, Overlay
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import Infrastructure
from tritoncheck.targets.base import PreparedTarget


def site_for(
    repository: Path, target: PreparedTarget, settings: Settings, lease: Lease | None, evidence: ServerEvidence
) -> ServerSite:
    runtime = target.runtime

    def run(
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        read_only: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        seconds: float = 3600,
    ) -> str:
        extras = settings.server
        launch = Launch(
            *target.workspace.new_job(),
            command,
            env={**(env or {}), **extras.env},
            read_only=read_only,
            user_mounts=extras.mounts,
            writable=writable,
            machine=lease.machine if lease else None,
            gpus=lease.devices if lease else (),
            opens_ports=True,
            user="current",
        )
        evidence.keep_command(command, launch.env)
        exit_code, output = runtime.run(launch, seconds)
        if exit_code == 0:
            evidence.keep("tools.log", output)
            if lease:
                lease.drain()
            return output
        evidence.add_output(output.encode() + b"\n")
        found = diagnose_log(evidence.log)
        ended = f"did not end in {seconds:g} s" if exit_code is None else f"exited with code {exit_code}"
        said = found.line or "".join(output.strip().splitlines()[-1:])
        message = f"`{' '.join(Path(word).name for word in command[:2])}` {ended}: {said}"
        raise Infrastructure(message) if found.infrastructure else AssertionError(message)

    gpus = [lease.machine.describe(device) for device in lease.devices] if lease else []
    return ServerSite(
        repository,
        gpus,
        not lease or runtime.confines(lease.machine, lease.devices),
        run,
        can_overlay=lambda folder: _can_overlay(folder, target),
        own_network=runtime.has_own_network,
        own_files=target.target.image is not None,
    )


def _can_overlay(lower: Path, target: PreparedTarget) -> bool:
    """Tells whether this user may mount an overlay on these file systems, which only a trial can show."""
    name, folder = target.workspace.new_job()
    (folder / "trial").mkdir()
    launch = Launch(name, folder, ["true"], overlays=[Overlay.prepared(lower, folder / "trial", folder)])
    with suppress(Infrastructure):
        return target.runtime.run(launch, 60)[0] == 0
    return False
