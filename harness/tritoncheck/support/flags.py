"""Reads Triton's command-line flags, each of which may be written as `--name=value` or as `--name value`."""

from collections.abc import Sequence
from itertools import pairwise


def values_of(name: str, flags: Sequence[str]) -> list[str]:
    joined = [flag.partition("=")[2] for flag in flags if flag.startswith(f"{name}=")]
    return joined + [value for flag, value in pairwise(flags) if flag == name]


def is_switched_on(name: str, flags: Sequence[str]) -> bool:
    return any(value.lower() in ("true", "on", "1") for value in values_of(name, flags))


def loads_only_named_models(flags: Sequence[str]) -> bool:
    explicit = "explicit" in map(str.lower, values_of("--model-control-mode", flags))
    return explicit and "*" not in values_of("--load-model", flags)
