"""Defines a result together with where it came from, which decides what it counts for."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tritoncheck.record.labels import check_name
from tritoncheck.record.outcome import MISBEHAVED
from tritoncheck.record.reading import STAND_IN_ENGINE
from tritoncheck.record.schema import Check, Result, Run, TargetRecord, Verdict
from tritoncheck.record.triage import is_predicted


class Key(NamedTuple):
    """A key names one thing to be shown: a check on an engine, or on one of the user's repositories."""

    check: str  # its whole name
    case: str
    frontend: str | None
    engine: str | None = None
    repository: str | None = None

    @classmethod
    def of(cls, check: Check, engine: str | None = None, repository: str | None = None) -> "Key":
        return cls(check_name(check), check.case, check.frontend, engine, repository)

    def __str__(self) -> str:
        engine = f" with {self.engine}" if self.engine else ""
        repository = f" on {self.repository}" if self.repository else ""
        return self.check + engine + repository


@dataclass(frozen=True)
class SourcedResult:
    run: Run
    folder: str
    target: TargetRecord
    check: Check
    result: Result
    repository: str | None  # the one that it speaks for, which need not be at the path that the run used
    outdated: bool = False  # its case has been edited since

    @cached_property
    def key(self) -> Key:
        return Key.of(self.check, None if self.repository else self.check.engine, self.repository)

    @property
    def real(self) -> bool:
        return not self.result.simulated and self.key.engine != STAND_IN_ENGINE

    @property
    def counts(self) -> bool:
        """Tells whether the result may count for the target. A real failure counts against it even under a fault."""
        return self.real and not self.run.fault and not self.outdated

    @property
    def passed(self) -> bool:
        return self.counts and self.result.verdict is Verdict.PASSED

    @property
    def failed(self) -> bool:
        return self.real and self.result.verdict in MISBEHAVED

    @property
    def predicted(self) -> bool:
        """Tells whether the case says that this release has its bug."""
        return is_predicted(self.run, self.check) and not (self.repository or self.outdated)

    @property
    def never_had(self) -> bool:
        return self.counts and self.result.verdict is Verdict.NOT_APPLICABLE and not self.result.missing_backend
