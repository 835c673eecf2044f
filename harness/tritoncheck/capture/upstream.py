"""Finds or starts the server to which `record` forwards."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from tritoncheck.authoring.declaration import Needs
from tritoncheck.authoring.requirements import find_gpus, require_features
from tritoncheck.client.endpoint import Endpoint, Ports
from tritoncheck.client.gateway import Gateway
from tritoncheck.deployment.bringing_up import Starts, bring_up
from tritoncheck.deployment.frontend import program_for
from tritoncheck.deployment.ports import LOOPBACK
from tritoncheck.deployment.starting import ServerRequest
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.gpus.lease import Lease
from tritoncheck.models.users_repository import UsersRepository
from tritoncheck.planning.request import RunRequest
from tritoncheck.record.run_ids import new_run_id
from tritoncheck.support import progress
from tritoncheck.support.addresses import parse_address
from tritoncheck.support.errors import BadInput, Infrastructure

_ANY_SIZE = -1  # of a reply, which is for the client to limit
_DRAIN_SECONDS_OF_OUR_OWN = 0.5  # too short to be announced, since a cancelled request harms nobody there


@dataclass(frozen=True)
class Upstream:
    http: Endpoint | None
    grpc: Endpoint | None


class Destination(ABC):
    """What is known of the server before it is reached."""

    has_http: bool
    has_grpc: bool
    drain_seconds: float  # for which requests may go on when the recording ends

    @abstractmethod
    def reach(self) -> AbstractContextManager[Upstream]: ...

    @abstractmethod
    def listens_here_at(self, port: int) -> bool: ...


def destination_of(request: RunRequest) -> Destination:
    return _AtAddresses(request) if request.settings.attaches else _ToStart(request)


class _AtAddresses(Destination):
    def __init__(self, request: RunRequest) -> None:
        """The endpoints have no headers of their own, since only the client's are sent."""
        endpoints, settings = dict[bool, Endpoint](), request.settings
        for target in request.targets:
            address = parse_address(target.name.removesuffix("/v1"))  # which an OpenAI client adds itself
            if address.is_grpc in endpoints:
                raise BadInput("record forwards to at most one address for HTTP, and one for gRPC.")
            endpoints[address.is_grpc] = Endpoint(
                address.host,
                Ports(address.port, address.port, 0),
                settings.timeouts.request,
                _ANY_SIZE,
                gateway=Gateway(address, settings.server.ca, has_headers=False),
            )
        self._upstream = Upstream(endpoints.get(False), endpoints.get(True))
        self.has_http, self.has_grpc = self._upstream.http is not None, self._upstream.grpc is not None
        self.drain_seconds = settings.timeouts.drain

    def reach(self) -> AbstractContextManager[Upstream]:
        return nullcontext(self._upstream)

    def listens_here_at(self, port: int) -> bool:
        endpoints = filter(None, (self._upstream.http, self._upstream.grpc))
        return any(each.ports.http == port and each.host in (LOOPBACK, "localhost", "0.0.0.0") for each in endpoints)


class _ToStart(Destination):
    def __init__(self, request: RunRequest) -> None:
        if request.targets[1:]:
            raise BadInput("record starts one server. Give one --triton.")
        if not request.settings.model_repository:
            raise BadInput(
                "Give the models to serve with --model-repository, or a running server's address as --triton."
            )
        self._request, self._program = request, program_for(request.frontend)
        self.has_http, self.has_grpc = True, self._program.serves_grpc
        self.drain_seconds = _DRAIN_SECONDS_OF_OUR_OWN

    def listens_here_at(self, port: int) -> bool:
        return False  # its ports are chosen once the proxy has its own

    @contextmanager
    def reach(self) -> Iterator[Upstream]:
        request, settings = self._request, self._request.settings
        with ExitStack() as held:
            testbed = held.enter_context(closing(Testbed(settings)))
            target = testbed.require(request.targets[0])
            source = UsersRepository(target.inventory, settings)
            require_features(Needs(), target, source, request.frontend)
            offer, count = find_gpus(Needs(), target, source, testbed.gpus)
            lease = Lease(offer.machine, offer.candidates, count, settings.timeouts.gpu_wait) if offer else None
            if lease:
                held.callback(lease.release)
            folder = Path("reports", "record", new_run_id())
            progress.say(f"starting {target.target.name}. Its log is in {folder}.")
            testbed.tidy = False  # until it is known that the start was not cut short
            try:
                wanted = ServerRequest(target, source, program=self._program)
                server = bring_up(wanted, settings, Starts(folder.absolute() / "servers" / "triton"), lease)
            except AssertionError as failure:
                raise Infrastructure(f"The server did not start: {failure}") from None
            held.callback(server.destroy)
            testbed.tidy = True
            server.evidence.make_private()
            for failure_to_load in server.not_loaded.values():
                progress.warn(failure_to_load.message)
            endpoint = replace(server.endpoint, most_reply_bytes=_ANY_SIZE)
            yield Upstream(endpoint, endpoint if self.has_grpc else None)
            if (code := server.require_process().job.exit_code()) is not None:
                progress.warn(
                    f"the server ended during the recording, with the status {code}. See its log in {folder}."
                )
