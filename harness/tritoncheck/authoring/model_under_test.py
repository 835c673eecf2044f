"""Names the one of the user's models that a check is about, with the options of the run that bear on it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelUnderTest:
    model: str
    version: str
    soak_seconds: float | None
