"""Loads what is known about particular lines (`lines.toml`) and causes (`advice/`)."""

import re
from collections.abc import Collection
from functools import cached_property, lru_cache
from importlib.resources import files
from typing import Any

import tomli
from pydantic import BaseModel, ConfigDict

# The first entry with a matching pattern gives the advice, so the topics go from the particular to the general.
# The environment comes before the backends, since a missing library's error can name any of them.
TOPICS = (
    *("machine", "storage", "llm_engines", "mpi", "memory", "python_environment"),
    *("tensorrt", "onnxruntime", "pytorch", "other_backends"),
    *("python_model", "repository", "requests", "configuration", "processes"),
)


class Advice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    cause: str | None = None  # without one, the error's own message stands for the cause
    match: list[str] = []  # an entry with no pattern is used by name
    clue: str | None = None  # a pattern that some line of the log must match too, such as the release's banner
    details: list[tuple[str, str]] = []  # a pattern, and a sentence that can quote its groups as \1 and so on
    advice: str
    link: str
    infrastructure: bool = False  # the cause lies with the machine, so a run gives `error`, not `failed`
    vague: bool = False  # it fits a whole family of errors, so every other entry is tried first

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compiles the patterns on first use, since a healthy log needs none of them."""
        return re.compile("|".join(self.match))

    def worded_for(self, error: str) -> str:
        """Returns the advice, led by the first detail that fits this error."""
        fitting = (found.expand(sentence) for pattern, sentence in self.details if (found := re.search(pattern, error)))
        return f"{next(fitting, '')} {self.advice} See {self.link}".lstrip()


def _load(name: str) -> dict[str, Any]:
    return tomli.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


ADVICE = {name: Advice(name=name, **entry) for topic in TOPICS for name, entry in _load(f"advice/{topic}").items()}
LINES = {name: re.compile("|".join(patterns)) for name, patterns in _load("lines").items()}
CLUES = re.compile("|".join(entry.clue for entry in ADVICE.values() if entry.clue))


@lru_cache(maxsize=256)
def advice_for(text: str, *, vague: bool = False) -> Advice | None:
    """Returns the first entry that matches, among either the precise entries or the vague ones."""
    entries = (entry for entry in ADVICE.values() if entry.match and entry.vague == vague and not entry.clue)
    return next((entry for entry in entries if entry.pattern.search(text)), None)


def advice_given_clues(error: str, clues: Collection[str]) -> Advice | None:
    """Returns the first entry that matches the error, and whose clue was found somewhere in the log."""
    for entry in ADVICE.values():
        has_its_clue = entry.clue and any(re.search(entry.clue, clue) for clue in clues)
        if has_its_clue and entry.pattern.search(error) and not (entry.vague and advice_for(error)):
            return entry
    return None
