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
    runs. Given the folder of a comparison, it judges that again by today's tolerances, limits and waivers.

    \b
    Examples:
      tritoncheck signoff reports/eight-gpus reports/mig --baseline reports/production
      tritoncheck signoff reports/upgrade
    """
    from tritoncheck.cli.answers import exit_with
    from tritoncheck.planning.expected import private_checks
    from tritoncheck.settings.file import load_settings
    from tritoncheck.signoff.reading import comparisons_in, read_comparisons, read_runs
    from tritoncheck.signoff.saving import answering_in, save
    from tritoncheck.signoff.signing import sign_off

    compared = [] if baseline or triton else comparisons_in(runs)
    folder = report_dir or runs[0]
    with answering_in(folder, is_a_comparison=bool(compared)):
        if allow_inherited and not (baseline or compared):
            raise click.UsageError("--allow-inherited needs a --baseline to inherit from.")
        settings = load_settings(Path.cwd())
        evidence = read_comparisons(compared) if compared else read_runs(runs, baseline)
        answer = sign_off(evidence, settings, private_checks(settings), target=triton, allow_inherited=allow_inherited)
        exit_with(*save(answer, folder, is_a_comparison=bool(compared)))
