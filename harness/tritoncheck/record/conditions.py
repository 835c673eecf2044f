"""Compares and describes the settings that runs were made with."""

from pathlib import PurePath

from tritoncheck.record.schema import Run, ServerSetup

# A mount at, above or below one of these takes the place of the image's own programs.
_PROGRAMS = ("/opt/tritonserver", "/usr/lib", "/usr/bin", "/usr/local/lib", "/usr/local/bin", "/usr/local/cuda", "/lib")


def conditions_of(run: Run, setup: ServerSetup | None = None) -> dict[str, str]:
    """Returns the settings that bear on this run's results, by name.

    With `setup`, it returns those that would if the run were repeated with that setup.
    """
    setup, own_models = setup or run.setup or ServerSetup(), bool(run.model_repository)
    found = {f"server.env.{name}": value for name, value in setup.env.items()} | {
        "server.flags": setup.flags_hash,
        "server.mounts": ", ".join(setup.mounts),
        "server.ranks": own_models and setup.ranks,
        "[requests]": own_models and setup.requests_hash,
        "[tolerances]": own_models and setup.tolerances,
        "server.packages": own_models and setup.packages_hash,
        "[[prompts]]": (own_models or run.model) and setup.prompts_hash,
    }
    return {name: str(value) for name, value in found.items() if value}


def describe_setup(run: Run) -> str:
    """Describes how the run's servers differed from stock ones. The text is empty if they did not."""
    setup = run.setup or ServerSetup()
    parts = {"server.env": ", ".join(setup.env), "server.flags": " ".join(setup.flags)}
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
