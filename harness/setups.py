"""The settings that a run was made with, in a form that can be compared and that holds no secret."""

from pathlib import PurePath

from tritoncheck import redaction
from tritoncheck.digests import slow_hash
from tritoncheck.record import Run, ServerSetup
from tritoncheck.settings import Settings

# A mount at, above or below one of these takes the place of the image's own programs.
_PROGRAMS = ("/opt/tritonserver", "/usr/lib", "/usr/bin", "/usr/local/lib", "/usr/local/bin", "/usr/local/cuda", "/lib")


def setup_of(settings: Settings) -> ServerSetup:
    server, prompts = settings.server, [prompt.model_dump() for prompt in settings.prompts]
    return ServerSetup(
        env={name: slow_hash(name, value) for name, value in server.env.items()},
        flags=[redaction.clear(flag) for flag in server.flags],
        flags_hash=slow_hash("flags", server.flags) if server.flags else None,
        mounts=sorted(redaction.clear(str(mount.inside)) for mount in server.mounts),
        ranks=server.ranks,
        requests_hash=slow_hash("requests", settings.requests) if settings.requests else None,
        prompts_hash=slow_hash("prompts", prompts) if prompts else None,
    )


def tuning_of(settings: Settings) -> dict[str, float]:
    sections = settings.model_dump(include={"timeouts", "bounds"}, exclude_defaults=True)
    tuning = {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}
    return tuning | settings.model_dump(include={"retries"}, exclude_defaults=True)


def conditions(run: Run, setup: ServerSetup | None = None) -> dict[str, str]:
    """By name, the settings that bear on this run's results. With `setup`, those that would if it were repeated."""
    setup, own_models = setup or run.setup or ServerSetup(), bool(run.model_repository)
    found = {f"server.env.{name}": value for name, value in setup.env.items()} | {
        "server.flags": setup.flags_hash,
        "server.mounts": ", ".join(setup.mounts),
        "server.ranks": own_models and setup.ranks,
        "[requests]": own_models and setup.requests_hash,
        "[[prompts]]": (own_models or run.model) and setup.prompts_hash,
    }
    return {name: str(value) for name, value in found.items() if value}


def describe(run: Run) -> str:
    """How the run's servers differed from stock ones. Empty if they did not."""
    setup = run.setup or ServerSetup()
    parts = {"server.env": ", ".join(setup.env), "server.flags": " ".join(setup.flags)}
    parts["server.mounts"] = ", ".join(setup.mounts)
    return "; ".join(f"{name} {text}" for name, text in parts.items() if text)


def mounted_over_programs(run: Run) -> list[str]:
    """The mounts that change the image under test, as a backend laid over it would."""
    in_docker = any(target.runtime == "docker" for target in run.targets)
    mounts = [PurePath(mount) for mount in run.setup.mounts] if run.setup and in_docker else []
    return [
        str(mount)
        for mount in mounts
        if "site-packages" in mount.parts
        or any(mount.is_relative_to(folder) or PurePath(folder).is_relative_to(mount) for folder in _PROGRAMS)
    ]
