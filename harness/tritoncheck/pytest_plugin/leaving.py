"""Keeps a run alive until all of its processes have left the running servers, and gathers what they found.

xdist kills a worker 10 s after the controller's session has ended. So each worker keeps a file locked until it has
left, and writes its problems there. The controller alone counts signals, and a further file tells of the second.
"""

import fcntl
import math
import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from tritoncheck.deployment.attached_servers import AttachedServers
from tritoncheck.record.run_folder import RunFolder
from tritoncheck.support.background_thread import on_a_thread
from tritoncheck.support.waiting import poll

_SECONDS_AFTER_A_SECOND_SIGNAL = 10  # to hang up and take a last look


class Leaving:
    def __init__(self, servers: AttachedServers, folder: RunFolder, has_second_signal: Callable[[], bool]) -> None:
        self._servers = servers
        self._folder = folder.path / f".leaving-{folder.run_id}"
        self._second_signal = self._folder / "second-signal"
        self._must_leave = has_second_signal
        self._workers_file: int | None = None
        self._problems: Future[list[str]] | None = None
        self._lock = threading.Lock()

    def hold_the_controller(self) -> None:
        """Makes the controller wait for this worker."""
        self._must_leave = self._second_signal.exists
        self._folder.mkdir(exist_ok=True)
        self._workers_file = os.open(self._folder / f"worker-{os.getpid()}", os.O_WRONLY | os.O_CREAT, 0o666)
        fcntl.flock(self._workers_file, fcntl.LOCK_EX)

    def begin(self) -> Future[list[str]]:
        """Starts to leave, unless that is under way."""
        with self._lock:
            self._problems = self._problems or on_a_thread(self._leave)
            return self._problems

    def finish(self) -> list[str]:
        """Waits until the servers have been left, and returns what is wrong with them."""
        problems = self.begin()
        poll(lambda: problems.done() or self._must_leave(), math.inf)
        if not problems.done():
            with suppress(OSError):  # there are no workers
                self._second_signal.touch()
        if poll(problems.done, _SECONDS_AFTER_A_SECOND_SIGNAL):
            return problems.result()
        return ["The run ended on a second signal, and has not seen that the server lives."]

    def _leave(self) -> list[str]:
        problems = self._servers.leave(self._must_leave)
        if self._workers_file is None:
            problems += [problem for file in self._folder.glob("worker-*") for problem in _once_unlocked(file)]
            shutil.rmtree(self._folder, ignore_errors=True)
        else:
            with os.fdopen(self._workers_file, "w", encoding="utf-8") as file:
                file.writelines(f"{problem}\n" for problem in problems)
        return problems


def _once_unlocked(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return file.read().splitlines()
