"""Turns a request for a server into a running one whose models are ready."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tritoncheck.deployment.command import ServerOptions, flags_for_cases, overlay_backends
from tritoncheck.deployment.compile_cache import CompileCache, compile_cache_for
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.embedding_models import recognise_by_asking
from tritoncheck.deployment.evidence import ServerEvidence, ServerLog
from tritoncheck.deployment.gpu_watch import GpuWatch
from tritoncheck.deployment.load_failures import LoadFailure, await_mention, load_failures
from tritoncheck.deployment.program import TRITONSERVER, ServerProgram
from tritoncheck.deployment.readiness import await_live, load_model, require_ready
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.deployment.site import site_for
from tritoncheck.deployment.users_flags import UsersFlags, users_flags
from tritoncheck.gpus.lease import Lease
from tritoncheck.models.private_copy import PrivateCopy
from tritoncheck.models.served import ServedModel
from tritoncheck.models.source import Llm, ModelSource
from tritoncheck.models.written import Model
from tritoncheck.record.schema import STARTED_IN_PART
from tritoncheck.runtimes.base import Overlay
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NotReady
from tritoncheck.support.flags import (
    is_switched_on,
    last_value_of,
    loads_only_named_models,
    read_flags,
    values_of,
    words_of,
)
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.targets.idle import IdleServer

EXPLICIT = "--model-control-mode=explicit"
_IN_PART = ("--exit-on-error=false", "--strict-readiness=false")  # it stays up, and calls itself ready
_CHOOSE_MODELS = ("--model-control-mode", "--load-model")
_NOT_POLLED = (
    "--model-control-mode=poll in server.flags was not used: models that share the server's GPU memory "
    "can be told apart only if they are loaded one at a time."
)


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
    program: ServerProgram = TRITONSERVER
    in_part: bool = False  # go on without the models that do not load, as long as one does

    @property
    def may_load_in_part(self) -> bool:
        """Tells whether the server is one of several models, all the user's, that can each fail alone."""
        is_only_the_source = not self.models and self.ready is None and self.program.controls_models
        return is_only_the_source and self.source is not None and self.source.has_separate_models


@dataclass(frozen=True)
class _Layout:
    """A server whose models are written, and that is ready to be launched."""

    job: tuple[str, Path]
    served: Sequence[ServedModel]
    options: ServerOptions
    flags: Sequence[str]  # those that were asked for, without what loading in turn and the frontend add
    in_turn: bool
    patience: float  # this many seconds without progress are a hang
    notes: Sequence[str]


def start_server(
    request: ServerRequest, settings: Settings, evidence: ServerEvidence, lease: Lease | None, idle: IdleServer | None
) -> Deployment:
    """Makes one attempt. `bring_up` makes as many as are due."""
    layout = _lay_out(request, settings, evidence, lease)
    names, idle = [model.name for model in layout.served], idle or IdleServer()
    started = time.monotonic()
    with _undone_on_failure(lease) as resources:
        watch = resources.enter_context(closing(GpuWatch(lease, idle, evidence)))
        compiled = _compile_cache(request, layout.served, resources)
        options = _writing_to(compiled, layout.options, request.target) if compiled else layout.options
        with watch.loading([] if layout.in_turn else names, "starting"):
            server = ServerProcess(request.target, layout.job, request.program, options, lease, evidence, settings)
            resources.callback(server.destroy)
            await_live(server, layout.patience)
        request.program.plan_clean_up(server.tree, resources)
        turns = _load_in_turn(server, layout, watch, in_part=request.in_part) if layout.in_turn else {}
        status = request.program.status(server.endpoint, namespaced=is_switched_on("--model-namespacing", layout.flags))
        deployment = Deployment(server.endpoint, status, {}, evidence, server, watch, idle, compile_cache=compiled)
        if request.in_part:
            deployment.not_loaded = _not_loaded(status.states(), layout, evidence.log, turns)
        else:
            require_ready(server, status.states(), _expected(layout) if request.ready is None else request.ready)
        deployment.start_seconds = time.monotonic() - started
        deployment.log_bytes_at_start = evidence.log.path.stat().st_size
        deployment.start_compiled = bool(compiled and compiled.has_grown())
        _settle(deployment, request, layout)
        if settings.model_repository:
            recognise_by_asking(deployment, settings)
        deployment.resources = resources.pop_all()
    return deployment


@contextmanager
def _undone_on_failure(lease: Lease | None) -> Iterator[ExitStack]:
    try:
        with ExitStack() as resources:
            yield resources
    except AssertionError as failure:
        if lease and not lease.drain():
            raise Infrastructure(f"Someone else took memory on this check's GPUs, and {failure}") from None
        raise


def _lay_out(request: ServerRequest, settings: Settings, evidence: ServerEvidence, lease: Lease | None) -> _Layout:
    name, folder = request.target.workspace.new_job()
    served, repositories = _write_models(request, settings, folder, evidence, lease)
    reasons = [model.cannot_load for model in served if model.cannot_load]
    if reasons and not request.in_part:  # now, and not after a long load
        raise NotReady(reasons[0])
    inventory = request.target.inventory
    users = users_flags(settings, inventory, request.program) if request.source else UsersFlags()
    flags = [*_models_flags(request, served), *request.flags, *users.words, *(_IN_PART if request.in_part else ())]
    # Engines size their caches by what is free, and a device's growth tells models apart, so they load in turn.
    in_turn = bool(lease) and request.program.controls_models and _can_load_in_turn(request, served, flags)
    options = _options(request, settings, served, repositories, _loading_nothing(flags) if in_turn else flags)
    options = replace(options, mounts=[*options.mounts, *users.mounts])
    served, options = request.program.arrange(served, request.source, options)
    patience = settings.timeouts.start or max((model.start_seconds for model in served), default=60)
    notes = [*users.notes, _NOT_POLLED] if in_turn and _polls(flags) else users.notes
    return _Layout((name, folder), served, options, flags, in_turn, patience, notes)


def _write_models(
    request: ServerRequest, settings: Settings, folder: Path, evidence: ServerEvidence, lease: Lease | None
) -> tuple[Sequence[ServedModel], list[Path]]:
    """Returns the models, and the repositories that hold them."""
    count = 1 + max((model.repository for model in request.models), default=0)
    repositories = [folder / f"repository{number}" for number in range(count)]
    for repository in repositories:
        repository.mkdir()
    served = [model.write(repositories[model.repository]) for model in request.models]
    if request.source:
        site = site_for(repositories[0], request.target, settings, lease, evidence)
        served += request.source.deploy(request.llms, site)
    if copy := _users_copy(served):
        places = {source: len(repositories) + n for n, source in enumerate(settings.model_repository)}
        served = [replace(model, repository=places[model.folder.parent]) if model.folder else model for model in served]
        repositories += copy.repositories
    _forbid_bytecode(repositories)
    return served, repositories


def _users_copy(served: Sequence[ServedModel]) -> PrivateCopy | None:
    return next((model.copy for model in served if model.copy), None)


def _models_flags(request: ServerRequest, served: Sequence[ServedModel]) -> Sequence[str]:
    inventory = request.target.inventory
    flags = [] if _users_copy(served) else flags_for_cases(inventory.server_version)
    flags += [flag for model in served for flag in model.flags]
    return request.program.taken_of(flags, inventory)


def _can_load_in_turn(request: ServerRequest, served: Sequence[ServedModel], flags: Sequence[str]) -> bool:
    if any(flag.name in _CHOOSE_MODELS for flag in read_flags(request.flags)):  # the case is about how models load
        return False
    if _polls(flags) and sum(model.is_in_the_server and model.may_use_a_gpu for model in served) < 2:
        return False
    return len(served) > 1 and not any(model.loads_at_start or (model.mpi and model.mpi.ranks > 1) for model in served)


def _polls(flags: Sequence[str]) -> bool:
    return (last_value_of("--model-control-mode", flags) or "").lower() == "poll"


def _loading_nothing(flags: Sequence[str]) -> list[str]:
    return [*words_of([flag for flag in read_flags(flags) if flag.name not in _CHOOSE_MODELS]), EXPLICIT]


def _load_in_turn(server: ServerProcess, layout: _Layout, watch: GpuWatch, *, in_part: bool) -> dict[str, range]:
    """Returns the lines that were logged in the turn of each model that did not load."""
    log, failed = server.evidence.log, dict[str, range]()
    for model in layout.served:
        first_line = log.line_count
        if model.cannot_load or failed.keys() & set(model.steps):  # Triton would try the step again
            failed[model.name] = range(0)
            continue
        with watch.loading([model.name], "loading"):
            for triton_model in model.triton_models:
                if (refusal := load_model(server, triton_model, layout.patience)) is None:
                    continue
                await_mention(log, triton_model)
                if not in_part:
                    server.blame(NotReady, f"{triton_model} did not load", refusal)
                failed[model.name] = range(first_line, log.line_count)
                log.diagnose_only_what_follows()
    return failed


def _not_loaded(
    states: Mapping[str, str], layout: _Layout, log: ServerLog, turns: Mapping[str, range]
) -> dict[str, LoadFailure]:
    """Returns the models that did not load. It raises if that is all of them."""
    failures = load_failures(layout.served, states, log, turns)
    if len(failures) == len(layout.served):
        raise NotReady("none of the repository's models has loaded.")
    log.diagnose_only_what_follows()
    return failures


def _settle(deployment: Deployment, request: ServerRequest, layout: _Layout) -> None:
    """Gives the deployment the models that loaded, with what only the running server can tell about them."""
    loaded: Sequence[ServedModel] = [model for model in layout.served if model.name not in deployment.not_loaded]
    if request.source:
        loaded = request.program.settle(loaded, request.source, deployment.config)
    deployment.models = {model.name: model for model in loaded}
    deployment.notes = [*(note for model in loaded for note in model.notes), *layout.notes]
    if deployment.not_loaded:
        deployment.notes.append(f"{STARTED_IN_PART} It was served without {', '.join(deployment.not_loaded)}.")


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
    copy = _users_copy(served)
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


def _expected(layout: _Layout) -> list[str]:
    names = [name for model in layout.served for name in model.triton_models]
    if loads_only_named_models(layout.flags):
        return [name for name in names if name in values_of("--load-model", layout.flags)]
    return names


def _forbid_bytecode(repositories: Sequence[Path]) -> None:
    """Keeps the stub from writing __pycache__ in a model's folder, which Triton would take for a changed model."""
    for repository in repositories:
        for folder, _, files in (found for model in repository.iterdir() for found in os.walk(model)):
            if any(file.endswith(".py") for file in files):
                with suppress(OSError):  # then the stub cannot write there either
                    Path(folder, "__pycache__").touch()
