"""Decides which of `server.flags` a server gets, and says why it does not get the others. It starts nothing."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path, PurePath

from tritoncheck.deployment.command import CHOSEN_BY_THE_HARNESS, access_headers
from tritoncheck.deployment.program import ServerProgram
from tritoncheck.models.served import mounts_for
from tritoncheck.settings.file import Settings
from tritoncheck.settings.flag_paths import local_copy, path_in, require_repositories_to_be_given
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flag_names import FRONTEND_FLAGS, SERVER_FLAGS, SWITCHES
from tritoncheck.support.flags import (
    Flag,
    is_switched_off,
    loads_only_named_models,
    read_flags,
    restriction_in,
    values_of,
)
from tritoncheck.targets.inventory import Inventory

_GRPC_TLS = ("--grpc-use-ssl", "--grpc-use-ssl-mutual", "--grpc-server-cert", "--grpc-server-key", "--grpc-root-cert")
_NEVER_USED = {
    **dict.fromkeys(CHOSEN_BY_THE_HARNESS, "tritoncheck chooses addresses and ports"),
    **dict.fromkeys(_GRPC_TLS, "tritoncheck reaches a server that it starts without TLS"),
    "--grpc-restricted-protocol": "tritoncheck sends no key over gRPC",
    "--log-file": "tritoncheck keeps each server's log itself, in the run's folder",
}
_SERVICES = ("--allow-http", "--allow-grpc", "--allow-metrics")
_CLOUD_SERVICES = ("--allow-sagemaker", "--allow-vertex-ai")
_USUAL_FOLDERS = {
    "--backend-directory": PurePath("/opt/tritonserver/backends"),
    "--cache-directory": PurePath("/opt/tritonserver/caches"),
}


@dataclass
class UsersFlags:
    """What becomes of `server.flags` for one kind of server."""

    words: list[str] = field(default_factory=list)
    mounts: list[Path] = field(default_factory=list)  # what the words name on this machine
    notes: list[str] = field(default_factory=list)


def require_usable_flags(settings: Settings) -> None:
    """Refuses what is wrong on any target."""
    for flag in read_flags(settings.server.flags):
        if not flag.name.startswith("--"):
            word = redaction.shorten(redaction.clear(flag.name), 60)
            raise BadInput(f"server.flags: '{word}' is no flag, and no flag's value. Give only Triton's own flags.")
        if flag.name in (SERVER_FLAGS | FRONTEND_FLAGS) - SWITCHES and not flag.values:
            raise BadInput(f"server.flags: {flag.name} needs a value.")
        if flag.name == "--backend-directory" and settings.backend and not _is_the_usual_folder(flag):
            raise BadInput("--backend cannot be used with --backend-directory in server.flags, which would hide it.")
    access_headers(settings.server.flags)
    if settings.model_repository:
        require_repositories_to_be_given(settings)


def users_flags(settings: Settings, inventory: Inventory, program: ServerProgram) -> UsersFlags:
    """Returns the flags for the target's `tritonserver`, or for its OpenAI frontend."""
    result, left_out = UsersFlags(), dict[str, list[str]]()
    for flag in read_flags(settings.server.flags):
        if why := _why_replaced(flag, settings) or _why_not_its_own(flag, inventory, program):
            left_out.setdefault(why, []).append(flag.name)
        elif path := path_in(flag, settings):
            seen_at, mounts = _made_visible(flag.name, path, settings, inventory)
            result.words += Flag(flag.name, (str(seen_at),)).words
            result.mounts += mounts
        else:
            result.words += flag.words
    for why, names in left_out.items():
        *others, last = dict.fromkeys(names)
        subject = f"{', '.join(others)} and {last} in server.flags were" if others else f"{last} in server.flags was"
        result.notes.append(f"{subject} not used: {why}.")
    if loads_only_named_models(result.words) and not values_of("--load-model", result.words):
        result.notes.append(
            "server.flags choose explicit mode and name no model, so the run loaded every model itself."
        )
    return result


def _why_replaced(flag: Flag, settings: Settings) -> str | None:
    """Says why a flag of production's has no place on a server under test."""
    flags, restriction = settings.server.flags, restriction_in(flag)
    if flag.name in _NEVER_USED:
        return _NEVER_USED[flag.name]
    if flag.name == "--model-repository" and settings.model_repository:
        return f"{' and '.join(map(str, settings.model_repository))} is served in its place"
    chooses_models = flag.name in ("--load-model", "--model-control-mode") and loads_only_named_models(flags)
    if (flag.name == "--model-repository" or chooses_models) and not settings.model_repository:
        return "these checks bring their own models. To test yours, run with --model-repository"
    if flag.name in _SERVICES and is_switched_off(flag.name, flags):
        return "the checks need HTTP, gRPC and the metrics, on loopback"
    if flag.name in _CLOUD_SERVICES and not is_switched_off(flag.name, flags):
        return "that service would listen on every address, and no check asks it"
    if restriction and "inference" in restriction[0]:
        return "tritoncheck sends no key with an inference"
    if _is_the_usual_folder(flag):
        return "the target's own folder is used, wherever it is"
    if flag.name == "--backend-config" and flag.value.startswith("python,shm-region-prefix-name="):
        return "tritoncheck chooses the Python backend's shm-region-prefix-name. Other settings of backends are used"
    return None


def _is_the_usual_folder(flag: Flag) -> bool:
    return PurePath(flag.value) == _USUAL_FOLDERS.get(flag.name)


def _why_not_its_own(flag: Flag, inventory: Inventory, program: ServerProgram) -> str | None:
    """Says that a flag is the other program's, and refuses one that is neither's."""
    if flag.name not in (known := program.known_flags(inventory)):
        close = get_close_matches(flag.name, known, n=1, cutoff=0.8)
        hint = f"Did you mean {close[0]}?" if close else ""
        programs = f"the tritonserver nor the OpenAI frontend of Triton {inventory.server_version}"
        raise BadInput(f"server.flags: neither {programs} has {redaction.clear(flag.name)}. {hint}".strip())
    return program.why_not_given(flag, inventory)


def _made_visible(name: str, path: Path, settings: Settings, inventory: Inventory) -> tuple[Path, list[Path]]:
    """Returns the path at which the server finds a file or folder, and what has to be mounted for that."""
    if str(path) in inventory.paths:
        return path, []
    if here := local_copy(path, settings):
        return here, mounts_for(here)
    raise BadInput(
        f"server.flags: {name} names {path}, which is neither on this machine nor in the target. "
        f'Correct it, or add "PATH_HERE:{path}" to server.mounts.'
    )
