"""Says which check is running, and how many there are."""

from collections.abc import Generator

import pytest

from tritoncheck.pytest_plugin.collection import PLANNED
from tritoncheck.support import progress


class Steps:
    def __init__(self, side: str | None) -> None:
        self._side = side
        self._names: dict[str, str] = {}  # by pytest's id; xdist's controller has none
        self._begun = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._session = session
        for item in (item for item in session.items if PLANNED in item.stash):
            variant, case = item.stash[PLANNED].variant, item.stash[PLANNED].case.name
            where = "" if self._side else f" on {variant.target.name}"
            self._names[item.nodeid] = f"{variant.model}, {case}{where}" if variant.model else f"{case}{where}"
        with progress.step(", ".join(filter(None, [self._side, "preparing the checks"]))) as self._step:
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logstart(self, nodeid: str) -> Generator[None, None, None]:
        self._begun += 1
        place = ", ".join(filter(None, [self._side, f"check {self._begun} of {self._session.testscollected}"]))
        with progress.aside():
            self._step.text = f"{place}: {self._names.get(nodeid, nodeid.rpartition('::')[2])}"
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self) -> Generator[None, None, None]:
        with progress.aside():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logfinish(self) -> Generator[None, None, None]:
        with progress.aside():
            return (yield)

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> Generator[None, None, None]:
        with progress.aside():
            return (yield)
