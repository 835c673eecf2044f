"""Defines and prints the remarks that `doctor` and `fetch` make."""

import shutil
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import click

from tritoncheck.support import redaction

# A problem would end checks in `error`. A note is missing or limited, but these options can do without it.
State = Literal["ok", "note", "problem"]
_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@dataclass(frozen=True)
class Remark:
    state: State
    topic: str
    text: str
    fix: str = ""


def lacking(needed: bool) -> State:
    return "problem" if needed else "note"


def show(remarks: Iterable[Remark]) -> int:
    """Prints each remark as it comes, and returns the number of problems."""
    problems = 0
    for remark in remarks:
        problems += remark.state == "problem"
        label = click.style(f"{remark.state:<8}", fg=_COLOURS[remark.state]) + f"{remark.topic:<9}"
        text = "\n".join(filter(None, [remark.text, remark.fix and f"Fix: {remark.fix}"]))
        click.echo(label + indented(redaction.clear(text), 17).lstrip())
    return problems


def indented(text: str, columns: int) -> str:
    """Wraps and indents text for the terminal. Names, paths and links stay whole, so that they can be copied."""
    wrapper = textwrap.TextWrapper(
        shutil.get_terminal_size((120, 0)).columns,
        initial_indent=" " * columns,
        subsequent_indent=" " * columns,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(map(wrapper.fill, text.splitlines()))
