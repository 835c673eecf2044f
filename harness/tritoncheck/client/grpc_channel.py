"""Opens a gRPC connection to a server."""

import re
from typing import Any

import grpc
from tritonclient import grpc as triton

from tritoncheck.client.endpoint import Endpoint

_CHANNEL = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # so that a new client really is a new connection
    ("grpc.max_send_message_length", -1),
]
SECONDS_TO_END_A_STREAM = 5  # for a running server, after a request's final flag. Triton 2.45 may never end it.
LOST_CONNECTION = re.compile(
    r"socket|connect|recvmsg|sendmsg|pipe|stream removed|end of|resol|handshake", re.IGNORECASE
)


def _options(endpoint: Endpoint) -> list[tuple[str, int | str]]:
    # gRPC cancels a call whose reply is past this limit, so a running server's replies are measured by their reader.
    most_bytes = -1 if endpoint.in_flight else endpoint.most_reply_bytes
    options: list[tuple[str, int | str]] = [*_CHANNEL, ("grpc.max_receive_message_length", most_bytes)]
    if endpoint.seconds_to_connect:  # despite its name, this is how long an attempt to connect may take
        options.append(("grpc.min_reconnect_backoff_ms", int(1000 * endpoint.seconds_to_connect)))
    if endpoint.gateway and endpoint.gateway.host:
        options.append(("grpc.default_authority", endpoint.gateway.host))
        options.append(("grpc.ssl_target_name_override", endpoint.gateway.tls_name))
    return options


def open_channel(endpoint: Endpoint, api: Any = grpc.aio) -> Any:
    """Returns a channel for the event loop that is running, or with `grpc` as the `api` one for threads."""
    if endpoint.gateway and endpoint.tls:
        trusted = endpoint.gateway.ca.read_bytes() if endpoint.gateway.ca else None
        return api.secure_channel(_place(endpoint), grpc.ssl_channel_credentials(trusted), _options(endpoint))
    return api.insecure_channel(_place(endpoint), _options(endpoint))


def connect(endpoint: Endpoint) -> Any:
    """Returns tritonclient's client, on a new connection."""
    ca = endpoint.gateway.ca if endpoint.gateway else None
    client = triton.InferenceServerClient(
        _place(endpoint), ssl=bool(endpoint.tls), root_certificates=ca, channel_args=_options(endpoint)
    )
    if headers := {name.lower(): value for name, value in endpoint.gateway_headers.items()}:
        client.register_plugin(lambda request: request.headers.update(headers))
    return client


def _place(endpoint: Endpoint) -> str:
    return endpoint.gateway.address.host_and_port if endpoint.gateway else f"{endpoint.host}:{endpoint.ports.grpc}"
