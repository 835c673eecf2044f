"""Checks the options of a run, and merges them with `tritoncheck.toml` into a `RunRequest`."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritoncheck.deployment.command import access_headers, require_http
from tritoncheck.engines import ENGINES
from tritoncheck.engines.reference import Reference
from tritoncheck.fixtures.reference_engine.faults import FAULTS
from tritoncheck.models.users_configs import read_repository
from tritoncheck.record.schema import Shard
from tritoncheck.settings.file import Settings, load_settings, project_folder
from tritoncheck.settings.options import run_arguments
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest
from tritoncheck.targets.base import Target
from tritoncheck.targets.choosing import named_in

MOST_REPEATS = 10_000
_ONLY_OPTIONS = ("fault", "shard", "repeat", "report_dir", "keep_server")
_KEPT_FOR_A_RERUN = ("runtime", "base_image", "gpus", "model", "backend", "model_repository", "fault")


@dataclass(frozen=True)
class RunRequest:
    settings: Settings
    targets: list[Target]
    fault: str | None
    shard: Shard | None
    repeat: int
    keep_server: bool
    given: dict[str, Any]

    @classmethod
    def from_options(cls, given: dict[str, Any]) -> "RunRequest":
        settings = read_settings(given)
        chosen = named_in(settings)
        return cls(
            settings=settings,
            targets=chosen,
            fault=_fault(given.get("fault"), settings, chosen),
            shard=_shard(given.get("shard")),
            repeat=_repeat(given.get("repeat", "1")),
            keep_server=given.get("keep_server", False),
            given=given,
        )

    def rerun(self, path: Path | None, words: Sequence[str], target: str, engine: str | None) -> str:
        """Builds a shell command that runs one check as this run would."""
        same = {name: self.given.get(name) for name in _KEPT_FOR_A_RERUN}
        arguments = run_arguments({"triton": target, "engine": engine, **same}, [words])
        return shlex.join(map(redaction.clear, ["tritoncheck", "run", *([str(path)] if path else []), *arguments]))


def report_dir_in(given: dict[str, Any]) -> Path | None:
    return Path(given["report_dir"]).expanduser().absolute() if given.get("report_dir") else None


def read_settings(given: dict[str, Any]) -> Settings:
    """Returns the settings with the options applied, and refuses those that a run cannot use.

    An empty value is most often an unset variable in a CI job, and must not fall back to a default.
    """
    for name, value in given.items():
        if value == "" or (isinstance(value, list) and "" in value):
            raise BadInput(f"--{name.replace('_', '-')} was given an empty value.")
    backends: dict[str, str] = {}
    for pair in given.get("backend") or []:
        if not (parts := re.fullmatch(r"([\w.-]+)=(.+)", pair)):
            raise BadInput(f"--backend takes NAME=DIR, not '{pair}'.")
        if backends.setdefault(parts[1], parts[2]) != parts[2]:
            raise BadInput(f"--backend was given two folders for {parts[1]}.")
    settings = load_settings(Path.cwd(), **{**given, **dict.fromkeys(_ONLY_OPTIONS), "backend": backends})
    settings.require_paths()
    for engine in settings.engine:
        if engine not in ENGINES:
            raise BadInput(f"--engine: unknown engine '{engine}'. {nearest(engine, ENGINES)}")
    if settings.model_repository:
        _require_known_models(settings.model_repository, settings)
    for name, folder in settings.backend.items():
        if not any(folder.iterdir()):
            raise BadInput(f"--backend {name}: {folder} is empty, so the target's own backend would be tested.")
    answers = {prompt.prompt: prompt.answer for prompt in settings.prompts}
    if twice := [prompt.prompt for prompt in settings.prompts if answers[prompt.prompt] != prompt.answer]:
        raise BadInput(f"[[prompts]] has two answers for {redaction.shorten(twice[0], 60)!r}.")
    if "CUDA_VISIBLE_DEVICES" in settings.server.env:
        raise BadInput("server.env cannot set CUDA_VISIBLE_DEVICES, which each check's GPUs decide. Use --gpus.")
    require_http(settings.server.flags)
    access_headers(settings.server.flags)
    return settings


def _require_known_models(repository: Path, settings: Settings) -> None:
    """Refuses a [requests] entry whose model is neither in this repository nor in one that the policy requires."""
    project = project_folder(Path.cwd())
    required = [project / Path(path).expanduser() for path in settings.signoff.repositories]
    names = [model.name for model in read_repository(repository)]
    others = [entry.name for folder in required if folder.is_dir() for entry in folder.iterdir()]
    if unknown := settings.requests.keys() - {*names, *others}:
        name = min(unknown)
        dotted = [model for model in names if model.startswith(f"{name}.")]
        hint = f'Quote a name with a dot: [requests."{dotted[0]}"].' if dotted else nearest(name, names)
        raise BadInput(f"[requests.{name}]: {repository} has no such model. {hint}")


def _fault(name: str | None, settings: Settings, chosen: list[Target]) -> str | None:
    if name is None:
        return None
    if name not in FAULTS:
        raise BadInput(f"--fault: unknown fault '{name}'. {nearest(name, FAULTS)}")
    by_default = not settings.engine and all(target.kind == "embedded" for target in chosen)
    if settings.model_repository or not (by_default or settings.engine == [Reference.name]):
        raise BadInput("--fault works only on the reference engine. Add `--engine reference`, without a repository.")
    return name


def _shard(text: str | None) -> Shard | None:
    if text is None:
        return None
    parts = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text, re.ASCII)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise BadInput(f"--shard takes I/N with I from 1 to N, such as 1/4, not '{text}'.")
    return Shard(index=int(parts[1]), count=int(parts[2]))


def _repeat(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= MOST_REPEATS:
        raise BadInput(f"--repeat takes a number from 1 to {MOST_REPEATS}, not '{text}'.")
    return int(text)
