"""Runs checks in a `tritoncheck run` of their own, and says what they showed."""

import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path

import pytest

from tritoncheck.authoring import catalog
from tritoncheck.authoring.catalog import DeclaredCase
from tritoncheck.planning.request import read_settings
from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.record.run_ids import new_run_id
from tritoncheck.record.schema import RUN_FILE, Result, Verdict
from tritoncheck.settings.file import Settings
from tritoncheck.settings.options import run_arguments
from tritoncheck.support.errors import BadInput, Infrastructure
from tritoncheck.support.wording import first_line, nearest

Given = Mapping[str, str | list[str]]  # options of `tritoncheck run`


class Shown(Enum):
    """Says what a result shows about the bug. Neither `affects` nor a waiver changes that."""

    SYMPTOM = "symptom"
    PASS = "pass"
    OTHER_FAILURE = "another failure"
    NOTHING = "nothing"


def shown_by(result: Result) -> Shown:
    if result.symptom:
        return Shown.SYMPTOM
    if result.verdict is Verdict.PASSED or result.race_missed or result.unexpected_pass:
        return Shown.PASS
    return Shown.OTHER_FAILURE if result.verdict in (Verdict.FAILED, Verdict.ERROR) else Shown.NOTHING


def shown_by_all(results: Sequence[Result]) -> tuple[Shown, Result]:
    """Returns what several results show together, and the one that decides. Inapplicable checks are left out."""
    gravest_first = (Shown.OTHER_FAILURE, Shown.SYMPTOM, Shown.NOTHING, Shown.PASS)
    applicable = [result for result in results if result.verdict is not Verdict.NOT_APPLICABLE] or results
    deciding = min(applicable, key=lambda result: gravest_first.index(shown_by(result)))
    return shown_by(deciding), deciding


def describe(result: Result) -> str:
    return f"{result.check}: {result.verdict}: {first_line(result.message)}"


def cases_named(names: Sequence[str], settings: Settings) -> list[DeclaredCase]:
    """Returns the cases with these names, or every case if no name is given."""
    known = {case.name: case for case in catalog.load(catalog.case_files(settings))}
    for name in names:
        if name not in known:
            raise BadInput(f"There is no case '{name}'. {nearest(name, known)}")
    return [known[name] for name in dict.fromkeys(names or known)]


def settings_for(given: Given) -> Settings:
    settings = read_settings(dict(given))
    if settings.model_repository:
        raise BadInput("Cases bring their own models here. Run this where tritoncheck.toml sets no model_repository.")
    return settings


@dataclass
class Trials:
    """Starts runs of `tritoncheck run`, each in a folder of its own under `folder`."""

    folder: Path
    given: Given

    def __post_init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = False

    def run(self, label: str, checks: Sequence[tuple[str, str]], **more: str) -> list[Result]:
        """Runs the checks, each given as its case's name and its own, and returns their results."""
        exactly = [(f"test_{case}.py", f"test_{check}[") for case, check in checks]
        recorded = self.start(label, more, run_arguments({}, exactly))
        results = [result for result in recorded.results if (result.case, bare_check(result)) in checks]
        if left_out := set(checks) - {(result.case, bare_check(result)) for result in results}:
            raise Infrastructure(f"The run in {recorded.folder} left out {'.'.join(min(left_out))}.")
        return results

    def start(self, label: str, more: Given, for_pytest: Sequence[str]) -> RecordedRun:
        """Makes one run, with its output in a file beside its folder, and returns its record."""
        folder = self.folder / label
        folder.mkdir(parents=True, exist_ok=True)
        started = datetime.now(timezone.utc)
        arguments = run_arguments({**self.given, **more, "report_dir": folder}, [])
        command = [sys.executable, "-m", "tritoncheck", "run", *arguments, *for_pytest]
        output = folder.with_name(f"{folder.name}.txt")
        with output.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT) as process:
            self._running.add(process)
            if self._stopped:
                process.terminate()
        recorded = read_run(folder) if (folder / RUN_FILE).exists() else None
        if not recorded or not recorded.run.targets or recorded.run.started < started:
            problem = BadInput if process.returncode == pytest.ExitCode.USAGE_ERROR else Infrastructure
            raise problem(f"The run in {folder} did not start: {output.read_text(errors='replace').strip()[-600:]}")
        return recorded

    def stop(self) -> None:
        self._stopped = True
        for process in list(self._running):
            process.terminate()


def bare_check(result: Result) -> str:
    return result.check.partition("[")[0]


@contextmanager
def trials_in(folder: Path | None, command: str, given: Given) -> Iterator[Trials]:
    """Yields a `Trials`, and stops any of its runs that are still going when the block ends."""
    trials = Trials(folder or Path("reports", command, new_run_id()), given)
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield trials
    finally:
        trials.stop()
        signal.signal(signal.SIGTERM, handler)
