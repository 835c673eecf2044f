"""Names the one of the user's models that a check is about, with the options of the run that bear on it."""

from collections.abc import Callable
from dataclasses import dataclass

from tritoncheck.deployment.starting import ServerRequest


@dataclass(frozen=True)
class Subject:
    model: str
    version: str
    soak_seconds: float | None
    beside: Callable[[], ServerRequest]  # it prepares the target of --beside, so it is called only if that is needed
