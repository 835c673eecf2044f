"""From models to a ready server."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tritoncheck import diagnosis, observations
from tritoncheck.engines.base import Deployed, Engine, Llm, Site
from tritoncheck.engines.repository import Repository
from tritoncheck.gpus.lease import Lease
from tritoncheck.runtimes.base import Launch, Overlay
from tritoncheck.serving.command import CHOSEN_BY_THE_HARNESS, Recipe, overlay_backends, values_of
from tritoncheck.serving.evidence import Evidence, diagnose
from tritoncheck.serving.gpu_watch import GpuWatch
from tritoncheck.serving.instance import Instance
from tritoncheck.serving.models import Model
from tritoncheck.serving.server import Server
from tritoncheck.serving.subject import Subject
from tritoncheck.verdicts import Infrastructure

EXPLICIT = "--model-control-mode=explicit"


@dataclass(frozen=True)
class Order:
    """What a case asked for."""

    llms: tuple[Llm, ...]
    models: tuple[Model, ...]
    by_engine: bool
    flags: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    non_root: bool
    ready: tuple[str, ...] | None


def start(order: Order, subject: Subject, engine: Engine | None, lease: Lease | None, evidence: Evidence) -> Server:
    context_bytes = subject.context_bytes(lease) if lease else None
    name, folder = subject.workspace.new_job()
    repositories = [folder / f"repository{n}" for n in range(1 + max((m.repository for m in order.models), default=0))]
    for repository in repositories:
        repository.mkdir()
    deployed = [model.write(repositories[model.repository]) for model in order.models]
    if engine and order.by_engine:
        deployed += engine.deploy(order.llms, _site(repositories[0], subject, lease, evidence))
    _forbid_bytecode(repositories)

    flags = [*(flag for model in deployed for flag in model.flags), *order.flags]
    flags += subject.settings.server.flags if order.by_engine else []
    for option in filter(lambda option: values_of(option, flags), CHOSEN_BY_THE_HARNESS):
        observations.note(f"{option} in server.flags was not used: tritoncheck chooses addresses and ports itself.")
    controlled = any(flag.startswith("--model-control-mode") for flag in flags)
    # Engines size their caches by what is free, and a device's growth tells models apart, so they load in turn.
    spans_ranks = any(model.mpi and model.mpi.ranks > 1 for model in deployed)
    in_turn = bool(lease) and len(deployed) > 1 and not controlled and not spans_ranks
    recipe = _recipe(order, deployed, repositories, [*flags, *[EXPLICIT] * in_turn], subject, folder)
    patience = subject.settings.timeouts.start or max((model.start_seconds for model in deployed), default=60)

    watch = GpuWatch(lease, context_bytes, evidence)
    started, instance = time.monotonic(), None
    try:
        with watch.loading([] if in_turn else [model.name for model in deployed], at_start=True):
            instance = Instance(subject.installation, (name, folder), recipe, lease, evidence)
            instance.await_live(patience)
        for model in deployed if in_turn else []:
            with watch.loading([model.name], at_start=False):
                for triton_model in model.triton_models:
                    instance.load(triton_model, patience)
        server = Server(instance, deployed, watch, subject.settings)
        server.require_ready(_expected(deployed, flags) if order.ready is None else order.ready)
        if isinstance(engine, Repository):
            configs = {model.name: server.config(model.name) for model in deployed}
            server.models = {model.name: model for model in engine.settle(deployed, configs)}
        server.start_seconds = time.monotonic() - started
        return server
    except BaseException as failure:
        if instance:
            instance.destroy()
        if isinstance(failure, AssertionError) and lease and not lease.drain():
            raise Infrastructure(f"Someone else took memory on this check's GPUs, and {failure}") from None
        raise


def _expected(deployed: Sequence[Deployed], flags: Sequence[str]) -> list[str]:
    names = [name for model in deployed for name in model.triton_models]
    loads_all = EXPLICIT not in flags or "--load-model=*" in flags
    return [name for name in names if loads_all or f"--load-model={name}" in flags]


def _recipe(
    order: Order,
    deployed: Sequence[Deployed],
    repositories: Sequence[Path],
    flags: Sequence[str],
    subject: Subject,
    folder: Path,
) -> Recipe:
    settings, home = subject.settings, subject.installation.home
    mpi = next((model.mpi for model in deployed if model.mpi), None)
    # At this level UCX says that it is in use, without which its silence would prove nothing.
    env = {"UCX_LOG_LEVEL": "info"} if mpi else {}
    for more in (*(model.env for model in deployed), settings.server.env, dict(order.env)):
        env.update(more)
    patches = settings.backend
    overlays = {upper: lower for model in deployed for upper, lower in model.overlays.items()}
    return Recipe(
        repositories,
        flags,
        env,
        mounts=[*(mount for model in deployed for mount in model.mounts), *patches.values()],
        user_mounts=settings.server.mounts,
        backend_folder=overlay_backends(folder / "backends", home, subject.inventory.backends, patches)
        if patches
        else None,
        mpi=mpi,
        auto_complete=any(model.auto_complete for model in deployed),
        opens_ports=any(model.opens_ports for model in deployed),
        non_root=order.non_root,
        users_repository=repositories[0] if settings.model_repository else None,
        overlays=[Overlay.prepared(lower, upper, folder) for upper, lower in overlays.items()],
    )


def _forbid_bytecode(repositories: Sequence[Path]) -> None:
    """The stub writes __pycache__ into a model's folder, and Triton would take that for a changed model."""
    for repository in repositories:
        for folder, _, files in os.walk(repository):
            if any(file.endswith(".py") for file in files):
                with suppress(PermissionError):  # then the stub cannot write there either
                    Path(folder, "__pycache__").touch()


def _site(repository: Path, subject: Subject, lease: Lease | None, evidence: Evidence) -> Site:
    runtime = subject.installation.runtime

    def run(
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        read_only: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        seconds: float = 3600,
    ) -> str:
        extras = subject.settings.server
        launch = Launch(
            *subject.workspace.new_job(),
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
        found = diagnose(evidence.log)
        ended = f"did not end in {seconds:g} s" if exit_code is None else f"exited with code {exit_code}"
        said = found.line or "".join(output.strip().splitlines()[-1:])
        message = f"`{' '.join(Path(word).name for word in command[:2])}` {ended}: {said}"
        raise Infrastructure(message) if diagnosis.is_infrastructure(found) else AssertionError(message)

    gpus = [lease.machine.describe(device) for device in lease.devices] if lease else []
    return Site(
        repository,
        gpus,
        not lease or runtime.confines(lease.machine, lease.devices),
        run,
        can_overlay=lambda folder: _can_overlay(folder, subject),
        own_network=runtime.name == "docker",
    )


def _can_overlay(lower: Path, subject: Subject) -> bool:
    """Only trying shows whether this user may mount one, on these file systems."""
    name, folder = subject.workspace.new_job()
    (folder / "trial").mkdir()
    launch = Launch(name, folder, ["true"], overlays=[Overlay.prepared(lower, folder / "trial", folder)])
    with suppress(Infrastructure):
        return subject.installation.runtime.run(launch, 60)[0] == 0
    return False
