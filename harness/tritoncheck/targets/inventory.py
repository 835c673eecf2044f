"""Describes what a target contains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class FoundModel:
    """A model of a running server."""

    versions: Sequence[str]  # those that it is meant to serve
    config: Any  # an empty ModelConfig if the model is not ready
    is_there: bool = True
    has_versions: bool = True  # KServe's own server has none, and its model is then called version 1


@dataclass(frozen=True)
class Inventory:
    """The server version, backends, packages and paths that were found inside a target."""

    server_version: str
    backends: Mapping[str, Sequence[str]]  # each with the names of its files
    packages: Mapping[str, str]  # the versions of NumPy and of those Python packages that engines asked about
    paths: frozenset[str]  # those paths and programs that engines and flags asked about, if they exist
    digest: str | None = None
    embedded: bool = False
    cpu_only: bool = False  # Triton was built without GPU support
    # What its programs list under --help. Each is asked only if `server.flags` makes that matter.
    server_flags: frozenset[str] = frozenset()
    frontend_flags: frozenset[str] = frozenset()
    served: Mapping[str, FoundModel] = field(default_factory=dict)  # only by a running server
    listed: frozenset[str] = frozenset()  # all the models that it shows, also those that `server.models` leaves out
