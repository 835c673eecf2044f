"""The kinds of misbehaviour that a target can show. A case names the kind that is its symptom."""


class ServerDied(AssertionError):
    """The server exited although nobody asked it to."""

    server: object = None  # which one, so that a death that several calls notice counts once


class NotReady(AssertionError):
    """The server is up, but a model that it should have loaded is not READY."""


class CannotLoad(AssertionError):
    """The target's packages are known to keep its engine from loading a model, so no server was started.

    It fails only the check that names it as its symptom. Any other check is `not_run`.
    """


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
    """A text or an output is empty, or is not the known answer, or differs from the one given alone."""


class Looping(AssertionError):
    """Under load, a text that was sound alone repeats itself."""


class CutShort(AssertionError):
    """A text ends before the length that was asked for."""


class CrossTalk(AssertionError):
    """A reply has all or part of another request's answer."""


class UcxLeftover(AssertionError):
    """UCX warned of requests or messages that the ranks left behind."""


class Leak(AssertionError):
    """The server's memory or its open files grow with every request."""


class TooSlow(AssertionError):
    """A request takes longer than the case allows."""


class Harm(AssertionError):
    """A request has killed or hung the server or a model, or has left it answering wrongly."""


class BadStop(AssertionError):
    """On SIGTERM, the server lost requests that it had taken, or did not exit with 0."""
