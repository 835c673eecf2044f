"""Finds or starts the server to which `record` forwards."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tritoncheck.authoring.declaration import Needs
from tritoncheck.authoring.requirements import find_gpus, require_features
from tritoncheck.client.endpoint import Endpoint, Ports
from tritoncheck.client.gateway import Gateway
from tritoncheck.deployment.bringing_up import Starts, bring_up
from tritoncheck.deployment.frontend import program_for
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


@dataclass(frozen=True)
class Upstream:
    http: Endpoint | None
    grpc: Endpoint | None


def require_one_server(request: RunRequest) -> None:
    if request.settings.attaches:
        kinds = [parse_address(target.name).is_grpc for target in request.targets]
        if len(set(kinds)) < len(kinds):
            raise BadInput("record forwards to at most one address for HTTP, and one for gRPC.")
    elif request.targets[1:]:
        raise BadInput("record starts one server. Give one --triton.")
    elif not request.settings.model_repository:
        raise BadInput("Give the models to serve with --model-repository, or a running server's address as --triton.")


def at_addresses(request: RunRequest) -> Upstream:
    """The endpoints have no headers of their own, since only the client's are sent."""
    endpoints, settings = {}, request.settings
    for target in request.targets:
        address = parse_address(target.name.removesuffix("/v1"))  # which an OpenAI client adds itself
        endpoints[address.is_grpc] = Endpoint(
            address.host,
            Ports(address.port, address.port, 0),
            settings.timeouts.request,
            _ANY_SIZE,
            gateway=Gateway(address, settings.server.ca, has_headers=False),
        )
    return Upstream(endpoints.get(False), endpoints.get(True))


@contextmanager
def started(request: RunRequest) -> Iterator[Upstream]:
    settings = request.settings
    with ExitStack() as held:
        testbed = held.enter_context(closing(Testbed(settings)))
        if isinstance(target := testbed.prepare(request.targets[0]), Infrastructure):
            raise target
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
            wanted = ServerRequest(target, source, program=program_for(request.frontend))
            server = bring_up(wanted, settings, Starts(folder.absolute() / "servers" / "triton"), lease)
        except AssertionError as failure:
            raise Infrastructure(f"The server did not start: {failure}") from None
        held.callback(server.destroy)
        testbed.tidy = True
        server.evidence.make_private()
        for failure_to_load in server.not_loaded.values():
            progress.warn(failure_to_load.message)
        endpoint = replace(server.endpoint, most_reply_bytes=_ANY_SIZE)
        yield Upstream(endpoint, None if request.frontend else endpoint)
        if (code := server.require_process().job.exit_code()) is not None:
            progress.warn(f"the server ended during the recording, with the status {code}. See its log in {folder}.")
