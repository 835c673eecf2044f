"""A pytest run of cases: what is planned, how each check ends, and what is recorded."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pytest

from tritoncheck import progress, redaction
from tritoncheck.serving.bench import Bench
from tritoncheck.session.ending import Closer
from tritoncheck.session.folder import RunFolder, record_early_end
from tritoncheck.session.options import command_of, read_options, read_settings, report_dir_in
from tritoncheck.session.planning import Planner
from tritoncheck.session.running import Runner
from tritoncheck.session.scheduling import worker_count
from tritoncheck.session.workers import Workers
from tritoncheck.verdicts import BadInput, TritoncheckError


@dataclass(frozen=True)
class Session:
    planner: Planner
    runner: Runner


_SESSION = pytest.StashKey[Session]()
_ONLY_LOOKING = ("collectonly", "showfixtures", "show_fixtures_per_test", "markers", "cacheshow")


def activate(config: pytest.Config, run_id: str, given: dict[str, Any]) -> Session:
    if _SESSION not in config.stash:
        with _uncaptured(config):
            progress.keep_stderr()
        records = not any(getattr(config.option, name, False) for name in _ONLY_LOOKING)
        folder = RunFolder(report_dir_in(given), run_id)
        with _as_usage_error():
            try:
                options = read_options(config, run_id, given)
                bench = Bench(options.settings, parallel=options.parallel)
            except (TritoncheckError, OSError) as problem:
                if records:
                    record_early_end(report_dir_in(given), run_id, command_of(config), str(problem))
                raise
            if (repository := options.settings.model_repository) and folder.path.resolve().is_relative_to(repository):
                raise BadInput(f"The run would write into the repository, at {folder.path}. Give a --report-dir.")
            if records:
                folder.claim(options.command)
        planner = Planner(options, bench, folder)
        runner = Runner(options, bench, folder)
        for part in (planner, runner, Workers(config, bench, folder), Closer(config, options, bench, folder, runner)):
            config.pluginmanager.register(part, f"tritoncheck-{type(part).__name__.lower()}")
        config.stash[_SESSION] = Session(planner, runner)
    return config.stash[_SESSION]


def auto_workers(given: dict[str, Any]) -> int:
    with suppress(TritoncheckError, OSError), closing(Bench(read_settings(given))) as bench:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
        return worker_count(len(bench.gpus.describe()[1]), cores)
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
