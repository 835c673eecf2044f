"""Listens, runs the user's command or waits for a signal, and says what was kept."""

import asyncio
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tritoncheck.capture.grpc_proxy import GrpcProxy
from tritoncheck.capture.http_proxy import HttpProxy
from tritoncheck.capture.keeper import Keeper
from tritoncheck.capture.upstream import Destination, Upstream, destination_of
from tritoncheck.client.endpoint import Ports
from tritoncheck.deployment.ports import LOOPBACK
from tritoncheck.planning.request import RunRequest
from tritoncheck.support import privacy, progress
from tritoncheck.support.errors import BadInput, Infrastructure

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.02
_SECONDS_BEFORE_SAYING = 0.5

Proxy = HttpProxy | GrpcProxy


def record(given: dict[str, Any], into: Path, ports: Ports, command: Sequence[str], say: Callable[[str], None]) -> int:
    """Returns the exit status of the user's command, or 0 without one."""
    request = RunRequest.from_options(given, needs_samples=False)
    server = destination_of(request)
    if command and not shutil.which(command[0]):
        raise BadInput(f"There is no program '{command[0]}' to run.")
    if any(map(into.resolve().is_relative_to, request.settings.model_repository)):
        raise BadInput(f"{into} is inside the model repository, where Triton would take it for a model.")
    keeper = Keeper(into)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that a stopped start tidies up
    with ExitStack() as held:
        listener = held.enter_context(_listening(ports.http, "--http-port", server)) if server.has_http else None
        reserved = held.enter_context(_listening(ports.grpc, "--grpc-port", server)) if server.has_grpc else None
        held.enter_context(_new_folder(into, keeper))
        upstream = held.enter_context(server.reach())
        status = asyncio.run(_relay(upstream, listener, reserved, keeper, command, server.drain_seconds))
        keeper.finish()
    models = request.own_models if request.settings.model_repository else []
    steps = {step for model in models for step in model.steps}  # which get their requests through an ensemble
    for line in keeper.summary({model.name for model in models} - steps):
        say(line)
    if not keeper.sample_count:
        raise Infrastructure("Nothing was recorded. The client has to send its requests to the ports named above.")
    say(f"To use them, give run or compare: --samples {into}")
    return status


def _listening(port: int, option: str, server: Destination) -> socket.socket:
    """Takes the port before a long start, so that one that is in use is told at once."""
    if server.listens_here_at(port):
        raise BadInput(f"The server is itself at port {port}. Give record another with {option}, for the client.")
    try:
        return socket.create_server((LOOPBACK, port), backlog=socket.SOMAXCONN)
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise BadInput(f"Cannot listen at {LOOPBACK}:{port}: {why}. Give another {option}.") from None


@contextmanager
def _new_folder(folder: Path, keeper: Keeper) -> Iterator[None]:
    """Makes the folder, which only one recording can do, and removes it again if nothing is kept."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        if folder.is_dir() and not folder.is_symlink() and folder.resolve() != Path.cwd():
            folder.rmdir()
        folder.mkdir(0o700)
    except OSError as error:
        why = "exists, and record never overwrites" if os.path.lexists(folder) else f"cannot be made: {error.strerror}"
        raise BadInput(f"{folder} {why}. Give another --into.") from None
    try:
        privacy.private_folder(folder)
        yield
    finally:
        if not keeper.sample_count:
            (folder / ".gitignore").unlink(missing_ok=True)
            with suppress(OSError):  # someone else has put a file there
                folder.rmdir()


async def _relay(
    upstream: Upstream,
    listener: socket.socket | None,
    reserved: socket.socket | None,
    keeper: Keeper,
    command: Sequence[str],
    drain_seconds: float,
) -> int:
    signals: list[int] = []
    for number in _SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:  # under nohup it stays ignored
            asyncio.get_running_loop().add_signal_handler(number, signals.append, number)
    proxies: dict[str, Proxy] = {}
    if listener and upstream.http:
        proxies[f"HTTP at {LOOPBACK}:{listener.getsockname()[1]}"] = http = HttpProxy(listener, upstream.http, keeper)
        await http.start()
    if reserved and upstream.grpc:
        port = reserved.getsockname()[1]
        reserved.close()  # gRPC binds a socket of its own
        proxies[f"gRPC at {LOOPBACK}:{port}"] = GrpcProxy(port, upstream.grpc, keeper)
    progress.say(f"recording {' and '.join(proxies)}.{'' if command else ' Press Ctrl-C to stop.'}")
    try:
        if command:
            return await _run_client(command, signals)
        await _until(lambda: bool(signals))
        return 0
    finally:
        await _wind_down(list(proxies.values()), signals, drain_seconds)


async def _run_client(command: Sequence[str], signals: Sequence[int]) -> int:
    with subprocess.Popen(command) as client:
        await _until(lambda: client.poll() is not None or bool(signals))
        client.terminate()
        await _until(lambda: client.poll() is not None or bool(signals[1:]))
        client.kill()
    if signals:
        return 128 + signals[0]
    return client.returncode if client.returncode >= 0 else 128 - client.returncode


async def _wind_down(proxies: Sequence[Proxy], signals: Sequence[int], seconds: float) -> None:
    earlier = len(signals)

    def is_over() -> bool:
        return not any(proxy.is_busy for proxy in proxies) or len(signals) > earlier

    for proxy in proxies:
        proxy.turn_clients_away()
    if not await _until(is_over, min(seconds, _SECONDS_BEFORE_SAYING)) and seconds > _SECONDS_BEFORE_SAYING:
        progress.say(
            f"waiting up to {seconds:g} s (timeouts.drain) for the server to end its requests, since a cancelled "
            "request can crash it. Another signal ends the wait."
        )
        await _until(is_over, seconds)
    for proxy in proxies:
        proxy.hang_up()
    await _until(lambda: not any(proxy.is_busy for proxy in proxies), _SECONDS_BEFORE_SAYING)


async def _until(holds: Callable[[], bool], seconds: float = math.inf) -> bool:
    deadline = time.monotonic() + seconds
    while not holds() and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    return holds()
