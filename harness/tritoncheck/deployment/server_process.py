"""Runs one Triton server, sends it signals, and explains its death."""

import re
import signal
from contextlib import ExitStack, suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import NoReturn

from tritoncheck.client.endpoint import Endpoint, Ports
from tritoncheck.deployment.command import ServerOptions, access_headers, allows_http
from tritoncheck.deployment.evidence import ServerEvidence, diagnose_log
from tritoncheck.deployment.ports import LOOPBACK, reserved_port
from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.deployment.program import ServerProgram
from tritoncheck.gpus.lease import Lease
from tritoncheck.judges.shutdown import UCX_LEFTOVER
from tritoncheck.record.schema import Diagnosis
from tritoncheck.runtimes.base import Launch, Process
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NoAnswer, ServerDied
from tritoncheck.support.folders import make_readable, remove_tree
from tritoncheck.support.open_files import require_open_files
from tritoncheck.support.waiting import poll
from tritoncheck.targets.base import PreparedTarget

DYING_SECONDS = 2  # a crash closes sockets or prints its trace a moment before the process is gone
FEWEST_OPEN_FILES = 256
_SURVIVABLE = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGCONT, signal.SIGCHLD, signal.SIGWINCH, signal.SIGURG}


class ServerProcess:
    def __init__(
        self,
        target: PreparedTarget,
        job: tuple[str, Path],
        program: ServerProgram,
        options: ServerOptions,
        lease: Lease | None,
        evidence: ServerEvidence,
        settings: Settings,
    ) -> None:
        self.name, self.folder = job
        self.program = program
        self.options = options
        self.evidence = evidence
        self.asked_to_end: set[signal.Signals] = set()  # the fatal signals that the case has sent
        self.exit_was_seen = False  # the case has read the exit code
        self.paused = False
        self.has_started = False
        self.destroyed = False
        require_open_files(FEWEST_OPEN_FILES, "A server")
        with ExitStack() as resources:
            ports = Ports(*(resources.enter_context(reserved_port()) for _ in range(3)))
            self.endpoint = Endpoint(
                LOOPBACK,
                program.ports_to_ask(ports),
                settings.timeouts.request,
                settings.bounds.reply_mib << 20,
                access_headers(options.flags),
                self._explain_loss,
                allows_http(options.flags),
            )
            resources.push(self.endpoint.open_clients)
            launch = replace(self._launch(target, ports, lease), shm_mib=settings.server.shm_mib)
            evidence.keep_command(launch.command, options.env)
            # The user's configs may hold secrets of any name, and their files keep the modes that they have.
            evidence.keep_configs(each for each in options.repositories if not each.is_symlink())
            make_readable(self.folder, except_for=options.users_copy)
            self.job = target.runtime.start(launch, evidence.add_output)
            self._resources = resources.pop_all()

    def tree(self) -> ProcessTree:
        return self.program.tree(self.job.processes(), self.name, self.options)

    def require_alive(self, when: str, *, grace: float = 0) -> None:
        if not poll(lambda: self.job.exit_code() is not None, grace):
            self.evidence.require_whole()
            return
        code = self.job.exit_code()
        self.job.finish_output()
        self.evidence.flush()
        if not self.asked_to_end:
            self.evidence.log.exit_code, self.evidence.log.out_of_memory = code, self.job.out_of_memory
        self.blame(ServerDied, f"the server {describe_exit(code or 0)} {when}")

    def require_no_crash(self, when: str) -> None:
        """Fails if the log announces a crash. With a corrupt heap, Triton's handler can hang instead of exiting."""
        if crash := self.evidence.crash:
            raise self.own(ServerDied(f"the server crashed with {crash.name} {when}, and never exited."))

    def own(self, failure: AssertionError) -> AssertionError:
        """Returns the failure. A `ServerDied` is first marked as this server's, so that one death counts once."""
        if isinstance(failure, ServerDied):
            failure.server = self.evidence.log
        return failure

    def blame(self, failure: type[AssertionError], what: str, said: str = "") -> NoReturn:
        """Raises `failure` with the root cause from the log, unless that cause is the machine's."""
        from tritoncheck.diagnosis import summarise  # which is slow to import

        found = diagnose_log(self.evidence.log)
        cause = summarise(found) or said
        message = f"{what}: {cause}" if cause else f"{what}."
        if self._is_the_machines_fault(found):
            raise Infrastructure(message)
        if warnings := [line for line in found.fallout if re.search(UCX_LEFTOVER, line)]:
            message += f"\nUCX's warnings are its fallout, not a cause: {warnings[0]}"
        raise self.own(failure(message))

    def signal(self, number: signal.Signals, leader: Process | None = None) -> None:
        """Signals the rank that serves requests. mpirun would kill the ranks mid-shutdown if it got the signal."""
        self.require_alive(f"before {number.name}")
        self.asked_to_end |= {number} - _SURVIVABLE
        self.paused = number in (signal.SIGSTOP, signal.SIGTSTP)
        self.job.signal((leader or self.tree().ranks[0]).pid, number)  # finding it takes a while

    def await_exit(self, seconds: float) -> int:
        """Waits for the exit code, and sends each other rank SIGTERM once it can handle that.

        TensorRT-LLM's ranks never can, and follow rank 0 by themselves.
        """
        tree = self.tree()
        untold = {rank.pid for rank in tree.ranks if tree.rank_flags[0] not in rank.command}

        def has_exited() -> bool:
            for pid in list(filter(_handles_sigterm, untold)):
                untold.remove(pid)
                self.job.signal(pid, signal.SIGTERM)
            return self.job.exit_code() is not None

        if not poll(has_exited, seconds):
            self.endpoint.has_been_silent = True
            left = len(self.tree().ranks)
            raise NoAnswer(f"the server did not stop in {seconds:g} s: {left} of its ranks are still running.")
        self.job.finish_output()
        self.evidence.flush()
        self.exit_was_seen = True
        return self.job.exit_code() or 0

    def destroy(self) -> None:
        if not self.destroyed:
            with self._resources:
                self.job.destroy()
            self.destroyed = True
            self.evidence.flush()
            remove_tree(self.folder)

    def _launch(self, target: PreparedTarget, ports: Ports, lease: Lease | None) -> Launch:
        options = self.options
        opens_ports = options.opens_ports or options.mpi is not None
        address = target.runtime.bind_address(opens_ports=opens_ports)
        return Launch(
            name=self.name,
            folder=self.folder,
            command=self.program.command(target.home, self.name, options, address, ports),
            env=options.env,
            read_only=options.mounts,
            user_mounts=options.user_mounts,
            machine=lease.machine if lease else None,
            gpus=lease.devices if lease else (),
            ports=astuple(ports),
            opens_ports=opens_ports,
            scratch=[folder for folder in (options.users_copy, options.compile_cache) if folder],
            overlays=options.overlays,
            user="non-root" if options.non_root else "default",
        )

    def _explain_loss(self, when: str, dropped: bool) -> None:
        self.require_alive(when, grace=DYING_SECONDS if dropped else 0)
        self.require_no_crash(when)

    def _is_the_machines_fault(self, found: Diagnosis) -> bool:
        # A clash on a port that the harness chose is the machine's fault. A clash on any other is the engine's.
        if found.kind == "port":
            return any(f":{port}" in (found.line or "") for port in astuple(self.endpoint.ports))
        # A model may have logged and survived such trouble long before the server crashed.
        return found.infrastructure and not (self.has_started and self.evidence.crash)


def describe_exit(code: int) -> str:
    with suppress(ValueError):
        return f"died of {signal.Signals(code - 128).name}"
    return f"exited with code {code}"


def _handles_sigterm(pid: int) -> bool:
    with suppress(OSError):
        caught = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[0]
        return bool(int(caught, 16) >> (signal.SIGTERM - 1) & 1)
    return False
