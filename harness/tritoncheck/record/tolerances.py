"""Defines a rule under `[tolerances]`, as the settings give it and a run's record holds it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

FLOAT_TOLERANCE = 0.02


class NamedRule(BaseModel):
    """A rule under `[tolerances]`, with its settings. None leaves a setting to the rule."""

    model_config = ConfigDict(frozen=True, strict=True)

    rule: str
    padded: bool = False
    share: float | None = Field(default=None, ge=0, lt=1)
    least: float | None = Field(default=None, gt=0, le=1)
    length: float | None = Field(default=None, ge=0, lt=1)
    margin: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    scores: str | int | None = None  # another output, or a column of this one
    classes: str | int | None = None
    count: str | None = None
    also: list[str] = []  # the other outputs that a function is given
    # No record holds it, so that a record can never have a file run.
    folder: Path | None = Field(default=None, exclude=True)

    @property
    def is_a_function(self) -> bool:
        return ".py:" in self.rule

    @property
    def other_outputs(self) -> list[str]:
        return [name for name in (self.scores, self.classes, self.count, *self.also) if isinstance(name, str)]


def as_written(tolerance: object) -> Any:
    """Returns the number, word or table that stands for it in `tritoncheck.toml`."""
    if not isinstance(tolerance, NamedRule):
        return tolerance
    table = tolerance.model_dump(exclude_defaults=True)
    return table if len(table) > 1 else tolerance.rule
