"""Writes the two files of a run's record."""

import fcntl
import os
from pathlib import Path

from tritoncheck.record.schema import RESULTS_FILE, RUN_FILE, Result, Run
from tritoncheck.support.folders import write_whole


def write_run(folder: Path, run: Run) -> None:
    write_whole(folder / RUN_FILE, run.model_dump_json(indent=1))


def append_result(folder: Path, result: Result) -> None:
    with (folder / RESULTS_FILE).open("a+b") as results:
        fcntl.flock(results, fcntl.LOCK_EX)
        size = results.seek(0, os.SEEK_END)
        # A writer that was killed mid-line must not take this result down with it.
        torn = size > 0 and os.pread(results.fileno(), 1, size - 1) != b"\n"
        results.write((b"\n" if torn else b"") + result.model_dump_json().encode() + b"\n")
