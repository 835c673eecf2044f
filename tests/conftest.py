import math
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from differences.stored import write_comparison
from hypothesis import is_hypothesis_test
from projects import Project
from signoff.signing import sign_off

from tritoncheck.support import garbage, privacy, progress

_NOT_ABOUT_JUDGING = {"capture", "diagnosis", "fixtures", "proving", "samples", "tests"}
_LONGEST_FIRST = ["comparing", "engines", "openai_frontend", "own_models"]  # or one worker ends long after the others


@pytest.fixture(scope="session")
def slow():
    """Taken by each fixture that starts a server or uses Docker or the network. `make quick` leaves its tests out."""


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "slow" in item.fixturenames:
            item.add_marker("slow")
        # Tracing slows a test down, and each branch deserves an example of its own.
        if is_hypothesis_test(item.obj) or item.path.parent.name in _NOT_ABOUT_JUDGING:
            item.add_marker("no_cover")
    place = {folder: number for number, folder in enumerate(_LONGEST_FIRST)}
    items.sort(key=lambda item: place.get(item.path.parent.name, len(place)))


def pytest_collection_finish():
    garbage.spare_what_is_loaded()


def pytest_configure(config):
    garbage.collect_rarely()
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the runs that tests send it to would ignore it too

    def refuse_connections(event, _):
        if event == "socket.connect":
            pytest.fail("A quick test connects to nothing. Let the fixture that it needs for this take `slow`.")

    if config.getoption("markexpr") == "not slow":
        sys.addaudithook(refuse_connections)


@pytest.fixture
def project(tmp_path, slow):
    scratch = Path(tempfile.mkdtemp(dir="/tmp", prefix="t"))  # short, as sockets need
    scratch.chmod(0o755)
    yield Project(tmp_path, scratch)
    shutil.rmtree(scratch, ignore_errors=True)


@pytest.fixture(autouse=True)
def _no_samples_to_protect():
    privacy.reset()


@pytest.fixture(autouse=True)
def _no_progress_lines(monkeypatch):
    """A command that runs in this process would count the earlier tests as time in which it has shown nothing."""
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", math.inf)


@pytest.fixture
def signoff(tmp_path, monkeypatch):
    """Runs the command in a scratch folder, with `policy` as its tritoncheck.toml."""
    monkeypatch.chdir(tmp_path)
    return sign_off


@pytest.fixture
def compared(signoff):
    """Signs off a made-up comparison in the folder `out`. Its arguments are those of `write_comparison`."""

    def compared(production, candidate, policy="", **how):
        return signoff(write_comparison(Path("out"), production, candidate, **how), policy=policy)

    return compared
