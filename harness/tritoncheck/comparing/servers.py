"""Keeps a server of each side on the same GPUs, outside pytest, for as long as they are timed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tritoncheck.authoring.declaration import Needs
from tritoncheck.authoring.requirements import find_gpus
from tritoncheck.comparing.sides import Side
from tritoncheck.deployment.bringing_up import Starts, bring_up
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.frontend import program_for
from tritoncheck.deployment.starting import ServerRequest
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.gpus.lease import Lease
from tritoncheck.models.users_repository import UsersRepository
from tritoncheck.settings.file import Settings
from tritoncheck.support import privacy, progress
from tritoncheck.support.errors import NotRun, TritoncheckError
from tritoncheck.support.flags import read_flags, words_of

_RESPONSE_CACHE_FLAGS = ("--cache-config", "--response-cache-byte-size")


class SideServer:
    def __init__(self, side: Side, testbed: Testbed, folder: Path) -> None:
        target = testbed.require(side.target)
        self.side, self.testbed = side, testbed
        self.settings = _without_response_cache(side.settings)
        source = UsersRepository(target.inventory, self.settings)
        self.request = ServerRequest(target, source, program=program_for(side.request.frontend))
        self.lease: Lease | None = None
        self._evidence = folder / side.name
        self._running: Deployment | None = None
        self._failure: NotRun | None = None  # so that a long load does not fail once for each model

    def deployment(self) -> Deployment:
        """Returns the server, which is started if it is not up. It raises NotRun if it does not start."""
        if self._failure:
            raise self._failure
        if not self._running:
            try:
                with progress.step(self.side.name):
                    self._running = bring_up(self.request, self.settings, Starts(self._evidence), self.lease)
            except (AssertionError, TritoncheckError) as failure:
                self._failure = NotRun(f"its server did not start: {failure}")
                raise self._failure from None
            if self._running.evidence.log.is_private:
                privacy.withhold()
        return self._running

    def stop(self) -> None:
        running, self._running, self._failure = self._running, None, None
        if running:
            running.destroy()


def _without_response_cache(settings: Settings) -> Settings:
    """A load sends the same few samples again and again, so the cache would be timed in the model's place."""
    flags = [flag for flag in read_flags(settings.server.flags) if flag.name not in _RESPONSE_CACHE_FLAGS]
    return settings.model_copy(update={"server": settings.server.model_copy(update={"flags": words_of(flags)})})


@contextmanager
def servers_of(sides: Sequence[Side], folder: Path) -> Iterator[list[SideServer]]:
    with ExitStack() as held:
        servers = [SideServer(side, held.enter_context(closing(Testbed(side.settings))), folder) for side in sides]
        pool = servers[-1].testbed.gpus
        wanted = [find_gpus(Needs(), each.request.target, each.request.source, pool) for each in reversed(servers)]
        offer, count = max(wanted, key=lambda pair: pair[1])
        seconds = sides[-1].settings.timeouts.gpu_wait
        lease = Lease(offer.machine, offer.candidates, count, seconds) if offer else None
        if lease:
            held.callback(lease.release)
        for server in servers:
            server.lease, server.testbed.tidy = lease, False  # until it is known that no start was cut short
            held.callback(server.stop)
        yield servers
        for server in servers:
            server.testbed.tidy = True
