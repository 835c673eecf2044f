"""How a check can end, and the exceptions that end it."""

from enum import Enum


class Verdict(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    KNOWN = "known"
    NOT_APPLICABLE = "not_applicable"
    NOT_RUN = "not_run"
    ERROR = "error"

    def __str__(self) -> str:
        return self.value

    @property
    def observed(self) -> bool:
        """Whether the check saw the target's behaviour, right or wrong."""
        return self in (Verdict.PASSED, Verdict.FAILED, Verdict.KNOWN)


class TritoncheckError(Exception):
    """A problem whose message says all the user needs, so it is shown without a traceback."""


class BadInput(TritoncheckError):
    """An option, setting or file that the user has to correct."""


class Infrastructure(TritoncheckError):
    """The machine let us down, which says nothing about the target. The verdict is `error`."""


class CouldNotAsk(TritoncheckError):
    """A model gave nothing that could be judged, and the user has to say how to ask it. The verdict is `error`."""


class NotRun(TritoncheckError):
    """The hardware is missing, or the check could not establish its precondition."""


class NotApplicable(TritoncheckError):
    """The release or engine never had the feature."""


class LacksFeature(NotApplicable):
    """Raised by the harness itself, from what it knows of the release, the engine or the repository."""


class MissingBackend(LacksFeature):
    """The target has no such backend. Unlike a feature that never existed, this leaves a gap in a sign-off."""


class ServerDied(AssertionError):
    """The server exited although nobody asked it to."""

    server: object = None  # which one, so that a death that several calls notice counts once


class NotReady(AssertionError):
    """The server is up, but a model that it should have loaded is not READY."""


class NoAnswer(AssertionError):
    """The server let a deadline pass."""


class Refused(AssertionError):
    """The server answered with an error, or without the output that the case reads."""


class Runaway(AssertionError):
    """A reply or a log went on past its bound in time or in bytes."""


class Misplaced(AssertionError):
    """A model's memory is on another GPU than the one that was wanted."""


class NotOnGpu(AssertionError):
    """A model holds too little GPU memory for its weights to be on any GPU."""


class WrongAnswer(AssertionError):
    """A text is empty, or is not the known answer, or differs from the one given alone."""


class Looping(AssertionError):
    """Under load, a text that was sound alone repeats itself."""


class CutShort(AssertionError):
    """A text ends before the length that was asked for."""


class CrossTalk(AssertionError):
    """A text has part of another request's answer."""


class UcxLeftover(AssertionError):
    """UCX warned of requests or messages that the ranks left behind."""
