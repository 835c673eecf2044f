"""Makes the reports from a run's record and nothing else."""

from pathlib import Path

from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.reporting.files import write_files


def write_reports(folder: Path) -> RecordedRun:
    """Writes junit.xml, index.html and summary.md beside the record in `folder`."""
    recorded = read_run(folder)
    write_files(recorded)
    return recorded
