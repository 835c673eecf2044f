"""Loads what `knowledge.toml` says about particular lines and causes."""

import re
from importlib.resources import files

import tomli
from pydantic import BaseModel, ConfigDict


class Advice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    cause: str
    match: list[re.Pattern[str]] = []
    advice: str
    link: str
    infrastructure: bool = False


_DATA = tomli.loads(files(__package__).joinpath("knowledge.toml").read_text(encoding="utf-8"))
ADVICE = {name: Advice(name=name, **entry) for name, entry in _DATA["advice"].items()}
LINES = {name: re.compile("|".join(patterns)) for name, patterns in _DATA["lines"].items()}


def advice_for(message: str) -> Advice | None:
    return next((entry for entry in ADVICE.values() if any(sign.search(message) for sign in entry.match)), None)
