"""Claims and updates the run's folder, which all of xdist's workers write to."""

import fcntl
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from tritoncheck.record import folder_locks, own_files
from tritoncheck.record.schema import EARLIER, EVIDENCE, PRIVATE, RESULTS_FILE, RUN_FILE, Run
from tritoncheck.record.writing import write_run
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import remove_tree

NO_PLAN = "The run ended before it had chosen its checks."
_OF_A_RUN = (RUN_FILE, RESULTS_FILE, EVIDENCE, PRIVATE, *own_files.REPORTS, *own_files.SIGNOFF)


class RunFolder:
    def __init__(self, chosen: Path | None, run_id: str) -> None:
        self.path = chosen or Path("reports", run_id).absolute()
        self._is_default = chosen is None
        self.run_id = run_id
        self._in_use: int | None = None
        self._latest_was: Path | None = None

    @property
    def is_claimed(self) -> bool:
        return self._in_use is not None

    def recorded(self) -> Run | None:
        """Returns this run's record, or None if the folder has not been claimed."""
        with suppress(OSError, ValueError):
            run = Run.model_validate_json((self.path / RUN_FILE).read_bytes())
            return run if run.id == self.run_id else None
        return None

    def claim(self, command: Sequence[str]) -> None:
        """Takes the folder over from any earlier run at once, so that nobody can mistake that run for this one."""
        self._require_no_strangers()
        with self._locked():
            in_use = os.open(self.path, os.O_RDONLY)
            if not self.recorded():
                self._set_earlier_run_aside(in_use)
                write_run(self.path, _without_a_plan(self.run_id, command))
                (self.path / RESULTS_FILE).touch()
                self._point_latest_at(Path(self.path.name))
            fcntl.flock(in_use, fcntl.LOCK_SH)
            self._in_use = in_use

    def record_plan(self, complete: Callable[[Run], Run], then: Callable[[Run], None]) -> None:
        """Writes the plan unless another process of the run has, and calls `then` before the others go on."""
        with self._locked():
            if (claimed := self.recorded()) and not claimed.targets:
                run = complete(claimed)
                write_run(self.path, run)
                then(run)

    def finish(self, problems: Sequence[str]) -> None:
        run = self.recorded()
        if not run:
            raise BadInput(f"{self.path / RUN_FILE} was removed or replaced during the run.")
        kept = [problem for problem in run.problems if problem != NO_PLAN or not problems]
        problems = [*kept, *(redaction.clear_message(problem) for problem in problems if problem not in kept)]
        write_run(self.path, run.model_copy(update={"finished": datetime.now(timezone.utc), "problems": problems}))

    def withdraw(self) -> None:
        """Undoes the claim on a new default folder, for a pytest session that ran only tests of another kind."""
        latest = self.path.with_name("latest")
        if latest.resolve() == self.path.resolve():
            latest.unlink()
            if self._latest_was:
                self._point_latest_at(self._latest_was)
        remove_tree(self.path)
        with suppress(OSError):
            self.path.parent.rmdir()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".lock"):
                yield
        except OSError as error:
            raise BadInput(f"Cannot write the run to {self.path}: {error.strerror}.") from None

    def _require_no_strangers(self) -> None:
        if self.path.is_dir() and not own_files.is_ours(self.path / RUN_FILE):
            for entry in sorted(self.path.iterdir()):
                if not _may_lie_beside_a_run(entry):
                    raise BadInput(
                        f"{self.path} holds {entry.name}, which tritoncheck did not write. "
                        "Give --report-dir a new or empty folder."
                    )

    def _set_earlier_run_aside(self, folder: int) -> None:
        """Moves an earlier run's files to `earlier/`, so that they are neither lost nor taken for this run's."""
        folder_locks.lock(folder, self.path, alone=True)
        earlier = self.path / EARLIER / f"before-{self.run_id}"
        for name in _OF_A_RUN:
            if os.path.lexists(self.path / name):
                earlier.mkdir(parents=True, exist_ok=True)
                (self.path / name).rename(earlier / name)

    def _point_latest_at(self, folder: Path) -> None:
        if self._is_default:
            latest, link = self.path.with_name("latest"), self.path.with_name(f".latest-{self.run_id}")
            if latest.exists() and not latest.is_symlink():  # a copy that a CI cache restored
                self._latest_was = Path(latest.rename(self.path.with_name(f"before-{self.run_id}")).name)
            elif latest.is_symlink():
                self._latest_was = latest.readlink()
            link.symlink_to(folder)
            link.replace(latest)


def _without_a_plan(run_id: str, command: Sequence[str]) -> Run:
    return Run(
        id=run_id,
        harness_version=version("tritoncheck"),
        command=[redaction.clear_message(word) for word in command],
        host=socket.gethostname(),
        started=datetime.now(timezone.utc),
        targets=[],
        checks=[],
        problems=[NO_PLAN],
    )


def _may_lie_beside_a_run(entry: Path) -> bool:
    """Tells whether an entry is harmless in a run's folder, as the CI job's own log and other runs are."""
    if entry.name.startswith(".") or entry.name in ("lost+found", EARLIER) or entry.suffix in (".log", ".out"):
        return True
    return own_files.is_ours(entry) or (entry.name != EVIDENCE and own_files.is_ours(entry / RUN_FILE))
