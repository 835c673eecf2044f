"""One running Triton: starting it, noticing its death, and removing it."""

import http.client
import json
import re
import signal
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from email.message import Message
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

from tritoncheck import cache, diagnosis, observations, redaction
from tritoncheck.checks import attribution
from tritoncheck.checks.shutdown import UCX_LEFTOVER
from tritoncheck.diagnosis.knowledge import ADVICE
from tritoncheck.folders import remove_tree
from tritoncheck.gpus.lease import Lease
from tritoncheck.record import Diagnosis
from tritoncheck.runtimes.base import Launch
from tritoncheck.serving.command import Ports, Recipe, access_headers, server_command
from tritoncheck.serving.evidence import Evidence, diagnose
from tritoncheck.serving.gates import EVERY_GATE
from tritoncheck.targets.base import Installation
from tritoncheck.verdicts import BadInput, Infrastructure, NoAnswer, NotReady, Runaway, ServerDied
from tritoncheck.waiting import poll

LOOPBACK = "127.0.0.1"
DYING_SECONDS = 2  # a crash closes sockets or prints its trace a moment before the process is gone
_SURVIVABLE = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGCONT, signal.SIGCHLD, signal.SIGWINCH, signal.SIGURG}
MOST_PATIENCES = 20  # a load that only chatters must end too


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise AssertionError(f"wanted JSON, but got {self}") from None

    def __bool__(self) -> bool:
        raise BadInput("A response is neither true nor false. Look at its `.status`.")

    def __repr__(self) -> str:
        return f"{self.status} {redaction.shorten(self.text, 300)}"


class Instance:
    def __init__(
        self,
        installation: Installation,
        job: tuple[str, Path],
        recipe: Recipe,
        lease: Lease | None,
        evidence: Evidence,
    ) -> None:
        name, self.folder = job
        self.recipe = recipe
        self.most_reply_bytes = evidence.bounds.reply_mib << 20
        self.evidence = evidence
        self.asked_to_end: set[signal.Signals] = set()  # by these signals, so its end is no surprise
        self.exit_was_seen = False  # by the case
        self.paused = False
        self.has_been_silent = False  # it has already let a deadline pass
        self.destroyed = False
        self._has_started = False
        self._access = access_headers(recipe.flags)
        with ExitStack() as resources:
            ports = [resources.enter_context(_reserved_port()) for _ in range(3)]
            self.ports = Ports(*ports)
            opens_ports = recipe.opens_ports or recipe.mpi is not None
            address = installation.runtime.bind_address(opens_ports=opens_ports)
            launch = Launch(
                name=name,
                folder=self.folder,
                command=server_command(installation.home, name, recipe, address, self.ports),
                env=recipe.env,
                read_only=recipe.mounts,
                user_mounts=recipe.user_mounts,
                machine=lease.machine if lease else None,
                gpus=lease.devices if lease else (),
                ports=ports,
                opens_ports=opens_ports,
                scratch_repository=recipe.users_repository,
                overlays=recipe.overlays,
                user="non-root" if recipe.non_root else "default",
            )
            evidence.keep_command(launch.command, recipe.env)
            # The user's configs may hold secrets of any name, and their files keep the modes that they have.
            evidence.keep_configs(set(recipe.repositories) - {recipe.users_repository})
            cache.make_readable(self.folder, except_for=recipe.users_repository)
            self.job = installation.runtime.start(launch, evidence.add_output)
            self.resources = resources.pop_all()
        self.clients = self.resources.enter_context(ExitStack())  # the case's connections and streams

    def await_live(self, patience: float) -> None:
        self.await_progress(self._is_live, patience, "while starting")
        self._has_started = True

    def await_progress(self, done: Callable[[], bool], patience: float, when: str) -> None:
        """The deadline moves on for as long as the log or the server's memory keeps changing."""
        started = moved = looked = time.monotonic()
        state = None

        def finished() -> bool:
            nonlocal moved, looked, state
            self.require_alive(when)
            if done():
                return True
            now = time.monotonic()
            if now - looked > min(1, patience / 4):
                looked, previous = now, state
                state = (self.evidence.log_bytes, sum(p.resident_bytes for p in self.job.processes()) >> 24)
                moved = now if state != previous else moved
            if now - moved > patience or now - started > patience * MOST_PATIENCES:
                self.blame(NoAnswer, f"the server hung {when}, with no progress for {patience:g} s")
            return False

        poll(finished, float("inf"))

    def load(self, model: str, patience: float) -> None:
        with ThreadPoolExecutor(1) as pool:
            path = f"/v2/repository/models/{quote(model)}/load"
            loading: Future[Response] = pool.submit(self._exchange, "POST", path, b"", None)
            try:
                self.await_progress(loading.done, patience, f"while loading {model}")
            except BaseException:
                self.destroy()  # which ends the request
                raise
        with self.expecting_an_answer(f"while loading {model}", patience):
            response = loading.result()
        if response.status != 200:
            poll(lambda: diagnose(self.evidence.log).cause, 1)
            self.blame(NotReady, f"{model} did not load", response.text)

    def request(self, method: str, path: str, *, seconds: float, body: bytes = b"", when: str = "") -> Response:
        """One of the harness's own requests."""
        with self.expecting_an_answer(when or f"on {method} {path}", seconds):
            return self._exchange(method, path, body, seconds)

    @contextmanager
    def expecting_an_answer(self, when: str, seconds: float) -> Iterator[None]:
        """Turns a broken or silent connection into what it says about the server."""
        observations.current().asked_the_server = True
        try:
            yield
        except TimeoutError:
            self.has_been_silent = True
            self.require_alive(when)
            self.require_no_crash(when)
            raise NoAnswer(f"the server gave no answer in {seconds:g} s {when}.") from None
        except (ConnectionError, http.client.HTTPException) as error:
            self.require_alive(when, grace=DYING_SECONDS)
            self.require_no_crash(when)
            raise NoAnswer(f"the server dropped the connection {when}: {error}") from None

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
        """With a corrupt heap, Triton's handler for a crash can hang instead of exiting."""
        if crash := self.evidence.crash:
            raise self.death(ServerDied(f"the server crashed with {crash.name} {when}, and never exited."))

    def reply_too_large(self, when: str) -> Runaway:
        return Runaway(f"the server sent more than {self.most_reply_bytes >> 20} MiB {when} (bounds.reply_mib).")

    def unending(self, when: str, seconds: float) -> Runaway:
        return Runaway(f"the server's reply had not ended after {seconds:g} s {when}.")

    def death(self, failure: AssertionError) -> AssertionError:
        """Marks a `ServerDied` as this server's."""
        if isinstance(failure, ServerDied):
            failure.server = self.evidence.log
        return failure

    def blame(self, failure: type[AssertionError], what: str, said: str = "") -> NoReturn:
        """Raises `failure` with the root cause from the log, unless that cause is the machine's."""
        found = diagnose(self.evidence.log)
        cause = found.cause or said
        if found.line and cause not in found.line:  # it is a known kind of cause, and the line has the details
            cause += f": {redaction.shorten(found.line, 400)}"
        message = f"{what}: {cause}" if cause else f"{what}."
        if self._is_the_machines_fault(found):
            raise Infrastructure(message)
        if warnings := [line for line in found.fallout if re.search(UCX_LEFTOVER, line)]:
            message += f"\nUCX's warnings are its fallout, not a cause: {warnings[0]}"
        raise self.death(failure(message))

    def let_go(self) -> None:
        """Opens every gate and closes every client, so that nothing of the case's holds up a shutdown."""
        (self.folder / EVERY_GATE).touch()
        self.clients.close()

    def signal(self, number: signal.Signals) -> None:
        """To the rank that serves requests. mpirun would kill the ranks mid-shutdown if it got the signal itself."""
        self.require_alive(f"before {number.name}")
        self.asked_to_end |= {number} - _SURVIVABLE
        self.paused = number in (signal.SIGSTOP, signal.SIGTSTP)
        self.job.signal(attribution.servers(self.job.processes())[0].pid, number)

    def await_exit(self, seconds: float) -> int:
        """The other ranks get SIGTERM once they can handle it. TensorRT-LLM's never can, and follow rank 0."""
        untold = {rank.pid for rank in attribution.servers(self.job.processes()) if attribution.rank_of(rank)}

        def has_exited() -> bool:
            for pid in list(filter(_handles_sigterm, untold)):
                untold.remove(pid)
                self.job.signal(pid, signal.SIGTERM)
            return self.job.exit_code() is not None

        if not poll(has_exited, seconds):
            self.has_been_silent = True
            left = len(attribution.servers(self.job.processes()))
            raise NoAnswer(f"the server did not stop in {seconds:g} s: {left} of its ranks are still running.")
        self.job.finish_output()
        self.evidence.flush()
        self.exit_was_seen = True
        return self.job.exit_code() or 0

    def destroy(self) -> None:
        if not self.destroyed:
            with self.resources:
                self.job.destroy()
            self.destroyed = True
            self.evidence.flush()
            remove_tree(self.folder)

    def _is_the_machines_fault(self, found: Diagnosis) -> bool:
        """The ports that the harness chose are its own affair. An engine that fights over another one is broken."""
        if found.cause == ADVICE["port"].cause:
            return any(f":{port}" in (found.line or "") for port in astuple(self.ports))
        # A model may have logged and survived such trouble long before the server crashed.
        return diagnosis.is_infrastructure(found) and not (self._has_started and self.evidence.crash)

    def _is_live(self) -> bool:
        with suppress(OSError, http.client.HTTPException):
            return self._exchange("GET", "/v2/health/live", b"", 1).status == 200
        return False

    def _exchange(self, method: str, path: str, body: bytes, seconds: float | None) -> Response:
        # A connection that stayed open would hold up the server's shutdown.
        with closing(http.client.HTTPConnection(LOOPBACK, self.ports.http, timeout=seconds)) as connection:
            connection.request(method, path, body or None, self._access)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())


def describe_exit(code: int) -> str:
    with suppress(ValueError):
        return f"died of {signal.Signals(code - 128).name}"
    return f"exited with code {code}"


def _handles_sigterm(pid: int) -> bool:
    with suppress(OSError):
        caught = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[0]
        return bool(int(caught, 16) >> (signal.SIGTERM - 1) & 1)
    return False


@contextmanager
def _reserved_port() -> Iterator[int]:
    """While this socket is bound, the kernel gives its port to nobody else, yet Triton may listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]
