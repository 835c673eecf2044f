"""Defines the findings that every judge returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tritoncheck.support.errors import CouldNotAsk, NotRun


class SeveralFindings(AssertionError):
    """Carries several failures. Each counts by itself, so that a waiver for one kind hides no other."""

    def __init__(self, exceptions: Sequence[Exception]) -> None:
        super().__init__("\n".join(map(str, exceptions)))
        self.exceptions = exceptions


@dataclass
class Findings:
    problems: list[AssertionError] = field(default_factory=list)  # the target misbehaved; the class is the kind
    unasked: list[str] = field(default_factory=list)  # a model gave nothing that could be judged
    unknowns: list[str] = field(default_factory=list)  # this machine or this setup does not allow a verdict
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Findings") -> None:
        self.problems += other.problems
        self.unasked += other.unasked
        self.unknowns += other.unknowns
        self.notes += other.notes

    def raise_unless_right(self) -> None:
        found: list[Exception] = [*self.problems]
        if self.unasked:
            found.append(CouldNotAsk("\n".join(self.unasked)))
        if self.unknowns:
            found.append(NotRun("\n".join(self.unknowns)))
        if found:
            raise SeveralFindings(found) if self.problems and found[1:] else found[0]
