"""Compares and describes the settings that runs were made with."""

import json
from dataclasses import dataclass
from pathlib import PurePath

from tritoncheck.record.schema import Run, ServerSetup
from tritoncheck.support.flags import last_value_of

# Stored runs name the models that they left out only in a note that begins so.
NOT_LOADED = "Not tested, since no --load-model in server.flags names them: "
# A mount at, above or below one of these takes the place of the image's own programs.
_PROGRAMS = ("/opt/tritonserver", "/usr/lib", "/usr/bin", "/usr/local/lib", "/usr/local/bin", "/usr/local/cuda", "/lib")


@dataclass(frozen=True)
class Wanted:
    """What `tritoncheck.toml` says today about how runs are to be made."""

    setup: ServerSetup | None = None  # None if it says nothing about servers or samples, as with only a policy
    model: str | None = None


def conditions_of(run: Run, setup: ServerSetup | None = None) -> dict[str, str]:
    """Returns the settings that bear on this run's results, by name.

    With `setup`, it returns those that would if the run were repeated with that setup.
    """
    setup, own_models = setup or run.setup or ServerSetup(), bool(run.model_repository)
    found = {f"server.env.{name}": value for name, value in setup.env.items()} | {
        "server.flags": setup.flags_hash,
        "the file of --chat-template": setup.template_hash,
        "server.models": run.is_attached and ", ".join(setup.models or []),
        "server.host": run.is_attached and setup.host,
        "server.mounts": ", ".join(setup.mounts),
        "server.ranks": own_models and setup.ranks,
        "[requests]": own_models and setup.requests_hash,
        "[tolerances]": own_models and setup.tolerances,
        "server.packages": own_models and setup.packages_hash,
        "[[prompts]]": (own_models or run.model) and setup.prompts_hash,
    }
    return {name: str(value) for name, value in found.items() if value}


def narrowed_by(run: Run) -> list[str]:
    """Describes each setting through which a run tested less than its repository holds."""
    if not (run.setup and run.model_repository):
        return []
    unloaded = [note.removeprefix(NOT_LOADED).removesuffix(".") for note in run.notes if note.startswith(NOT_LOADED)]
    found = [f"--load-model left out {names}" for names in unloaded]
    if run.is_attached and run.setup.models:
        found.append(f"server.models named only {', '.join(run.setup.models)}")
    if name := last_value_of("--model-config-name", run.setup.flags):
        found.append(f"--model-config-name put configs/{name}.pbtxt in the place of config.pbtxt")
    for model, given in json.loads(run.setup.tolerances or "{}").items():
        if "ignore" in (given.values() if isinstance(given, dict) else [given]):
            found.append(f"[tolerances] ignored outputs of {model}")
    return found


def describe_setup(run: Run) -> str:
    """Describes how the run's servers differed from stock ones. The text is empty if they did not."""
    setup = run.setup or ServerSetup()
    parts = {"server.env": ", ".join(setup.env), "server.flags": " ".join(setup.flags)}
    if setup.flags and not run.model_repository:
        parts["server.flags"] += " (where they ran an engine)"
    parts["server.mounts"] = ", ".join(setup.mounts)
    return "; ".join(f"{name} {text}" for name, text in parts.items() if text)


def mounted_over_programs(run: Run) -> list[str]:
    """Returns the mounts that change the image under test, as a backend laid over it would."""
    in_a_container = run.base_image or any(target.kind == "image" for target in run.targets)
    mounts = [PurePath(mount) for mount in run.setup.mounts] if run.setup and in_a_container else []
    return [
        str(mount)
        for mount in mounts
        if "site-packages" in mount.parts
        or any(mount.is_relative_to(folder) or PurePath(folder).is_relative_to(mount) for folder in _PROGRAMS)
    ]
