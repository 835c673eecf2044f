"""Reads Triton's command-line flags, in every form that it takes and that people paste."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile

from tritoncheck.support.flag_names import FRONTEND_FLAGS, SERVER_FLAGS, SWITCHES, SYNONYMS

_PROGRAM = re.compile(r"exec|(\S*/)?(tritonserver|python[\d.]*|main\.py)")
_ONE_FLAG = re.compile(r"""(--[\w-]+=)(["']?)(.*)\2""", re.DOTALL)
_TAKES_THREE_VALUES = "--openai-restricted-api"


@dataclass(frozen=True)
class Flag:
    name: str  # in full. A word that belongs to no flag is a name without the dashes.
    values: tuple[str, ...] = ()

    @property
    def value(self) -> str:
        return " ".join(self.values)

    @property
    def words(self) -> list[str]:
        return [f"{self.name}={self.value}"] if len(self.values) == 1 else [self.name, *self.values]


def read_flags(given: Sequence[str]) -> list[Flag]:
    flags: list[Flag] = []
    for word in dropwhile(_PROGRAM.fullmatch, (word for text in given for word in _words_in(text))):
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            flags.append(Flag(_in_full(name), (value,) if equals else ()))
        elif flags and _takes_another_value(flags[-1]):
            flags[-1] = Flag(flags[-1].name, (*flags[-1].values, word))
        else:
            flags.append(Flag(word))
    return flags


def words_of(flags: Sequence[Flag]) -> list[str]:
    return [word for flag in flags for word in flag.words]


def values_of(name: str, flags: Sequence[str]) -> list[str]:
    return [flag.value for flag in read_flags(flags) if flag.name == name]


def last_value_of(name: str, flags: Sequence[str]) -> str | None:
    """Returns the value that counts, for a flag that takes only one."""
    return next(reversed(values_of(name, flags)), None)


def is_switched_on(name: str, flags: Sequence[str]) -> bool:
    return (last_value_of(name, flags) or "").lower() in ("true", "on", "1")


def is_switched_off(name: str, flags: Sequence[str]) -> bool:
    return (last_value_of(name, flags) or "").lower() in ("false", "off", "0")


def loads_only_named_models(flags: Sequence[str]) -> bool:
    explicit = (last_value_of("--model-control-mode", flags) or "").lower() == "explicit"
    return explicit and "*" not in values_of("--load-model", flags)


def restriction_in(flag: Flag) -> tuple[list[str], str, str] | None:
    """Returns the APIs that a flag restricts, with the name and the value of the header that opens them."""
    if flag.name == _TAKES_THREE_VALUES and len(flag.values) == 3:
        apis, header, secret = flag.values
    elif flag.name in ("--http-restricted-api", "--grpc-restricted-protocol"):
        apis, _, pair = flag.value.partition(":")
        header, _, secret = pair.partition("=")
    else:
        return None
    return apis.split(","), header, secret


def _words_in(text: str) -> Iterator[str]:
    """Splits a piece of a command line as a shell would. One value, alone or after `--name=`, keeps its spaces."""
    text = re.sub(r"\\[ \t]*(\r?\n|$)", " ", text).strip()
    if not text:
        return
    has_more_flags = re.search(r"\s--[a-z]", text)
    if (one := _ONE_FLAG.fullmatch(text)) and not has_more_flags:
        yield one[1] + one[3]
    elif has_more_flags or text.startswith("--") or _PROGRAM.fullmatch(text.split()[0]):
        try:
            yield from shlex.split(text)
        except ValueError:  # a lone quote is then part of its value
            yield from text.split()
    else:
        yield text


def _in_full(name: str) -> str:
    """Both programs take any beginning of a name that only one of their flags has."""
    if name not in SERVER_FLAGS | FRONTEND_FLAGS:
        meant = [each for each in SERVER_FLAGS if each.startswith(name)]
        meant = meant or [each for each in FRONTEND_FLAGS if each.startswith(name)]
        name = meant[0] if len(meant) == 1 else name
    return SYNONYMS.get(name, name)


def _takes_another_value(flag: Flag) -> bool:
    most = 3 if flag.name == _TAKES_THREE_VALUES else 0 if flag.name in SWITCHES else 1
    return flag.name.startswith("--") and len(flag.values) < most
