"""Sets up a pytest session as a run of cases."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from tritoncheck.deployment.testbed import Testbed
from tritoncheck.planning.request import RunRequest, read_settings, report_dir_in
from tritoncheck.pytest_plugin.collection import Collector
from tritoncheck.pytest_plugin.early_end import record_early_end
from tritoncheck.pytest_plugin.ending import RunEnding
from tritoncheck.pytest_plugin.running import CheckRunner
from tritoncheck.pytest_plugin.scheduling import worker_count
from tritoncheck.pytest_plugin.steps import Steps
from tritoncheck.pytest_plugin.workers import Workers, is_parallel
from tritoncheck.record.run_folder import RunFolder
from tritoncheck.settings.options import OPTIONS, REPEATABLE, values_given
from tritoncheck.support import progress, redaction
from tritoncheck.support.errors import BadInput, TritoncheckError

_ONLY_LOOKING = ("collectonly", "showfixtures", "show_fixtures_per_test", "markers", "cacheshow")


@dataclass(frozen=True)
class Session:
    collector: Collector
    runner: CheckRunner


def activate(config: pytest.Config, run_id: str, given: dict[str, Any]) -> Session:
    with _uncaptured(config):
        progress.keep_stderr(is_shown=_has_the_terminal(config))
    folder = RunFolder(report_dir_in(given), run_id)
    with _as_usage_error():
        request, testbed = _begin(config, given, folder)
    collector, runner = Collector(request, testbed, folder), CheckRunner(request, testbed, folder)
    ending = RunEnding(config, request, testbed, folder, runner)
    for part in (collector, runner, Workers(config, testbed, folder), Steps(request.settings.side), ending):
        config.pluginmanager.register(part, f"tritoncheck-{type(part).__name__.lower()}")
    return Session(collector, runner)


def _has_the_terminal(config: pytest.Config) -> bool:
    """A worker leaves it to its controller. Under -s or a debugger, anything may print at any time."""
    is_debugged = any(config.getoption(name, False) for name in ("usepdb", "trace"))
    return not (hasattr(config, "workerinput") or is_debugged or config.getoption("capture", "no") == "no")


def _begin(config: pytest.Config, given: dict[str, Any], folder: RunFolder) -> tuple[RunRequest, Testbed]:
    """Checks what the user asked for, and claims the run's folder whether or not that is usable."""
    records = not any(getattr(config.option, name, False) for name in _ONLY_LOOKING)
    program, *arguments = getattr(config, "workerinput", {}).get("mainargv", sys.argv)
    command = [Path(program).name.replace("__main__.py", Path(program).parent.name), *arguments]
    try:
        _require_a_sound_invocation(config, given)
        request = RunRequest.from_options(given)
        if is_parallel(config):
            request.require_safe_scheduling(config.getvalue("dist"))
        testbed = Testbed(request.settings, parallel=is_parallel(config))
    except (TritoncheckError, OSError) as problem:
        if records:
            record_early_end(folder, command, str(problem))
        raise
    if any(map(folder.path.resolve().is_relative_to, request.settings.model_repository)):
        raise BadInput(f"The run would write into the repository, at {folder.path}. Give a --report-dir.")
    if records:
        folder.claim(command)
    return request, testbed


def _require_a_sound_invocation(config: pytest.Config, given: dict[str, Any]) -> None:
    if sys.flags.optimize:
        raise BadInput("Python is ignoring assert statements, so a check could not fail. Unset PYTHONOPTIMIZE, or -O.")
    if given.get("keep_server") and is_parallel(config):
        raise BadInput("--keep-server does not work with -n.")
    for option in ("-k", "-m", *(f"--{name}" for name in OPTIONS if OPTIONS[name][0] and name not in REPEATABLE)):
        if len(set(values_given(option, config.invocation_params.args))) > 1:
            raise BadInput(f"{option} was given more than once, but takes one value. All but one would be dropped.")


def auto_workers(given: dict[str, Any]) -> int:
    with suppress(TritoncheckError, OSError), closing(Testbed(read_settings(given))) as testbed:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
        return worker_count(len(testbed.gpus.describe()[1]), cores)
    return 1  # the run itself meets the same problem, and reports it


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (TritoncheckError, OSError) as problem:
        raise pytest.UsageError(redaction.clear(str(problem))) from None


@contextmanager
def _uncaptured(config: pytest.Config) -> Iterator[None]:
    if capture := config.pluginmanager.getplugin("capturemanager"):
        with capture.global_and_fixture_disabled():
            yield
    else:
        yield
