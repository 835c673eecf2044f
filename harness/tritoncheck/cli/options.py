"""Shares the options of a run with the other commands that take them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from tritoncheck.settings.options import OPTIONS, REPEATABLE

WHAT_IS_TESTED = ("triton", "runtime", "base-image", "gpus", "engine", "model", "backend", "model-repository")

trials_folder = click.option(
    "--report-dir",
    metavar="DIR",
    type=click.Path(path_type=Path, file_okay=False),
    help="where each run's folder goes (default: a new folder under reports/)",
)


def run_options(*names: str) -> Callable[[Any], Any]:
    def add(command: Any) -> Any:
        for name in reversed(names):
            metavar, text = OPTIONS[name]
            command = click.option(f"--{name}", metavar=metavar, help=text, multiple=name in REPEATABLE)(command)
        return command

    return add


def only_given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drops the options that the user left out, and turns click's tuples into lists."""
    values = {name: value for name, value in options.items() if value not in (None, ())}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
