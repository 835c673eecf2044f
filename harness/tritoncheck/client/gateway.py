"""Describes the way to a server that someone else runs, and tells its gateway's refusals from a model's."""

import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tritoncheck.client.gateway_failures import SERVERS_OWN_ERROR, GatewayFailure, seconds_in, trouble_in
from tritoncheck.support.addresses import Address
from tritoncheck.support.errors import BadInput, CouldNotAsk, Infrastructure
from tritoncheck.support.redaction import clear_reply

_NO_ACCESS = (401, 403, 407, "UNAUTHENTICATED", "PERMISSION_DENIED")
_TRITONS_REFUSAL = "is restricted, expecting header"
CHECK_THE_ROUTE = "Check the path in the address, and give server.host if its gateway routes by host."
_HINTS = {
    r"mismatch|peer name|hostname verif": "If its certificate is for another name, give that as server.host.",
    r"verify[ _]failed": "If its certificate comes from a private authority, give that as server.ca.",
    r"wrong_version_number": "It may not speak TLS on this port.",
    r"https port": "Give the address as https://.",
    r"http/?1\.x": "This port speaks HTTP, not gRPC.",
    r"\b404\b": CHECK_THE_ROUTE,
    r"^(?!.*refused).*(dropped the connection|no answer)": "Check the port and the scheme: http:// or grpc://.",
}

Header = Callable[[str], str | None]  # gives a reply's header by its name in lower case


class NoAccess(Infrastructure):
    """The server or its gateway wants credentials that the request did not have."""


class Unreachable(Infrastructure):
    """Nothing that could be Triton answered at the address."""


@dataclass(frozen=True)
class Gateway:
    address: Address
    ca: Path | None  # the certificates to trust, in place of the machine's
    has_headers: bool
    host: str | None = None  # by which it chooses a route, if not the address's own. It may have a port.

    @property
    def authority(self) -> str:
        return self.host or self.address.authority

    @property
    def tls_name(self) -> str:
        return self.host.partition(":")[0] if self.host else self.address.host

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self.ca) if self.address.has_tls else None
        except OSError as error:
            raise BadInput(f"server.ca: {self.ca} cannot be read as certificates in PEM: {error}") from None

    def unreachable(self, problem: str, *, is_frontend: bool = False) -> Infrastructure:
        problem = " ".join(
            "".join(c if c.isprintable() and c.isascii() else " " for c in problem).split()
        ).removesuffix(".")
        hint = next((f" {hint}" for words, hint in _HINTS.items() if re.search(words, problem, re.IGNORECASE)), "")
        if CHECK_THE_ROUTE in hint and not is_frontend:
            hint += " If it is an OpenAI frontend, the run needs --frontend openai."
        server = "an OpenAI server" if is_frontend else "Triton"
        return Unreachable(f"Could not reach {server} at {self.address}: {problem}.{hint}")

    def require_passage(self, status: int | str, said: str, when: str, header: Header) -> None:
        """Raises if a reply is not the server's answer to the request. A redirect is never followed."""
        if status in _NO_ACCESS or _TRITONS_REFUSAL in said:
            table = f'[server.headers."{self.address.origin}"]'
            advice = f"Check the token under {table}." if self.has_headers else f"Give a token under {table}."
            raise NoAccess(f"{self.address} refused access ({status}) {when}. {advice}")
        if isinstance(status, int) and 300 <= status < 400:
            elsewhere = clear_reply(header("location") or "").partition("?")[0] or "another address"
            raise Infrastructure(f"{self.address} redirects to {elsewhere} {when}. Give the server's own address.")
        answered = f"{self.address} answered {status} {when}"
        if (status == 413 and not SERVERS_OWN_ERROR.match(said)) or _stands_for(413, status, said):
            raise Infrastructure(f"{answered}: the request is too large for its gateway.")
        if trouble := trouble_in(status, said):
            raise GatewayFailure(f"{answered}: {trouble.value}.", trouble, seconds_in(header("retry-after")))

    def require_a_route(self, status: int | str, said: str, when: str) -> None:
        """Raises if there is no route for an inference request. The harness can do without some of its own."""
        over_http = status in (404, 405) and not said.startswith("{")
        if over_http or _stands_for(404, status, said) or (status == "UNIMPLEMENTED" and not said):
            raise CouldNotAsk(f"{self.address} answered {status} {when}: its gateway does not pass that on.")


def _stands_for(http_status: int, status: int | str, said: str) -> bool:
    """Tells whether gRPC has made its error from a gateway's plain HTTP reply with that status."""
    return isinstance(status, str) and f"http2 header with status: {http_status}" in said
