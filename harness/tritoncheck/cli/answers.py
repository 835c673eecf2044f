"""Prints a sign-off, for each command that makes one."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from tritoncheck.signoff import render
from tritoncheck.signoff.answer import EXIT_CODES, SignOff
from tritoncheck.signoff.summary import headline


def exit_with(answer: SignOff, saved: Sequence[Path]) -> NoReturn:
    colour = {"GO": "green", "NO-GO": "red", "INCOMPLETE": "yellow"}[answer.answer]
    click.secho(headline(answer), fg=colour, bold=True)
    others = ", ".join(str(path.relative_to(saved[0].parent)) for path in saved[1:])
    click.echo(f"{render.as_text(answer)}\n\nSaved {saved[0]}, {others}")
    if answer.waivers_to_paste:
        click.echo(f"\n{render.waivers_as_text(answer)}")
    raise SystemExit(EXIT_CODES[answer.answer])
