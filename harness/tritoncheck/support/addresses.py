"""Reads the address of a running server."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput

_PORTS = {"http": 80, "https": 443, "grpc": 8001, "grpcs": 443}


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    prefix: str  # empty, or a path with no slash at its end

    @property
    def is_grpc(self) -> bool:
        return self.scheme.startswith("grpc")

    @property
    def has_tls(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        """The host and port as a browser sends them, by which a gateway chooses its route."""
        return self.host_and_port if self.is_grpc else self.host_and_port.removesuffix(f":{_PORTS[self.scheme]}")

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.origin + self.prefix


def is_address(text: str) -> bool:
    return bool(re.match(r"\s*\w+://", text))


def parse_address(text: str) -> Address:
    if "@" in text or "?" in text:
        for user, query in re.findall(r"://([^/]*)@|\?(.+)", text):
            redaction.hide_variables({"SECRET": user or query})
            redaction.hide_exactly(*((f"?{query}", "?$SECRET") if query else (f"//{user}@", "//$SECRET@")))
        raise BadInput("An address cannot hold a user, a password or a query. Give a token under [server.headers].")
    try:
        parts = urlsplit(text.strip())
        port = parts.port
    except ValueError as error:
        raise BadInput(f"'{text}' is not an address: {error}.") from None
    if parts.scheme not in _PORTS or not parts.hostname:
        raise BadInput(f"'{text}' is not an address that starts with {', '.join(f'{name}://' for name in _PORTS)}.")
    prefix = parts.path.rstrip("/").removesuffix("/v2")
    if not re.fullmatch(r"[!-~]*", parts.hostname + prefix) or parts.fragment:
        raise BadInput(f"'{text}' has characters that an address cannot hold.")
    if prefix and parts.scheme.startswith("grpc"):
        raise BadInput(f"'{text}': a gRPC address has no path.")
    return Address(parts.scheme, parts.hostname, port or _PORTS[parts.scheme], prefix)
