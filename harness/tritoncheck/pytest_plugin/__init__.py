"""The pytest plugin's entry point. It loads the rest of the plugin only when it meets a case or an option."""

import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from tritoncheck.authoring.marks import AFFECTS_MARK, CASE_MARK, NEEDS_MARK
from tritoncheck.record.run_ids import new_run_id
from tritoncheck.settings.options import OPTIONS, REPEATABLE
from tritoncheck.support import garbage

RUN_ID = pytest.StashKey[str]()
PROBLEM = pytest.StashKey[Exception]()
_SESSION = pytest.StashKey[Any]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tritoncheck", "tritoncheck (Triton Inference Server)")
    for name, (metavar, text) in OPTIONS.items():
        action = "append" if name in REPEATABLE else "store"
        kind: dict[str, Any] = {"action": action, "metavar": metavar} if metavar else {"action": "store_true"}
        group.addoption(f"--{name}", dest=f"tritoncheck_{name}", help=text, **kind)


def given(config: pytest.Config) -> dict[str, Any]:
    values = {name: getattr(config.option, f"tritoncheck_{name}") for name in OPTIONS}
    return {name.replace("-", "_"): value for name, value in values.items() if value not in (None, False)}


def pytest_configure(config: pytest.Config) -> None:
    for mark in (CASE_MARK, NEEDS_MARK, AFFECTS_MARK):
        config.addinivalue_line("markers", f"{mark}: set by tritoncheck")
    config.stash[RUN_ID] = getattr(config, "workerinput", {}).get("tritoncheck_run") or new_run_id()
    # A run that waited until it met a case could end first, and xdist's controller never meets one.
    if not config.option.help and (given(config) or _expects_cases(config)):
        _activate(config)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ or not (given(config) or _expects_cases(config)):
        return None
    from tritoncheck.pytest_plugin.session import auto_workers

    return auto_workers(given(config))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["tritoncheck_run"] = node.config.stash[RUN_ID]


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_node_collection_finished(node: Any) -> None:
    """Activates the controller if a worker has found cases that `_expects_cases` did not foresee."""
    if (Path("reports") / node.config.stash[RUN_ID]).exists():
        _activate(node.config)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Collector) -> Generator[None, Any, Any]:
    config = collector.config
    if not collector.get_closest_marker(CASE_MARK):
        return (yield)
    try:
        run = None if PROBLEM in config.stash else _activate(config)
    except pytest.UsageError as problem:  # raised here, it would be repeated for every case
        run, config.stash[PROBLEM] = None, problem
    made = yield
    if run:
        run.collector.meet(made if isinstance(made, list) else [])
    return made


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config) -> None:
    if PROBLEM in config.stash:
        raise config.stash[PROBLEM]


@pytest.fixture
def triton(request: pytest.FixtureRequest) -> Any:
    """Starts servers for a check of a tritoncheck case."""
    if not request.node.get_closest_marker(CASE_MARK):
        pytest.fail("The `triton` fixture needs `pytestmark = case(...)` in this module.", pytrace=False)
    return _activate(request.config).runner.make_triton()


def _expects_cases(config: pytest.Config) -> bool:
    """Guesses whether pytest's paths hold cases, only to start the run sooner. Importing a file is what decides."""
    for path in (Path(argument.partition("::")[0]).absolute() for argument in config.args):
        # For a mistyped path, the folder that it was meant to be in.
        folder = next(filter(Path.is_dir, (path, *path.parents))) if "cases" in path.parts else path / "cases"
        for file in [path] if path.is_file() else filter(Path.is_file, folder.rglob("test_*.py")):
            if b"tritoncheck" in (source := file.read_bytes()) and re.search(rb"^pytestmark\b", source, re.MULTILINE):
                return True
    return False


def _activate(config: pytest.Config) -> Any:
    if _SESSION not in config.stash:
        garbage.collect_rarely()
        from tritoncheck.pytest_plugin.session import activate

        config.stash[_SESSION] = activate(config, config.stash[RUN_ID], given(config))
    return config.stash[_SESSION]
