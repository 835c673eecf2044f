"""Runs checks in a `tritoncheck run` of their own, and says what they showed."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path

import pytest

from tritoncheck.authoring import catalog
from tritoncheck.authoring.catalog import DeclaredCase
from tritoncheck.planning.request import read_settings
from tritoncheck.record import folder_locks, own_files
from tritoncheck.record.reading import RecordedRun, read_run
from tritoncheck.record.run_ids import new_run_id
from tritoncheck.record.schema import RUN_FILE, Result, Verdict
from tritoncheck.settings.file import Settings
from tritoncheck.settings.options import run_arguments
from tritoncheck.support import lifeline, progress
from tritoncheck.support.background_thread import on_a_thread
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


class Trials:
    """Starts runs of `tritoncheck run`, each in a folder of its own under `folder`. It owns that until it closes."""

    def __init__(self, folder: Path, given: Given) -> None:
        self.folder = folder
        self.given = given
        self._locks = ExitStack()
        self._claiming = threading.Lock()
        self._lock: int | None = None
        self._running: set[subprocess.Popen[bytes]] = set()
        self._followers: list[Future[None]] = []
        self._stopped = False

    def claim(self) -> int:
        with self._claiming:
            if self._lock is None:
                self.folder.mkdir(parents=True, exist_ok=True)
                self._lock = self._locks.enter_context(folder_locks.holding(self.folder, alone=True))
            return self._lock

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
        folder, started = self.folder / label, datetime.now(timezone.utc)
        output = folder.with_name(f"{folder.name}.txt")
        arguments = run_arguments({**self.given, **more, "report_dir": folder}, [])
        code = self._run_to_its_end([*arguments, *for_pytest], output)
        if code < 0:
            raise Infrastructure(f"The run in {folder} was ended by {signal.Signals(-code).name}.")
        if has_begun := (folder / RUN_FILE).exists():
            self._locks.enter_context(folder_locks.holding(folder, alone=False))  # so that no other run replaces it
        recorded = read_run(folder) if has_begun else None
        if not recorded or not recorded.run.targets or recorded.run.started < started:
            problem = BadInput if code == pytest.ExitCode.USAGE_ERROR else Infrastructure
            said = output.read_text(errors="replace").removeprefix(own_files.OUTPUT_HEADING)
            raise problem(f"The run in {folder} did not start: {said.strip()[-600:]}")
        return recorded

    def _run_to_its_end(self, arguments: Sequence[str], output: Path) -> int:
        if self._stopped:
            raise Infrastructure("The runs were stopped.")
        lock = self.claim()
        own_files.require_replaceable_output(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(own_files.OUTPUT_HEADING)
        with output.open("ab") as file, progress.lent() as (terminal, variables):
            process = subprocess.Popen(
                [sys.executable, "-m", "tritoncheck", "run", *arguments],
                env={**os.environ, **variables, lifeline.VARIABLE: "1"},
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=subprocess.STDOUT,
                pass_fds=[lock, terminal],  # the folder stays ours while it ends, even if we are killed
                start_new_session=True,  # or a Ctrl-C would reach it twice, and count as a second signal
            )
        self._running.add(process)
        self._followers.append(
            on_a_thread(lambda: progress.pass_on_warnings(output, lambda: process.returncode is not None))
        )
        if self._stopped:
            process.terminate()
        return process.wait()

    def stop(self) -> None:
        self._stopped = True
        for process in list(self._running):
            process.terminate()

    def close(self) -> None:
        """Waits for the runs that are still going, and then gives the folder up."""
        with self._locks:
            if not self._stopped:
                self.stop()
            for process in list(self._running):
                process.wait()
                process.communicate()  # closes its lifeline, which would have been a second signal
            wait(self._followers)

    def on_signal(self, number: int, _frame: object) -> None:
        """Passes each signal on to the runs. The first one also ends the command, once they have ended."""
        was_stopped = self._stopped
        self.stop()
        if not was_stopped:
            progress.say(f"stopping, so there is no answer. The runs' own output is in {self.folder}.")
            raise SystemExit(128 + number)


def bare_check(result: Result) -> str:
    return result.check.partition("[")[0]


@contextmanager
def trials_in(folder: Path | None, command: str, given: Given) -> Iterator[Trials]:
    """Yields a `Trials`. No run outlives the block, and a signal ends it with the shell's status for that signal."""
    trials = Trials(folder or Path("reports", command, new_run_id()), given)
    # Under nohup, SIGHUP stays ignored.
    numbers = [signal.SIGINT, signal.SIGTERM, *([] if signal.getsignal(signal.SIGHUP) else [signal.SIGHUP])]
    handlers = {number: signal.signal(number, trials.on_signal) for number in numbers}
    try:
        yield trials
    finally:
        trials.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)
