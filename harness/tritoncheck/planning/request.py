"""Checks the options of a run, and merges them with `tritoncheck.toml` into a `RunRequest`."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tritoncheck.deployment.users_flags import require_usable_flags
from tritoncheck.engines import ENGINES
from tritoncheck.engines.reference import Reference
from tritoncheck.fixtures.reference_engine.faults import FAULTS
from tritoncheck.models.running_models import RunningModels
from tritoncheck.models.users_configs import UserModel
from tritoncheck.models.users_repository import UsersRepository, chosen_models
from tritoncheck.planning.own_models import require_settings_to_fit, require_usable_samples, without_tensors
from tritoncheck.planning.running_servers import require_suitable_options
from tritoncheck.record.case_traits import OPENAI
from tritoncheck.record.schema import RUNNING_SERVER, Shard
from tritoncheck.settings.file import Settings, load_settings
from tritoncheck.settings.options import run_arguments
from tritoncheck.support import redaction
from tritoncheck.support.addresses import parse_address
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest
from tritoncheck.targets.base import Target
from tritoncheck.targets.choosing import named_in
from tritoncheck.targets.inventory import Inventory
from tritoncheck.targets.running import RunningServer

MOST_REPEATS = 10_000
_ONLY_OPTIONS = ("fault", "shard", "repeat", "report_dir", "keep_server", "soak", "frontend")
_KEPT_FOR_A_RERUN = (
    *("runtime", "base_image", "gpus", "model", "backend", "model_repository"),
    *("samples", "fault", "soak", "side"),
)


@dataclass(frozen=True)
class RunRequest:
    settings: Settings
    targets: list[Target]
    fault: str | None
    shard: Shard | None
    repeat: int
    keep_server: bool
    soak_seconds: float | None
    frontend: str | None
    given: dict[str, Any]

    @property
    def addresses(self) -> list[Target]:
        """The targets that are running servers, which is all of them or none."""
        return []

    @property
    def repositories(self) -> list[str]:
        """Where the user's models are, as a record names that."""
        return list(dict.fromkeys(map(str, self.settings.model_repository)))

    def users_models(self, inventory: Inventory, settings: Settings) -> UsersRepository:
        return UsersRepository(inventory, settings)

    def require_safe_scheduling(self, mode: str) -> None:
        """Takes the value of xdist's --dist."""

    @staticmethod
    def from_options(given: dict[str, Any], *, needs_samples: bool = True) -> "RunRequest":
        settings = read_settings(given, needs_samples=needs_samples)
        frontend = _frontend(given.get("frontend"), settings)
        chosen = [_as_a_frontend(target) if frontend else target for target in named_in(settings)]
        kind = RunningServersRequest if settings.attaches else RunRequest
        return kind(
            settings=settings,
            targets=chosen,
            fault=_fault(given.get("fault"), settings, chosen),
            shard=_shard(given.get("shard")),
            repeat=_repeat(given.get("repeat", "1")),
            keep_server=given.get("keep_server", False),
            soak_seconds=_duration(given.get("soak")),
            frontend=frontend,
            given=given,
        )

    @cached_property
    def own_models(self) -> list[UserModel]:
        return chosen_models(self.settings)[0]

    def settings_through(self, frontend: str | None) -> Settings:
        return without_tensors(self.settings) if frontend else self.settings

    def rerun(
        self,
        paths: Iterable[Path],
        checks: Iterable[Sequence[str]],
        target: str,
        engine: str | None,
        frontend: str | None,
    ) -> str:
        """Builds a shell command that runs some checks, each given as words for -k, as this run would."""
        same = {name: self.given.get(name) for name in _KEPT_FOR_A_RERUN}
        arguments = run_arguments({"triton": target, "engine": engine, "frontend": frontend, **same}, checks)
        return shlex.join(map(redaction.clear, ["tritoncheck", "run", *map(str, paths), *arguments]))


class RunningServersRequest(RunRequest):
    """Its targets are addresses, and the user's models are those that they serve."""

    @property
    def addresses(self) -> list[Target]:
        return self.targets

    @property
    def repositories(self) -> list[str]:
        return [RUNNING_SERVER]

    def users_models(self, inventory: Inventory, settings: Settings) -> UsersRepository:
        return RunningModels(inventory, settings)

    def require_safe_scheduling(self, mode: str) -> None:
        if mode not in ("load", "no"):
            raise BadInput("--dist could send a running server more requests at once than it may have. Leave it out.")


def report_dir_in(given: dict[str, Any]) -> Path | None:
    return Path(given["report_dir"]).expanduser().absolute() if given.get("report_dir") else None


def read_settings(given: dict[str, Any], *, needs_samples: bool = True) -> Settings:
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
    if not needs_samples:
        settings = settings.model_copy(update={"samples": None, "requests": {}})
    if settings.attaches:
        require_suitable_options(given, settings.triton)
        settings = settings.for_running_servers()
    settings.require_paths()
    for engine in settings.engine:
        if engine not in ENGINES:
            raise BadInput(f"--engine: unknown engine '{engine}'. {nearest(engine, ENGINES)}")
    require_usable_flags(settings)
    if settings.model_repository:
        require_settings_to_fit(settings)
    elif settings.attaches:
        require_usable_samples(settings)
    for name, folder in settings.backend.items():
        if not any(folder.iterdir()):
            raise BadInput(f"--backend {name}: {folder} is empty, so the target's own backend would be tested.")
    answers = {prompt.prompt: prompt.answer for prompt in settings.prompts}
    if twice := [n for n, prompt in enumerate(settings.prompts, start=1) if answers[prompt.prompt] != prompt.answer]:
        raise BadInput(f"[[prompts]] has two answers for prompt {twice[0]}, which comes again further on.")
    if "CUDA_VISIBLE_DEVICES" in settings.server.env:
        raise BadInput("server.env cannot set CUDA_VISIBLE_DEVICES, which each check's GPUs decide. Use --gpus.")
    return settings


def _frontend(name: str | None, settings: Settings) -> str | None:
    if name is None:
        return None
    if name.lower() != OPENAI:
        raise BadInput(f"--frontend takes {OPENAI}, not '{name}'.")
    if settings.backend:
        raise BadInput("--backend cannot be used with --frontend: the frontend loads only the target's own backends.")
    if settings.model_repository[1:]:
        raise BadInput("The OpenAI frontend serves only one repository. Give one --model-repository at a time.")
    return OPENAI


def _as_a_frontend(target: Target) -> Target:
    if not isinstance(target, RunningServer):
        return target
    if parse_address(target.name).is_grpc:
        raise BadInput(f"The OpenAI frontend speaks HTTP, and {target.name} is an address for gRPC.")
    as_clients_give_it = r"/v1(/chat/completions|/completions|/embeddings|/models)?$"
    name = re.sub(as_clients_give_it, "", target.name) if parse_address(target.name).prefix else target.name
    return replace(target, name=name, is_frontend=True)


def _duration(text: str | None) -> float | None:
    if text is None:
        return None
    if not (parts := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smh])", text.strip().lower(), re.ASCII)) or not float(
        parts[1]
    ):
        raise BadInput(f"--soak takes a duration such as 90s, 20m or 2h, not '{text}'.")
    return float(parts[1]) * {"s": 1, "m": 60, "h": 3600}[parts[2]]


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
