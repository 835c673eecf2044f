"""Gives xdist the run's scheduler, and ends each worker when its controller dies."""

import os
import threading
from typing import Any

import pytest

from tritoncheck.deployment.testbed import Testbed
from tritoncheck.pytest_plugin.scheduling import GroupScheduling
from tritoncheck.record.run_folder import RunFolder
from tritoncheck.support.waiting import poll


class Workers:
    def __init__(self, config: pytest.Config, testbed: Testbed, folder: RunFolder) -> None:
        self._testbed = testbed
        self._folder = folder
        if hasattr(config, "workerinput"):
            threading.Thread(target=_die_with, args=[os.getppid()], daemon=True).start()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if config.getvalue("dist") == "load":  # what -n means unless the user says otherwise
            return GroupScheduling(config, log, self._folder.path, len(self._testbed.gpus.describe()[1]))
        return None


def _die_with(controller: int) -> None:
    """Exits once the controller has died, which a worker would outlive by many seconds. Its guardian cleans up."""
    poll(lambda: os.getppid() != controller, float("inf"), longest_pause=0.2)
    os._exit(1)


def is_parallel(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput") or bool(getattr(config.option, "numprocesses", None))
