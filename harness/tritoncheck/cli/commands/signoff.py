from pathlib import Path

import click

FOLDER = click.Path(path_type=Path)


@click.command("signoff")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=FOLDER)
@click.option("--baseline", metavar="RUN", multiple=True, type=FOLDER, help="A run of the release in production.")
@click.option(
    "--allow-inherited", is_flag=True, help="List the upstream bugs that the baseline has too, but pass them."
)
@click.option("--triton", metavar="TARGET", help="The target to sign off, where the runs tested several.")
@click.option("--report-dir", metavar="DIR", type=FOLDER, help="Where to save the answer. Default: the first RUN.")
def command(
    runs: tuple[Path, ...],
    baseline: tuple[Path, ...],
    allow_inherited: bool,
    triton: str | None,
    report_dir: Path | None,
) -> None:
    """Say whether the target of these runs may ship.

    Applies the policy and waivers in tritoncheck.toml, and saves the answer as signoff.html, .json and .md. Exits 0
    for GO, 1 for NO-GO, 3 for INCOMPLETE and 2 for input that it cannot use. RUN is a run's folder, or a folder of
    runs.

    \b
    Example:
      tritoncheck signoff reports/eight-gpus reports/mig --baseline reports/production
    """
    from tritoncheck.cli.answers import exit_with
    from tritoncheck.planning.expected import private_checks
    from tritoncheck.record import own_files
    from tritoncheck.settings.file import load_settings
    from tritoncheck.signoff.signing import save, sign_off, withdraw

    folder = report_dir or runs[0]
    withdraw(folder, own_files.SIGNOFF)
    if allow_inherited and not baseline:
        raise click.UsageError("--allow-inherited needs a --baseline to inherit from.")
    settings = load_settings(Path.cwd())
    answer = sign_off(
        runs, baseline, settings, private_checks(settings), target=triton, allow_inherited=allow_inherited
    )
    exit_with(*save(answer, folder))
