from pathlib import Path

import click

FOLDER = click.Path(path_type=Path)


@click.command("signoff")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=FOLDER)
@click.option("--baseline", metavar="RUN", multiple=True, type=FOLDER, help="A run of the release in production.")
@click.option("--triton", metavar="TARGET", help="The target to sign off, where the runs tested several.")
@click.option("--report-dir", metavar="DIR", type=FOLDER, help="Where to save the answer. Default: the first RUN.")
def command(runs: tuple[Path, ...], baseline: tuple[Path, ...], triton: str | None, report_dir: Path | None) -> None:
    """Say whether the target of these runs may ship.

    Applies the policy and waivers in tritoncheck.toml, and saves the answer as signoff.json and signoff.md. Exits 0
    for GO, 1 for NO-GO, 3 for INCOMPLETE and 2 for input that it cannot use. RUN is a run's folder, or a folder of
    runs.

    \b
    Example:
      tritoncheck signoff reports/eight-gpus reports/mig --baseline reports/production
    """
    from datetime import datetime, timezone

    from tritoncheck.planning.expected import private_checks
    from tritoncheck.record import own_files
    from tritoncheck.record.finding import run_folders
    from tritoncheck.record.reading import read_run
    from tritoncheck.settings.file import find_settings_file, load_settings, project_folder
    from tritoncheck.settings.recorded import setup_of
    from tritoncheck.signoff import render
    from tritoncheck.signoff.answer import EXIT_CODES
    from tritoncheck.signoff.decision import decide
    from tritoncheck.signoff.fit import earlier_failures
    from tritoncheck.signoff.repositories import RequiredRepositories
    from tritoncheck.signoff.target_results import gather
    from tritoncheck.support.errors import BadInput

    folder = report_dir or runs[0]
    own_files.require_replaceable(folder, own_files.SIGNOFF)
    as_json, as_markdown = (folder / name for name in own_files.SIGNOFF)
    for earlier in filter(Path.is_file, (as_json, as_markdown)):
        earlier.unlink()  # an old GO must not outlive a sign-off that fails

    settings = load_settings(Path.cwd())
    candidate_runs, baseline_runs = ([read_run(run) for run in run_folders(given)] for given in (runs, baseline))
    repositories = RequiredRepositories.of(settings.signoff, project_folder(Path.cwd()))
    candidate = gather(candidate_runs, triton, repositories, setup_of(settings), expected=private_checks(settings))
    before = gather(baseline_runs, None, repositories, in_baseline=True) if baseline else None
    if before and (shared := {run.id for run in before.runs} & {run.id for run in candidate.runs}):
        raise BadInput(f"The run {min(shared)} is also the baseline, so it would be compared with itself.")
    policy_file, now = find_settings_file(Path.cwd()), datetime.now(timezone.utc)
    answer = decide(candidate, before, settings.signoff, settings.waivers, policy_file, now)
    answer.notes += earlier_failures(candidate_runs, candidate.target)
    folder.mkdir(parents=True, exist_ok=True)
    as_json.write_text(answer.model_dump_json(indent=1), encoding="utf-8")
    as_markdown.write_text(render.as_markdown(answer), encoding="utf-8")

    colour = {"GO": "green", "NO-GO": "red", "INCOMPLETE": "yellow"}[answer.answer]
    click.secho(render.headline(answer), fg=colour, bold=True)
    click.echo(f"{render.as_text(answer)}\n\nSaved {as_json} and {as_markdown}")
    if answer.waivers_to_paste:
        click.echo(f"\n{render.waivers_as_text(answer)}")
    raise SystemExit(EXIT_CODES[answer.answer])
