"""Finds on this machine what the paths in `server.flags` stand for, which may have been written for production."""

import os
from pathlib import Path

from tritoncheck.settings.file import Settings
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flags import Flag, is_switched_on, read_flags, values_of

CHAT_TEMPLATE, TOKENIZER = "--chat-template", "--tokenizer"


def require_repositories_to_be_given(settings: Settings) -> None:
    """Refuses a repository in the flags that is not production's copy of one that is being tested.

    Each tested repository stands for one in the flags, unless that is on this machine and has other models.
    """
    tested = set(settings.model_repository)
    written = values_of("--model-repository", settings.server.flags)
    named = {_on_this_machine(text, settings): text for text in written}
    tested_models = {name for folder in tested for name in _folders_in(folder)}
    others = [folder for folder in named if folder not in tested]
    further = [folder for folder in others if _folders_in(folder) - tested_models]
    if not further and len(others) > len(tested - named.keys()):
        further = others
    if not further and is_switched_on("--model-namespacing", settings.server.flags):
        further = [folder for folder in others if _folders_in(folder)]  # then one name may be two models
    if further:
        names = " and ".join(redaction.clear(named[folder]) for folder in further)
        raise BadInput(
            f"server.flags names {names} with --model-repository, which is more than this run was given to test. "
            "Give each repository, or a local copy of it, to tritoncheck's own --model-repository, or remove its flag."
        )


def path_in(flag: Flag, settings: Settings) -> Path | None:
    """Returns the file or folder that one of the frontend's flags names. A tokenizer may instead be a model's id."""
    if flag.name not in (CHAT_TEMPLATE, TOKENIZER):
        return None
    path = _anchored(flag.value, settings)
    is_an_id = flag.name == TOKENIZER and not flag.value.startswith((".", "/", "~")) and not os.path.lexists(path)
    return None if is_an_id else path


def paths_in_flags(settings: Settings) -> list[Path]:
    return [path for flag in read_flags(settings.server.flags) if (path := path_in(flag, settings))]


def local_copy(path: Path, settings: Settings) -> Path | None:
    """Returns what this machine has for a path: the path itself, its mount's source, or its place in a repository."""
    places = [settings.server.on_host(path)]
    for text in values_of("--model-repository", settings.server.flags):
        if path.is_relative_to(productions := _anchored(text, settings)):
            places += [folder / path.relative_to(productions) for folder in settings.model_repository]
    return next((place.resolve() for place in places if os.access(place, os.F_OK)), None)


def _anchored(text: str, settings: Settings) -> Path:
    return Path(os.path.normpath(settings.server.folder / os.path.expanduser(text)))  # noqa: PTH111 (as in file.py)


def _on_this_machine(text: str, settings: Settings) -> Path:
    return Path(os.path.realpath(settings.server.on_host(_anchored(text, settings))))


def _folders_in(repository: Path) -> set[str]:
    _, folders, _ = next(os.walk(repository), ("", [], []))
    return {name for name in folders if not name.startswith(".")}
