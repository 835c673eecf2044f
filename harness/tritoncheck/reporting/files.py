"""Writes the three reports."""

from pathlib import Path

from tritoncheck.record import own_files
from tritoncheck.record.reading import RecordedRun
from tritoncheck.reporting.history import History
from tritoncheck.reporting.job_summary import summary_markdown
from tritoncheck.reporting.junit import junit_xml
from tritoncheck.reporting.page import page_html
from tritoncheck.support.folders import write_whole


def write_files(recorded: RecordedRun, history: History | None = None) -> list[Path]:
    """Writes the reports and returns their paths. JUnit is first, since a CI server needs it if the job is killed."""
    own_files.require_replaceable(recorded.folder, own_files.REPORTS)
    recorded.folder.mkdir(parents=True, exist_ok=True)
    return [
        write_whole(recorded.folder / "junit.xml", junit_xml(recorded)),
        write_whole(recorded.folder / "summary.md", summary_markdown(recorded, history)),
        write_whole(recorded.folder / "index.html", page_html(recorded, history)),
    ]
