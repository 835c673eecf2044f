"""Ends a run, however it stops: cleans up, writes the reports, and sets the exit status and the summary."""

import math
import os
import signal
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pytest

from tritoncheck.deployment.testbed import Testbed
from tritoncheck.planning.request import RunRequest
from tritoncheck.pytest_plugin.leaving import Leaving
from tritoncheck.pytest_plugin.running import CheckRunner
from tritoncheck.pytest_plugin.scheduling import keep_timings
from tritoncheck.pytest_plugin.workers import is_parallel
from tritoncheck.record.run_folder import RunFolder
from tritoncheck.record.schema import Run
from tritoncheck.support import progress
from tritoncheck.support.digests import folder_digest
from tritoncheck.support.errors import BadInput, TritoncheckError
from tritoncheck.support.waiting import poll

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_OF_ONE_SIGNAL = 0.25  # it may come twice: to the whole group of processes, and from a parent that passes it on
_ENDED_BY_ITSELF = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class RunEnding:
    def __init__(
        self, config: pytest.Config, request: RunRequest, testbed: Testbed, folder: RunFolder, runner: CheckRunner
    ) -> None:
        self._request = request
        self._testbed = testbed
        self._folder = folder
        self._runner = runner
        if not config.getoption("usepdb", False):
            runner.abandon_run = self._abandon
        self._is_worker = hasattr(config, "workerinput")
        self._summary: list[str] = []
        self._places: dict[str, int | None] = {}  # by result, its place among pytest's failures, or None if folded
        self._signal_times: list[float] = []
        self._leaving = Leaving(testbed.servers.attached, folder, lambda: len(self._signal_times) > 1)
        self._handlers: dict[signal.Signals, Any] = {}
        if threading.current_thread() is threading.main_thread():
            wanted = [number for number in _STOP_SIGNALS if number != signal.SIGHUP or not signal.getsignal(number)]
            self._handlers = {number: signal.signal(number, self._interrupt) for number in wanted}
        if self._is_worker and request.settings.attaches and folder.is_claimed:
            self._leaving.hold_the_controller()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._ignore_signals()
        self._leaving.begin()
        if self._is_worker:
            self._clean_up()
            return
        if is_parallel(session.config) and session.exitstatus not in _ENDED_BY_ITSELF:
            self._interrupt_workers()
        try:
            self._conclude(session)
        finally:
            self._leaving.finish()  # before xdist ends its workers

    def _conclude(self, session: pytest.Session) -> None:
        # Whoever sent SIGTERM may send SIGKILL soon, so the reports come before the clean-up.
        run = self._folder.recorded()
        if not self._folder.is_claimed:
            return
        ran_other_tests = session.testscollected and run and not run.targets and not self._runner.interrupted_by
        if ran_other_tests and not self._request.given and run and run.command[0] != "tritoncheck":
            self._folder.withdraw()
            return
        looks_harmless = [pytest.ExitCode.OK]
        if run and run.targets:
            looks_harmless.append(pytest.ExitCode.NO_TESTS_COLLECTED)
        problems = self._late_problems(run, session) if run else []
        if self._request.settings.attaches:
            problems += self._leave_running_servers(session, problems)
        if not self._report(problems, session) and session.exitstatus in looks_harmless:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section("tritoncheck")
            for line in self._summary:
                terminalreporter.line(line)
        # pytest's short summary comes next. In CI it would repeat each explanation in full.
        for report in terminalreporter.stats.get("failed", []):
            if getattr(report, "tritoncheck", None):
                report.longrepr = report.longreprtext.partition("\n")[0]

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_terminal_summary_of_failures(self, terminalreporter: Any) -> Generator[None, None, None]:
        """Orders and folds the failures while pytest explains them. Its closing count still has them all."""
        if not (failed := terminalreporter.stats.get("failed")):
            return (yield)
        ids = [report.tritoncheck[-1] if getattr(report, "tritoncheck", None) else "" for report in failed]
        places = {at: place for at, name in enumerate(ids) if (place := self._places.get(name, -1)) is not None}
        terminalreporter.stats["failed"] = [failed[at] for at in sorted(places, key=places.__getitem__)]
        try:
            return (yield)
        finally:
            terminalreporter.stats["failed"] = failed

    def pytest_unconfigure(self) -> None:
        self._ignore_signals()
        self._leaving.finish()  # a worker has said that it is done, so its controller can write the reports meanwhile
        if self._runner.keeps_server:
            self._hold_server()
        self._clean_up()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _leave_running_servers(self, session: pytest.Session, problems: Sequence[str]) -> list[str]:
        """Returns what is wrong with the servers. A red run does not keep its reports waiting for that."""
        left = self._leaving.begin()
        poll(lambda: left.done() or self._signal_times or session.exitstatus != pytest.ExitCode.OK, math.inf)
        if not left.done():
            if session.exitstatus == pytest.ExitCode.OK:  # it cannot be green before the server is seen to live
                session.exitstatus = pytest.ExitCode.INTERRUPTED
            self._report(problems, session)
        return self._leaving.finish()

    def _report(self, problems: Sequence[str], session: pytest.Session) -> bool:
        """Writes the reports, and tells whether the run is green.

        Whatever makes pytest fail goes into the record, so that the reports are red exactly when the run is.
        """
        from tritoncheck.pytest_plugin.terminal import explained_in_full, summarise
        from tritoncheck.record.outcome import outcome
        from tritoncheck.record.reading import read_run
        from tritoncheck.reporting import write_reports

        folder = self._folder.path
        try:
            self._folder.finish(problems)
            if session.exitstatus != pytest.ExitCode.OK and outcome(read_run(folder)).green:
                self._folder.finish([f"pytest ended with status {int(session.exitstatus)}, outside any check."])
            recorded = write_reports(folder)
        except (OSError, TritoncheckError) as problem:
            self._summary = [f"error: could not write the reports in {folder}: {problem}"]
            return False
        if not self._request.fault:
            keep_timings(recorded.results)
        self._summary = summarise(recorded, folder)
        self._places = dict.fromkeys(result.id for result in recorded.results if result.symptom)
        explained = explained_in_full(recorded, session.config.option.verbose > 0)
        self._places |= {name: place for place, name in enumerate(explained)}
        return outcome(recorded).green

    def _late_problems(self, run: Run, session: pytest.Session) -> list[str]:
        if not run.targets and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            selection = f"-k '{session.config.option.keyword}'" if session.config.option.keyword else "the selection"
            # A running server that cannot be reached has no models for the selection to match.
            attached = map(self._testbed.prepare, self._request.addresses)
            unreached = [str(each) for each in attached if isinstance(each, TritoncheckError)]
            return unreached or [f"No check matches {selection}. `tritoncheck list` shows the cases."]
        tested = {} if self._runner.interrupted_by else run.digests_by_repository
        changed = [path for path, digest in tested.items() if digest and _digest_now(Path(path)) != digest]
        return [f"{path} changed during the run, so its results are not all for the same contents." for path in changed]

    def _clean_up(self) -> None:
        self._ignore_signals()
        self._testbed.close()

    def _hold_server(self) -> None:
        for deployment in self._testbed.servers.running:
            server, ports = deployment.require_process(), deployment.endpoint.ports
            state = "is still up" if server.job.exit_code() is None else "has exited, but its files are still there"
            progress.say(
                f"the server {state}.\n"
                f"  HTTP     curl -X POST http://127.0.0.1:{ports.http}/v2/repository/index\n"
                f"  gRPC     127.0.0.1:{ports.grpc}\n"
                f"  Metrics  http://127.0.0.1:{ports.metrics}/metrics\n"
                f"  Models   {server.options.repositories[0]}\n"
                f"  Log      {server.evidence.log.path}"
            )
        stop = threading.Event()
        for number in self._handlers:
            signal.signal(number, lambda *_: stop.set())
        progress.say(f"to stop it, press Ctrl-C or run: kill {os.getpid()}")
        stop.wait()

    def _interrupt(self, number: int, _frame: object) -> None:
        self._testbed.servers.attached.stop_sending()
        # A worker gets one Ctrl-C from the terminal, and some time later from its controller.
        if not self._count_signal() or (self._is_worker and self._runner.interrupted_by):
            return
        # The exception may be swallowed, for example by an extension's import, or leave a job half started.
        self._runner.interrupted_by, self._testbed.tidy = signal.Signals(number).name, False
        self._runner.insist(f"The run got {self._runner.interrupted_by}.")
        raise KeyboardInterrupt(self._runner.interrupted_by)

    def _abandon(self, why: str) -> None:
        """Writes the reports, leaves the running servers and exits. The workspace's guardian removes the others."""
        from tritoncheck.reporting import write_reports

        def record(problems: Sequence[str]) -> None:
            for problem in problems:
                progress.say(problem)
            if problems and not self._is_worker:
                with suppress(OSError, TritoncheckError):
                    self._folder.finish(problems)
                    write_reports(self._folder.path)

        try:
            self._leaving.begin()
            record([why])
            record(self._leaving.finish())
        finally:
            os._exit(pytest.ExitCode.INTERRUPTED)

    def _count_signal(self, *_: object) -> bool:
        """Tells whether this is a signal of its own, and not the last one again."""
        now = time.monotonic()
        if is_new := not self._signal_times or now - self._signal_times[-1] > _SECONDS_OF_ONE_SIGNAL:
            self._signal_times.append(now)
        return is_new

    def _ignore_signals(self) -> None:
        """Only counts the stop signals, so that a second one cannot cut the reports or the clean-up short."""
        for number in self._handlers:
            signal.signal(number, self._count_signal)

    def _interrupt_workers(self) -> None:
        """Terminates xdist's workers, since a signal may have reached only the controller."""
        workers = [child for child in psutil.Process().children() if _is_worker(child)]
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.terminate()


def _digest_now(repository: Path) -> str | None:
    with suppress(BadInput):
        return folder_digest(repository)
    return None


def _is_worker(process: psutil.Process) -> bool:
    with suppress(ProcessLookupError):
        return os.getsid(process.pid) == os.getsid(0)
    return False
