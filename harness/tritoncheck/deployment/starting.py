"""Turns a request for a server into a running one whose models are ready."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tritoncheck.client.model_status import ModelStatus
from tritoncheck.client.openai_api import FrontendStatus
from tritoncheck.deployment import frontend
from tritoncheck.deployment.command import ServerOptions, flags_for_cases, overlay_backends
from tritoncheck.deployment.compile_cache import CompileCache, compile_cache_for
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.gpu_watch import GpuWatch
from tritoncheck.deployment.readiness import await_live, load_model, require_ready
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.deployment.site import site_for
from tritoncheck.deployment.users_flags import UsersFlags, taken_by_the_frontend, users_flags
from tritoncheck.gpus.lease import Lease
from tritoncheck.models.served import ServedModel
from tritoncheck.models.source import Llm, ModelSource
from tritoncheck.models.written import Model
from tritoncheck.runtimes.base import Overlay
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.flags import is_switched_on, loads_only_named_models, values_of
from tritoncheck.targets.base import PreparedTarget

EXPLICIT = "--model-control-mode=explicit"


@dataclass(frozen=True)
class ServerRequest:
    """The server that a check asked for. Equal requests may be given the same server."""

    target: PreparedTarget
    source: ModelSource | None = None  # None if the server has only models that the case wrote
    llms: tuple[Llm, ...] = ()
    models: tuple[Model, ...] = ()
    flags: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    non_root: bool = False
    ready: tuple[str, ...] | None = None
    frontend: bool = False  # the OpenAI frontend, in place of tritonserver


def start_server(
    request: ServerRequest, settings: Settings, evidence: ServerEvidence, lease: Lease | None, context_bytes: int | None
) -> Deployment:
    name, folder = request.target.workspace.new_job()
    count = 1 + max((model.repository for model in request.models), default=0)
    repositories = [folder / f"repository{number}" for number in range(count)]
    for repository in repositories:
        repository.mkdir()
    served = [model.write(repositories[model.repository]) for model in request.models]
    if request.source:
        site = site_for(repositories[0], request.target, settings, lease, evidence)
        served += request.source.deploy(request.llms, site)
    if copy := next((model.copy for model in served if model.copy), None):
        places = {source: len(repositories) + n for n, source in enumerate(settings.model_repository)}
        served = [replace(model, repository=places[model.folder.parent]) if model.folder else model for model in served]
        repositories += copy.repositories
    _forbid_bytecode(repositories)

    inventory = request.target.inventory
    users = users_flags(settings, inventory, frontend=request.frontend) if request.source else UsersFlags()
    flags = [] if copy else flags_for_cases(inventory.server_version)
    flags += [flag for model in served for flag in model.flags]
    flags = taken_by_the_frontend(flags, inventory) if request.frontend else flags
    flags += [*request.flags, *users.words]
    controlled = bool(values_of("--model-control-mode", flags) or values_of("--load-model", flags))
    # Engines size their caches by what is free, and a device's growth tells models apart, so they load in turn.
    spans_ranks = any(model.mpi and model.mpi.ranks > 1 for model in served)
    all_at_start = controlled or spans_ranks or request.frontend or any(model.loads_at_start for model in served)
    in_turn = bool(lease) and len(served) > 1 and not all_at_start
    options = _options(request, settings, served, repositories, [*flags, EXPLICIT] if in_turn else flags)
    options = replace(options, mounts=[*options.mounts, *users.mounts])
    if request.frontend:
        served, options = frontend.behind_the_frontend(served, request.source, options, flags)
    patience = settings.timeouts.start or max((model.start_seconds for model in served), default=60)

    watch = GpuWatch(lease, context_bytes, evidence)
    started, server = time.monotonic(), None
    resources = ExitStack()
    try:
        compiled = _compile_cache(request, served, resources)
        options = _writing_to(compiled, options, request.target) if compiled else options
        with watch.loading([] if in_turn else [model.name for model in served], at_start=True):
            server = ServerProcess(request.target, (name, folder), options, lease, evidence, settings)
            await_live(server, patience)
        if request.frontend:
            resources.callback(frontend.remove_regions, server.tree().all_stubs)
        for model in served if in_turn else []:
            with watch.loading([model.name], at_start=False):
                for triton_model in model.triton_models:
                    load_model(server, triton_model, patience)
        status_class = FrontendStatus if request.frontend else ModelStatus
        status = status_class(server.endpoint, namespaced=is_switched_on("--model-namespacing", flags))
        require_ready(server, status.states(), _expected(served, flags) if request.ready is None else request.ready)
        deployment = Deployment(server.endpoint, status, {}, evidence, server, watch, time.monotonic() - started)
        deployment.compile_cache, deployment.resources = compiled, resources
        deployment.start_compiled = bool(compiled and compiled.has_grown())
        settled = (
            request.source.settle(served, deployment.config) if request.source and not request.frontend else served
        )
        deployment.models = {model.name: model for model in settled}
        deployment.notes = [*(note for model in settled for note in model.notes), *users.notes]
        return deployment
    except BaseException as failure:
        with resources:
            if server:
                server.destroy()
        if isinstance(failure, AssertionError) and lease and not lease.drain():
            raise Infrastructure(f"Someone else took memory on this check's GPUs, and {failure}") from None
        raise


def _compile_cache(request: ServerRequest, served: Sequence[ServedModel], resources: ExitStack) -> CompileCache | None:
    if request.non_root or not any(model.compiles for model in served):  # another user could not read the files
        return None
    return resources.enter_context(compile_cache_for(request.target.inventory))


def _writing_to(compiled: CompileCache, options: ServerOptions, target: PreparedTarget) -> ServerOptions:
    """Points the compilers at the cache, except where the target or the user has chosen a folder."""
    unset = {name: value for name, value in compiled.env.items() if name not in target.runtime.env}
    return replace(options, env={**unset, **options.env}, compile_cache=compiled.folder)


def _options(
    request: ServerRequest,
    settings: Settings,
    served: Sequence[ServedModel],
    repositories: Sequence[Path],
    flags: Sequence[str],
) -> ServerOptions:
    target, folder, patches = request.target, repositories[0].parent, settings.backend
    mpi = next((model.mpi for model in served if model.mpi), None)
    # At this level UCX says that it is in use, without which its silence would prove nothing.
    env = {"UCX_LOG_LEVEL": "info"} if mpi else {}
    for more in (*(model.env for model in served), settings.server.env, dict(request.env)):
        env.update(more)
    copy = next((model.copy for model in served if model.copy), None)
    patched = patches and overlay_backends(folder / "backends", target.home, target.inventory.backends, patches)
    return ServerOptions(
        repositories,
        flags,
        env,
        mounts=[*(mount for model in served for mount in model.mounts), *patches.values()],
        user_mounts=settings.server.mounts,
        backend_folder=patched or None,
        mpi=mpi,
        auto_complete=any(model.auto_complete for model in served),
        opens_ports=any(model.opens_ports for model in served),
        non_root=request.non_root,
        users_copy=copy.folder if copy else None,
        overlays=[Overlay.prepared(lower, upper, folder) for upper, lower in copy.overlays.items()] if copy else [],
    )


def _expected(served: Sequence[ServedModel], flags: Sequence[str]) -> list[str]:
    names = [name for model in served for name in model.triton_models]
    if loads_only_named_models(flags):
        return [name for name in names if name in values_of("--load-model", flags)]
    return names


def _forbid_bytecode(repositories: Sequence[Path]) -> None:
    """Keeps the stub from writing __pycache__ in a model's folder, which Triton would take for a changed model."""
    for repository in repositories:
        for folder, _, files in (found for model in repository.iterdir() for found in os.walk(model)):
            if any(file.endswith(".py") for file in files):
                with suppress(OSError):  # then the stub cannot write there either
                    Path(folder, "__pycache__").touch()
