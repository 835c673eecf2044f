"""Puts the settings into the form that a run's record holds, which has no secret."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tritoncheck.record.conditions import Wanted
from tritoncheck.record.rounds import SIDES
from tritoncheck.record.schema import ServerSetup
from tritoncheck.record.tolerances import as_written
from tritoncheck.settings.file import Settings
from tritoncheck.settings.flag_paths import CHAT_TEMPLATE, local_copy, path_in
from tritoncheck.support import redaction
from tritoncheck.support.digests import file_digest, slow_hash
from tritoncheck.support.flags import read_flags
from tritoncheck.support.folders import sample_files
from tritoncheck.support.requirements_files import requirements_digest
from tritoncheck.support.sample_files import RawFiles


def setup_of(settings: Settings, flags_used: Sequence[str] = ()) -> ServerSetup:
    """`flags_used` are those of `server.flags` that a run's servers get, which depends on the targets."""
    server, prompts = settings.server, [prompt.model_dump() for prompt in settings.prompts]
    requests = {
        name: _contents(given) if isinstance(given, Path) else given for name, given in settings.requests.items()
    }
    return ServerSetup(
        env={name: slow_hash(name, value) for name, value in server.env.items()},
        flags=[redaction.clear(flag) for flag in flags_used],
        flags_hash=slow_hash("flags", server.flags) if server.flags else None,
        template_hash=_template_hash(settings),
        models=sorted(server.models),
        host=server.host,
        mounts=sorted(redaction.clear(str(mount.inside)) for mount in server.mounts),
        mounted_hash=_short(sorted(str(mount.source) for mount in server.mounts)) if server.mounts else None,
        ranks=server.ranks,
        requests_hash=slow_hash("requests", requests) if requests else None,
        tolerances=json.dumps(settings.tolerances, sort_keys=True, default=as_written) if settings.tolerances else None,
        packages_hash=_short([requirements_digest(server.packages, server.folder)]) if server.packages else None,
        prompts_hash=slow_hash("prompts", prompts) if prompts else None,
    )


def wanted_by(settings: Settings) -> Wanted:
    about_runs = {"server", "model_repository", "requests", "tolerances", "prompts", "production", "candidate"}
    setup = setup_of(settings) if about_runs & settings.model_fields_set else None
    return Wanted(setup, settings.model and redaction.clear(settings.model))


def digest_of_samples(given: Path | dict[str, Any]) -> str:
    return _contents(given) if isinstance(given, Path) else _short([json.dumps(given, sort_keys=True, default=str)])


def _template_hash(settings: Settings) -> str | None:
    named = [path_in(flag, settings) for flag in read_flags(settings.server.flags) if flag.name == CHAT_TEMPLATE]
    template = named and named[-1] and local_copy(named[-1], settings)
    return _contents(template) if template else None


def _contents(path: Path) -> str:
    digests = [file_digest(file) if file.is_file() else "missing" for file in sample_files(path)]
    return _short([*digests, "raw"] if isinstance(path, RawFiles) else digests)


def _short(digests: list[str]) -> str:
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:24]


def tuning_of(settings: Settings) -> dict[str, float]:
    sections = settings.model_dump(include={"timeouts", "bounds"}, exclude_defaults=True)
    tuning = {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}
    return tuning | settings.model_dump(include={"retries"}, exclude_defaults=True)


def sides_in_the_file(settings: Settings, folder: Path) -> dict[str, str]:
    """Returns what the file says each side is. Paths are relative to its folder, which may be moved."""
    said = {}
    for side in SIDES:
        own = settings.for_side(side)
        for key in own.model_fields_set & {"triton", "model_repository", "backend"}:
            said[f"{key} of {side}"] = json.dumps(
                getattr(own, key), default=str, sort_keys=True, ensure_ascii=False
            ).replace(f"{folder}/", "")
    return said
