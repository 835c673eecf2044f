from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from tritoncheck.cli.options import WHAT_IS_TESTED, only_given, run_options

_PASSED_ON = (*WHAT_IS_TESTED[1:], "samples", "frontend", "soak", "repeat", "shard")


@click.command("compare", context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="[PRODUCTION CANDIDATE] [PYTEST_OPTION]...", nargs=-1, type=click.UNPROCESSED)
@run_options(*_PASSED_ON)
@click.option("--candidate-repository", metavar="DIR", multiple=True, help="the candidate's own models (repeatable)")
@click.option("--candidate-backend", metavar="NAME=DIR", multiple=True, help="a backend for the candidate alone")
@click.option(
    "--report-dir",
    metavar="DIR",
    type=click.Path(path_type=Path, file_okay=False),
    help="where the answer and both runs go (default: a new folder under reports/compare/)",
)
def command(arguments: tuple[str, ...], report_dir: Path | None, **options: Any) -> None:
    """Say whether CANDIDATE may replace PRODUCTION.

    Runs both sides, and holds the candidate's answers, speed and memory to production's. With --model-repository it
    tests those models, and otherwise what the policy in tritoncheck.toml requires. Without targets, it takes both
    sides from that file's [production] and [candidate]. Exits 0 for GO, 1 for NO-GO, 3 for INCOMPLETE and 2 for input
    that it cannot use.

    \b
    Examples:
      tritoncheck compare 2.46 2.51 --model-repository examples/cpu
      tritoncheck compare OLD_IMAGE NEW_IMAGE --model-repository models/old --candidate-repository models/new
    """
    from tritoncheck.cli.answers import exit_with
    from tritoncheck.comparing.command import compare
    from tritoncheck.record.rounds import SIDES

    named = list(takewhile(lambda word: not word.startswith("-"), arguments[:2]))
    if len(named) == 1:
        raise click.UsageError("Give two targets, or none to take both from tritoncheck.toml.")
    targets = dict(zip(SIDES, named, strict=False))
    exit_with(*compare(targets, only_given(options), arguments[len(named) :], report_dir, click.echo))
