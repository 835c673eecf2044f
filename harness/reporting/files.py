"""Write the three reports."""

import os
from pathlib import Path

from tritoncheck import own_files
from tritoncheck.reporting.finding_runs import has_record
from tritoncheck.reporting.history import History
from tritoncheck.reporting.junit import junit_xml
from tritoncheck.reporting.page import page_html
from tritoncheck.reporting.runs import RecordedRun
from tritoncheck.reporting.summary import summary_markdown


def write_files(recorded: RecordedRun, history: History | None = None) -> list[Path]:
    """JUnit comes first: it is what a CI server needs if the job is killed meanwhile."""
    if not has_record(recorded.folder):  # in a run's own folder, these names are the run's
        own_files.require_replaceable(recorded.folder, own_files.REPORTS)
    recorded.folder.mkdir(parents=True, exist_ok=True)
    return [
        _write(recorded.folder / "junit.xml", junit_xml(recorded)),
        _write(recorded.folder / "summary.md", summary_markdown(recorded, history)),
        _write(recorded.folder / "index.html", page_html(recorded, history)),
    ]


def _write(path: Path, text: str) -> Path:
    """A kill or a full disk leaves the old file or the new one, never half of one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        return draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
