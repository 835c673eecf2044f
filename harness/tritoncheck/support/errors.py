"""The exceptions that end a check or a command without blaming the target."""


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
