"""Attaches to a running server and finds its models. It may be production, so every request here only reads."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from string import Template

from tritoncheck.client.endpoint import Endpoint, Ports
from tritoncheck.client.flights import InFlight
from tritoncheck.client.gateway import CHECK_THE_ROUTE, Gateway, NoAccess
from tritoncheck.client.http import own_request
from tritoncheck.client.model_status import Entry, ModelStatus
from tritoncheck.client.permissions import Permissions
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.running_status import RunningStatus
from tritoncheck.models.config import config_from_json
from tritoncheck.models.running_models import RunningModels
from tritoncheck.settings.file import DEFAULT_CONCURRENCY, Settings
from tritoncheck.support import redaction
from tritoncheck.support.addresses import Address, parse_address
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NotReady
from tritoncheck.targets.inventory import FoundModel, Inventory

_SECONDS_TO_CONNECT = 5  # for the first time. A gateway may then hold the request while a pod starts.
UNKNOWN = "unknown"  # as a server's version
_NO_INDEX = "Give a token that may read it, or name the models to test in server.models."


def endpoint_at(url: str, settings: Settings) -> Endpoint:
    address = parse_address(url)
    headers = _headers_for(address, settings)
    most_at_once = settings.server.max_concurrency or DEFAULT_CONCURRENCY
    return Endpoint(
        address.host,
        Ports(address.port, address.port, 0),
        settings.timeouts.request,
        settings.bounds.reply_mib << 20,
        headers,
        has_http=not address.is_grpc,
        has_grpc=address.is_grpc,
        gateway=Gateway(address, settings.server.ca, bool(headers), settings.server.host),
        permissions=Permissions.for_a_running_server(
            made_up_inputs=settings.server.made_up_inputs, most_at_once=most_at_once
        ),
        in_flight=InFlight(url, settings.server.max_concurrency or 1, settings.timeouts.drain),
    )


def for_first_contact(endpoint: Endpoint) -> Endpoint:
    return replace(endpoint, seconds_to_connect=min(_SECONDS_TO_CONNECT, endpoint.seconds))


def discover(url: str, settings: Settings) -> Inventory:
    """Returns the server's version and models. Whatever goes wrong on the way says nothing about those models."""
    endpoint = endpoint_at(url, settings)
    named = settings.server.models
    try:
        version = _version_of(for_first_contact(endpoint), may_be_hidden=bool(named))
        status = RunningStatus(endpoint)
        index = status.index()
        if index is None and not named:  # or a token that has expired would shrink the run in silence
            raise Infrastructure(f"{url} does not show its repository's index. {_NO_INDEX}")
        meant = {name: versions for name, entries in (index or {}).items() if (versions := _meant_to_serve(entries))}
        # On one side of a comparison, samples may be for a model that only the other side has.
        names = named or list(dict.fromkeys([*meant, *([] if settings.side else settings.requests)]))
        if index and not settings.side and (unknown := {*settings.requests, *settings.tolerances} - {*index, *names}):
            raise Infrastructure(f"tritoncheck.toml names the model {min(unknown)}, which {url} does not have.")
        served = {name: _found(status, name, meant.get(name, [])) for name in names}
    except AssertionError as failure:
        assert endpoint.gateway
        raise endpoint.gateway.unreachable(str(failure)) from None
    if not version and index is None and not any(found.config.name for found in served.values()):
        raise Infrastructure(
            f"{url} answers, but has neither Triton's /v2 nor a model named {names[0]}. {CHECK_THE_ROUTE}"
        )
    if not served:
        raise Infrastructure(f"{url} serves no model, so there is nothing to test.")
    return Inventory(version or UNKNOWN, {}, {}, frozenset(), served=served, listed=frozenset(index or ()))


def attach(endpoint: Endpoint, models: RunningModels, evidence: ServerEvidence) -> Deployment:
    served = {model.name: model for model in models.already_served()}
    unversioned = frozenset(name for name, found in models.inventory.served.items() if not found.has_versions)
    endpoint = replace(endpoint, unversioned=unversioned)
    deployment = Deployment(endpoint, RunningStatus(endpoint), served, evidence)
    deployment.resources.push(endpoint.open_clients)
    return deployment


def _headers_for(address: Address, settings: Settings) -> dict[str, str]:
    """Returns the headers that the user has given for this very host, port and scheme."""
    given = {
        name: value
        for origin, each in settings.server.headers.items()
        if origin == address.origin
        for name, value in each.items()
    }
    redaction.hide_headers(given.values())
    values = {name: Template(value).substitute(_Variables(name)) for name, value in given.items()}
    return {"Host" if name.lower() == "host" else name: value for name, value in values.items()}  # or it goes twice


class _Variables(dict[str, str]):
    """Reads each variable that a header names."""

    def __init__(self, header: str) -> None:
        self._header = header

    def __missing__(self, name: str) -> str:
        value = os.environ.get(name, "").strip()
        if not value or not (value.isascii() and value.isprintable()):
            state = "is not one line of ASCII" if value else "is not set"
            raise Infrastructure(f"The header {self._header} needs the environment variable {name}, which {state}.")
        return value


def _version_of(endpoint: Endpoint, *, may_be_hidden: bool) -> str | None:
    try:
        response = own_request(endpoint, "GET", "/v2")
    except NoAccess:
        if may_be_hidden:  # if the token is refused altogether, the next request says so
            return None
        raise
    if response.status == 404 and may_be_hidden:
        return None
    about = response.json() if response.status == 200 else None
    if not isinstance(about, Mapping) or "version" not in about:
        raise AssertionError(f"wanted its description at /v2, but got {response}")
    # Another server's version, such as KServe's own, says nothing of Triton's. `--id` changes Triton's name.
    is_triton = about.get("name") == "triton" or "model_configuration" in (about.get("extensions") or ())
    return redaction.clear_reply(str(about["version"])) if is_triton else UNKNOWN


def _meant_to_serve(entries: list[Entry]) -> list[str]:
    """Returns the versions that are loaded or failed to load. Those that nobody has asked for are left alone."""
    tried = [entry for entry in entries if entry.get("state") not in (None, "", "UNLOADING")]
    return [entry.get("version", "1") for entry in tried if entry.get("reason") != "unloaded"]


def _found(status: ModelStatus, name: str, in_the_index: list[str]) -> FoundModel:
    config, versions = config_from_json({}), in_the_index
    with suppress(NotReady):  # which model_ready then reports
        config = config_from_json(status.about(name, "/config"))
        versions = [
            *(in_the_index or status.about(name).get("versions") or []),
            *map(str, config.version_policy.specific.versions),
        ]
    numbered = sorted({version for version in versions if version.isdecimal()}, key=int)
    return FoundModel(numbered or ["1"], config, is_there=bool(config.name), has_versions=bool(numbered))
