"""Grants exclusive use of GPUs across workers, runs and users on one machine.

A lease is a set of locked files named by UUID, so it ends when its holder dies. Waiters queue by ticket: a locked
file that lists the devices that would suit them.
"""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tritoncheck.gpus.machine import Device, Machine, Sample, Usage
from tritoncheck.support import progress
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.waiting import poll

# In a container, other jobs' processes are not listed. More memory than a desktop takes gives them away.
IDLE_BYTES = 1 << 30
DRAIN_SLACK_BYTES = 64 << 20
DRAIN_SECONDS = 30


def shared_folder(name: str) -> Path:
    """Returns a folder that every job on this machine sees, whatever its TMPDIR, and may write to."""
    root = Path(os.environ.get("TRITONCHECK_LOCKS") or "/tmp/tritoncheck-locks")
    for folder in (root, root / name):
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o777)
    return root / name


class Lease:
    """Takes `count` of the `candidates` all at once, waiting for as long as other leases hold them."""

    def __init__(self, machine: Machine, candidates: Sequence[Device], count: int, busy_seconds: float) -> None:
        self.machine = machine
        self.devices: list[Device] = []
        self.at_first: Sample = {}  # as the devices were when they were taken
        self.servers: set[object] = set()  # those that are up on them
        self._candidates = candidates
        self._count = count
        self._folder = shared_folder("leases")
        self._locks: list[int] = []
        self._ticket = self._folder / f"{time.time_ns():020}-{os.getpid()}.ticket"
        self._ticket_lock: int | None = None
        self._busy_seconds = busy_seconds
        self._blocked_since: float | None = None
        try:
            if not poll(self._take, 5):
                progress.say(f"waiting for {count} of {len(candidates)} GPUs")
                poll(self._take, float("inf"))
        except BaseException:
            self._unlock()
            raise
        finally:
            self._leave_queue()

    def drain(self, to: Sample | None = None) -> bool:
        """Waits until the devices are as empty as they were at first, or in that sample."""
        return poll(lambda: self._is_back_to(to or self.at_first), DRAIN_SECONDS)

    def release(self) -> None:
        try:
            self.drain()
        finally:
            self._unlock()

    def _take(self) -> bool:
        with self._mutex():
            locks = {
                device: self._try_lock(self._folder / device.uuid.replace("/", "_")) for device in self._candidates
            }
            try:
                self.at_first = self.machine.sample()
                unleased = [device for device, lock in locks.items() if lock is not None]
                busy = [device for device in unleased if is_busy(self.at_first[device.uuid])]
                if len(self._candidates) - len(busy) < self._count:
                    self._wait_for_strangers(busy)
                    return False
                self._blocked_since = None
                promised = self._wanted_by_earlier_tickets()
                free = [device for device in unleased if device not in busy and device.uuid not in promised]
                if len(free) < self._count:
                    self._join_queue()
                    return False
                self.devices = free[: self._count]
                self._locks = [lock for device in self.devices if (lock := locks.pop(device)) is not None]
                return True
            finally:
                for lock in locks.values():
                    if lock is not None:
                        os.close(lock)

    def _wait_for_strangers(self, busy: Sequence[Device]) -> None:
        # Smaller checks may as well use what is free meanwhile.
        self._leave_queue()
        self._blocked_since = self._blocked_since or time.monotonic()
        if time.monotonic() - self._blocked_since > self._busy_seconds:
            usage = self.at_first[busy[0].uuid]
            raise Infrastructure(
                f"GPU {busy[0].index} ({busy[0].uuid}) is busy with someone else's work: {usage.held >> 20} MiB "
                f"in use, pids {list(usage.processes) or 'not visible'}. It was not freed in {self._busy_seconds:g} s."
            )

    def _is_back_to(self, before: Sample) -> bool:
        now = self.machine.sample()
        return all(
            now[uuid].processes.keys() <= before[uuid].processes.keys()
            and now[uuid].held <= before[uuid].held + DRAIN_SLACK_BYTES
            for uuid in (device.uuid for device in self.devices)
        )

    def _wanted_by_earlier_tickets(self) -> set[str]:
        wanted: set[str] = set()
        for ticket in self._folder.glob("*.ticket"):
            if ticket.name < self._ticket.name:
                if (lock := self._try_lock(ticket)) is None:
                    with suppress(FileNotFoundError):
                        wanted.update(ticket.read_text().split())
                else:
                    ticket.unlink(missing_ok=True)  # its holder is gone
                    os.close(lock)
        return wanted

    def _join_queue(self) -> None:
        if self._ticket_lock is None:
            self._ticket_lock = self._open(self._ticket)
            fcntl.flock(self._ticket_lock, fcntl.LOCK_EX)
            os.write(self._ticket_lock, " ".join(device.uuid for device in self._candidates).encode())

    def _leave_queue(self) -> None:
        if self._ticket_lock is not None:
            self._ticket.unlink(missing_ok=True)
            os.close(self._ticket_lock)
            self._ticket_lock = None

    def _unlock(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    @contextmanager
    def _mutex(self) -> Iterator[None]:
        lock = self._open(self._folder / "mutex")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _try_lock(self, path: Path) -> int | None:
        lock = self._open(path)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock

    @staticmethod
    def _open(path: Path) -> int:
        """Opens a file that any user may lock. Links are not followed, since any user may write to the folder."""
        umask = os.umask(0)
        try:
            return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        finally:
            os.umask(umask)


def is_busy(usage: Usage) -> bool:
    return bool(usage.processes) or usage.held > IDLE_BYTES
