from pathlib import Path

import click

MERGED = Path("reports/merged")


@click.command("report")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--report-dir",
    metavar="DIR",
    type=click.Path(path_type=Path, file_okay=False),
    help=f"Where to write. Default: the run's own folder, or {MERGED} for shards and several runs.",
)
@click.option("--table", is_flag=True, help="Only print the table of cases by targets, as Markdown.")
def command(runs: tuple[Path, ...], report_dir: Path | None, table: bool) -> None:
    """Rebuild a run's reports, merge shards, or show history.

    Writes junit.xml, index.html and summary.md from whatever was recorded. RUN is a run's folder, or a folder of
    runs. Exits 1 if the newest night has a failure, an error, a missing or mismatched shard, or tested nothing.

    \b
    Example:
      tritoncheck report shards/* --report-dir reports/nightly
    """
    from tritoncheck.record import folder_locks, own_files
    from tritoncheck.record.outcome import outcome, triage
    from tritoncheck.record.reading import read_plan
    from tritoncheck.record.run_search import has_record, run_folders
    from tritoncheck.reporting import write_reports
    from tritoncheck.reporting.failure_lines import failure_lines
    from tritoncheck.reporting.files import write_files
    from tritoncheck.reporting.job_summary import trends_table
    from tritoncheck.reporting.matrix import cases_by_target, failure_rates
    from tritoncheck.reporting.nights import read_nights
    from tritoncheck.reporting.text import printable
    from tritoncheck.support.errors import BadInput

    # A merged report of an earlier version may lie among the runs, where it would look like one without its record.
    folders = [run for run in run_folders(runs) if run in runs or run != report_dir or has_record(run)]
    folder = report_dir or MERGED
    if report_dir and not table:
        if has_record(report_dir) and [run.resolve() for run in folders] != [report_dir.resolve()]:
            raise BadInput(f"{report_dir} is a run's folder, and its own reports would be lost. Choose another.")
        folder_locks.require_no_owner(report_dir)
        own_files.require_replaceable(report_dir, own_files.REPORTS)
        for name in own_files.REPORTS:
            (report_dir / name).unlink(missing_ok=True)  # an old green must not outlive a merge that fails
    if len(folders) == 1 and not (report_dir or table):
        if read_plan(folders[0])[0].shard:
            write_reports(folders[0])  # the shard's own reports, without the other shards' checks
        else:
            folder = folders[0]
    recorded, history = read_nights(folders, folder)
    total = outcome(recorded)

    blocks = [cases_by_target(recorded)]
    if not table:
        written = write_files(recorded, history)
        blocks += [failure_rates(recorded), trends_table(history) if history else ""]
        blocks += [
            "\n".join(failure_lines(recorded, triage(recorded))),
            f"{total}\nWrote {', '.join(map(str, written))}",
        ]
    click.echo(printable("\n\n".join(filter(None, blocks))))
    for problem in recorded.problems:
        click.secho(printable(problem), err=True, fg="red")
    raise SystemExit(0 if total.green else 1)
