"""Describes where a server can be reached. Every client takes an `Endpoint`, and nothing else."""

import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from http.client import HTTPException

from tritoncheck.client.flights import Flight, InFlight, LastingFlight
from tritoncheck.client.gateway import Gateway, Header
from tritoncheck.client.permissions import Permissions
from tritoncheck.client.retries import Retries, Watcher
from tritoncheck.support.failures import NoAnswer, Runaway
from tritoncheck.support.privacy import private


@dataclass(frozen=True)
class Ports:
    http: int
    grpc: int
    metrics: int


def _no_explanation(when: str, dropped: bool) -> None:
    """Does nothing. It is the default `explain_loss`, for when nobody knows more than the client does."""


@dataclass(eq=False)
class Endpoint:
    host: str
    ports: Ports
    seconds: float  # for one request, unless the caller gives its own
    most_reply_bytes: int
    own_headers: Mapping[str, str] = field(default_factory=dict)  # for the harness's own requests
    # Whoever owns the server may know why it fell silent or dropped a connection, and raises that from here.
    explain_loss: Callable[[str, bool], None] = _no_explanation
    has_http: bool = True  # without it, the harness's own requests go over gRPC
    has_grpc: bool = True
    gateway: Gateway | None = None  # only for a server that someone else runs
    permissions: Permissions = field(default_factory=Permissions)
    in_flight: InFlight | None = None  # with it, no inference request is ever cancelled
    watcher: Watcher = field(default_factory=Watcher)
    seconds_to_connect: float | None = None  # if that has less time than a request
    unversioned: frozenset[str] = frozenset()  # the models that refuse a request which names a version
    has_been_silent: bool = False  # it has let a deadline pass
    overflows: list[Runaway] = field(default_factory=list)  # on streams, which their reader may never look at
    open_clients: ExitStack = field(default_factory=ExitStack)

    @property
    def prefix(self) -> str:
        return self.gateway.address.prefix if self.gateway else ""

    @property
    def tls(self) -> ssl.SSLContext | None:
        return self.gateway.tls if self.gateway else None

    @property
    def tls_name(self) -> str | None:
        return self.gateway.tls_name if self.gateway and self.tls else None

    @property
    def gateway_headers(self) -> Mapping[str, str]:
        """The headers that every request needs to reach the server at all."""
        return self.own_headers if self.gateway else {}

    @property
    def routing_headers(self) -> Mapping[str, str]:
        """Those headers, and the host by which a gateway chooses its route for HTTP."""
        return {"Host": self.gateway.authority, **self.own_headers} if self.gateway else {}

    def version_to_name(self, model: str, version: str) -> str:
        return "" if model in self.unversioned else version

    def flight(self, model: str, requests: int = 1) -> Flight:
        """Returns what carries one inference request, one sequence, or a load of so many at once."""
        return LastingFlight(self.in_flight, model, requests) if self.in_flight else Flight(model, requests)

    def retries(self, repeats: float) -> Retries:
        return Retries(self.watcher, self.seconds, repeats)

    def require_passage(
        self, status: int | str, said: str, when: str, header: Header = lambda _: None, *, may_be_hidden: bool = False
    ) -> None:
        """Raises if a gateway has answered in the server's place. With `may_be_hidden`, it may lack the route."""
        if self.gateway:
            self.gateway.require_passage(status, said, when, header)
            if not may_be_hidden:
                self.gateway.require_a_route(status, said, when)

    def unwatched(self) -> "Endpoint":
        """Returns the same address for a probe, whose failure is expected and needs no explanation."""
        return replace(self, explain_loss=_no_explanation)

    @contextmanager
    def expecting_an_answer(self, when: str, seconds: float) -> Iterator[None]:
        """Turns a broken or silent connection into `NoAnswer`, unless `explain_loss` raises a better reason."""
        try:
            yield
        except TimeoutError:
            self.has_been_silent = True
            self.explain_loss(when, False)
            raise NoAnswer(f"the server gave no answer in {seconds:g} s {when}.") from None
        except (ConnectionError, HTTPException) as error:
            self.explain_loss(when, True)
            raise NoAnswer(f"the server dropped the connection {when}: {private(error)}") from None
        except OSError as error:  # such as a name that does not resolve, or a bad certificate
            raise self.gateway.unreachable(str(error)) if self.gateway else error from None

    def reply_too_large(self, when: str) -> Runaway:
        return Runaway(f"the server sent more than {self.most_reply_bytes >> 20} MiB {when} (bounds.reply_mib).")

    def unending(self, when: str, seconds: float) -> Runaway:
        return Runaway(f"the server's reply had not ended after {seconds:g} s {when}.")
