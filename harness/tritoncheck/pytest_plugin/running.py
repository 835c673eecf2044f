"""Runs each check: makes its `triton` fixture, records its result, and tells pytest which verdict to show."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import pytest
from _pytest.runner import runtestprotocol

from tritoncheck.authoring import observations, plain_asserts
from tritoncheck.authoring.engine_health import harm_to
from tritoncheck.authoring.events import record_server_endings
from tritoncheck.authoring.observations import Observations
from tritoncheck.authoring.slips import watching_for_slips
from tritoncheck.authoring.threads import CheckThreads
from tritoncheck.authoring.triton import Triton
from tritoncheck.deployment.evidence import folder_name
from tritoncheck.deployment.pool import ServerUse
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.models.source import ModelSource
from tritoncheck.planning import plan
from tritoncheck.planning.plan import Planned
from tritoncheck.planning.request import RunRequest
from tritoncheck.pytest_plugin import results
from tritoncheck.pytest_plugin.collection import PLANNED
from tritoncheck.record.run_folder import RunFolder
from tritoncheck.record.schema import EVIDENCE, Check, Result, Verdict
from tritoncheck.record.writing import append_result
from tritoncheck.support import privacy, redaction
from tritoncheck.support.deadline import OutOfTime, deadline, deadline_paused
from tritoncheck.support.errors import Infrastructure, NotApplicable, NotRun
from tritoncheck.support.failures import NoAnswer, Runaway, ServerDied
from tritoncheck.targets.base import PreparedTarget

# What pytest calls each verdict, and its letter.
_SHOWN_AS = {
    Verdict.PASSED: ("passed", "."),
    Verdict.FAILED: ("failed", "F"),
    Verdict.KNOWN: ("xfailed", "x"),
    Verdict.NOT_APPLICABLE: ("skipped", "s"),
    Verdict.NOT_RUN: ("skipped", "s"),
    Verdict.ERROR: ("error", "E"),
}
_SECONDS_TO_GIVE_BACK_CONTROL = 20
_HARMLESS = (Verdict.PASSED, Verdict.NOT_RUN, Verdict.NOT_APPLICABLE)


@dataclass
class _Attempt:
    planned: Planned
    seen: Observations = field(default_factory=observations.begin)
    gave_back_control: threading.Event = field(default_factory=threading.Event)
    started: float = field(default_factory=time.monotonic)
    printed: list[tuple[str, str]] = field(default_factory=list)  # by the case, under pytest's titles
    engine_is_healthy: bool | None = None  # None if it was not asked

    @property
    def lost_its_server(self) -> bool:
        return any(isinstance(error, ServerDied | NoAnswer | Runaway | OutOfTime) for error in self.seen.raised)


class CheckRunner:
    def __init__(self, request: RunRequest, testbed: Testbed, folder: RunFolder) -> None:
        self.keeps_server = False
        self.interrupted_by: str | None = None
        self._request = request
        self._testbed = testbed
        self._folder = folder
        self._attempt: _Attempt | None = None
        self.abandon_run: Callable[[str], None] = lambda _: None  # the run's ending sets this
        self._sources: dict[tuple[object, ...], ModelSource | None] = {}

    def make_triton(self) -> Triton:
        assert self._attempt
        planned = self._attempt.planned
        plan.require_suitable(planned.check, self._request.settings)
        target, variant, needs = self._prepared(planned), planned.variant, planned.check.needs
        key = (target, variant.source, variant.frontend, needs.engine or variant.on_repository)
        with deadline_paused():
            if key not in self._sources:  # checks share a server only if they share its source
                self._sources[key] = plan.model_source(variant, needs, target.inventory, self._request)
            under_test = plan.model_under_test(variant, self._request)
            return Triton(self._testbed, target, self._sources[key], needs, under_test, variant.frontend)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Runs a check to its end before reporting it, so that pytest shows the verdict that was recorded."""
        if PLANNED not in item.stash:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        attempt = self._attempt = _Attempt(item.stash[PLANNED])
        evidence = self._folder.path / EVIDENCE / folder_name(attempt.planned.id)
        attempt.seen.servers = ServerUse(evidence, repetition=attempt.planned.variant.repetition, check=attempt.planned)
        plain_asserts.add_case_folder(attempt.planned.case.path.parent)
        threads = CheckThreads(attempt.seen)
        with threads.watching(), self._case_in_control(attempt):
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
            threads.settle()
        record_server_endings(attempt.seen, self._request.settings.timeouts)
        self._confirm_health(attempt)
        self._stop_if_interrupted()
        result = self._finish(attempt, item, nextitem.stash.get(PLANNED, None) if nextitem else None)
        self._attempt = None
        for report in reports:
            # The last report before the teardown is the call's, or the setup's if the check never began.
            self._show(result if report is reports[-2] else None, item, report)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        if not self._attempt:
            return (yield)
        with self._deadline(self._attempt):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        with self._judging():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        with self._judging():
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Records what a phase or a subtest raised, and keeps pytest from reporting that by itself."""
        self._stop_if_interrupted()
        if not self._attempt:
            return (yield)
        raised, call.excinfo = call.excinfo, None  # or pytest would spend a second on a traceback that nobody sees
        if raised:
            self._attempt.seen.record(raised.value)
        report = yield
        if privacy.is_withholding():
            self._attempt.printed, report.sections = list(report.sections), []
        self._show(None, item, report)
        if raised and call.when == "setup":
            report.outcome = "failed"  # so that the check is not called
        if raised and item.config.getoption("usepdb", False) and not isinstance(raised.value, NotRun | NotApplicable):
            call.excinfo, report.longrepr = raised, item.repr_failure(raised)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if not hasattr(report, "tritoncheck"):
            return None
        if not report.tritoncheck:
            return "", "", ""
        verdict, simulated = Verdict(report.tritoncheck[0]), report.tritoncheck[1]
        return *_SHOWN_AS[verdict], f"{verdict.upper()}{' (simulated)' if simulated else ''}"

    @contextmanager
    def _judging(self) -> Iterator[None]:
        if self._attempt:
            with self._deadline(self._attempt), watching_for_slips(self._attempt.seen), plain_asserts.watching():
                yield
        else:
            yield

    def _deadline(self, attempt: _Attempt) -> AbstractContextManager[None]:
        seconds = self._request.settings.timeouts.check

        def expired(failure: OutOfTime) -> None:
            attempt.seen.record(failure)
            self.insist(str(failure))

        return deadline(seconds, f"The check did not end in {seconds:g} s (timeouts.check).", expired)

    @contextmanager
    def _case_in_control(self, attempt: _Attempt) -> Iterator[None]:
        try:
            yield
        finally:
            attempt.gave_back_control.set()

    def insist(self, why: str) -> None:
        """Abandons the run if the running check swallows every exception that should stop it."""

        def wait(attempt: _Attempt) -> None:
            if not attempt.gave_back_control.wait(_SECONDS_TO_GIVE_BACK_CONTROL):
                self.abandon_run(f"{attempt.planned.id} could not be stopped. Does it have a bare `except:`? {why}")

        if self._attempt:
            threading.Thread(target=wait, args=[self._attempt], daemon=True).start()

    def _stop_if_interrupted(self) -> None:
        if self.interrupted_by:  # so whatever the check saw last says nothing about the target
            raise KeyboardInterrupt(self.interrupted_by)

    def _confirm_health(self, attempt: _Attempt) -> None:
        """Asks the engine again, even if no check follows, so that a verdict does not depend on the selection."""
        seen, deployment = attempt.seen, self._testbed.servers.plain_engine()
        if deployment not in seen.servers.deployments or attempt.lost_its_server or not seen.servers.left_it_unharmed:
            return
        assert deployment
        harm = harm_to(deployment, self._request.settings)
        attempt.engine_is_healthy = harm is None
        # Harm of a kind that the check has already found is that same finding, and may be its symptom.
        found = [*seen.raised, *(symptom.failure for symptom in seen.symptoms)]
        if harm and type(harm) not in map(type, found):
            seen.record(harm)
            seen.failed_only_afterwards = not found

    def _finish(self, attempt: _Attempt, item: pytest.Item, following: Planned | None) -> Result:
        result = self._judge(attempt)
        try:
            self._release(result.verdict, attempt, following, item.session)
        except (Infrastructure, OSError) as problem:
            self._testbed.tidy = False
            attempt.seen.record(Infrastructure(f"Cleaning up failed: {problem}"))
            result = self._judge(attempt)
        result.seconds = round(time.monotonic() - attempt.started - attempt.seen.servers.waited_seconds, 3)
        try:
            append_result(self._folder.path, result)
        except OSError as problem:
            item.session.shouldstop = f"Could not record the result in {self._folder.path}: {problem.strerror}."
            attempt.seen.record(Infrastructure(item.session.shouldstop))
            return self._judge(attempt)
        return result

    def _release(self, verdict: Verdict, attempt: _Attempt, following: Planned | None, session: pytest.Session) -> None:
        pool = self._testbed.servers
        if self._request.keep_server and pool.running and verdict in (Verdict.FAILED, Verdict.KNOWN):
            self.keeps_server, session.shouldstop = True, "--keep-server"
        else:
            same_group = following is not None and following.group == attempt.planned.group
            is_lost = attempt.lost_its_server
            # One model's wrong answer leaves the server fit for the others.
            only_its_model = attempt.planned.variant.model is not None and not is_lost
            use = attempt.seen.servers
            seems_well = use.left_it_unharmed and (verdict in _HARMLESS or only_its_model or use.was_turned_away)
            is_well = seems_well if attempt.engine_is_healthy is None else attempt.engine_is_healthy
            pool.end_check(keep_gpus=same_group, keep_server=is_well, answered=not is_lost)

    def _judge(self, attempt: _Attempt) -> Result:
        request, planned = self._request, attempt.planned
        described = self._prepared(planned).record()
        check = self._check(planned)
        # `affects` speaks of a stock release with the case's own models.
        check.affected &= not (request.fault or request.settings.model_repository or request.settings.backend)
        facts = results.observed(planned, self._folder.run_id, attempt.seen, self._folder.path)
        # A repository may have hundreds of models, so only the checks that asked this one are named.
        model = planned.variant.model
        if after := [each for each in attempt.seen.servers.earlier if each.variant.model in (None, model)]:
            facts.after = [f"{each.case.name}.{each.name}" for each in after]
            facts.rerun = planned.rerun(request, after)
        result = results.judged(facts, attempt.seen, planned.case.path, check, described, request.settings.waivers)
        return results.published(result, check, attempt.printed, self._folder.path)

    def _show(self, result: Result | None, item: pytest.Item, report: pytest.TestReport) -> None:
        """Rewrites a pytest report to show the result. Only one report of a check has it; the others are silent."""
        vars(report).pop("wasxfail", None)  # only `affects` and waivers can excuse a failure
        vars(report)["tritoncheck"] = result and (result.verdict.value, result.simulated, result.id)
        report.outcome, report.longrepr = "passed", None
        report.sections = [(title, redaction.clear(text)) for title, text in report.sections]
        if not result or result.verdict is Verdict.PASSED:
            return
        if result.verdict in (Verdict.FAILED, Verdict.ERROR):
            explanation = results.explain(result, self._check(item.stash[PLANNED]), self._folder.path)
            report.outcome, report.longrepr = "failed", explanation
            return
        first_line = result.message.partition("\n")[0]
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1] or 0, first_line)
        if result.verdict is Verdict.KNOWN:
            vars(report)["wasxfail"] = first_line

    def _check(self, planned: Planned) -> Check:
        return planned.record(self._request, self._prepared(planned).inventory.server_version)

    def _prepared(self, planned: Planned) -> PreparedTarget:
        prepared = self._testbed.prepare(planned.variant.target)
        assert isinstance(prepared, PreparedTarget)  # the checks of a broken target never start
        return prepared
