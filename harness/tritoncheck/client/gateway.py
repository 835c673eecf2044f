"""Describes the way to a server that someone else runs, and tells its gateway's refusals from a model's."""

import re
import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tritoncheck.support.addresses import Address
from tritoncheck.support.errors import BadInput, Infrastructure
from tritoncheck.support.redaction import clear_reply

_NO_ACCESS = (401, 403, 407, "UNAUTHENTICATED", "PERMISSION_DENIED")
_TRITONS_REFUSAL = "is restricted, expecting header"
_LIMITS = {413: "the request is too large for its gateway", 429: "its gateway limits the rate of requests"}
_HINTS = {
    r"verify[ _]failed": "If its certificate comes from a private authority, give that as server.ca.",
    r"wrong_version_number": "It may not speak TLS on this port.",
    r"https port": "Give the address as https://.",
    r"http/?1\.x": "This port speaks HTTP, not gRPC.",
    r"\b404\b": "Check the path in the address. If it is an OpenAI frontend, the run needs --frontend openai.",
    r"^(?!.*refused).*(dropped the connection|no answer)": "Check the port and the scheme: http:// or grpc://.",
}


class NoAccess(Infrastructure):
    """The server or its gateway wants credentials that the request did not have."""


class Unreachable(Infrastructure):
    """Nothing that could be Triton answered at the address."""


@dataclass(frozen=True)
class Gateway:
    address: Address
    ca: Path | None  # the certificates to trust, in place of the machine's
    has_headers: bool

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self.ca) if self.address.has_tls else None
        except OSError as error:
            raise BadInput(f"server.ca: {self.ca} cannot be read as certificates in PEM: {error}") from None

    def unreachable(self, problem: str) -> Infrastructure:
        problem = " ".join(
            "".join(c if c.isprintable() and c.isascii() else " " for c in problem).split()
        ).removesuffix(".")
        hint = next((f" {hint}" for words, hint in _HINTS.items() if re.search(words, problem, re.IGNORECASE)), "")
        return Unreachable(f"Could not reach Triton at {self.address}: {problem}.{hint}")

    def require_passage(self, status: int | str, said: str, when: str, location: str | None = None) -> None:
        """Raises if a reply says that the request never reached a model. A redirect is never followed."""
        if status in _NO_ACCESS or _TRITONS_REFUSAL in said:
            table = f'[server.headers."{self.address.origin}"]'
            advice = f"Check the token under {table}." if self.has_headers else f"Give a token under {table}."
            raise NoAccess(f"{self.address} refused access ({status}) {when}. {advice}")
        if isinstance(status, int) and 300 <= status < 400:
            elsewhere = clear_reply(location).partition("?")[0] if location else "another address"
            raise Infrastructure(f"{self.address} redirects to {elsewhere} {when}. Give the server's own address.")
        if status in _LIMITS and not said.startswith('{"error"'):
            raise Infrastructure(f"{self.address} answered {status} {when}: {_LIMITS[int(status)]}.")
