"""Keeps a bug that another case is about from failing this one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tritoncheck.authoring import observations
from tritoncheck.authoring.triton import Triton
from tritoncheck.support.errors import NotRun
from tritoncheck.support.failures import ServerDied

_TRIES = 5


@contextmanager
def other_bug(triton: Triton, case: str, kind: type[AssertionError]) -> Iterator[None]:
    """Marks a block that may set off another case's bug.

    If it does, on a release known to have that bug, the check is `not_run`.
    """
    try:
        yield
    except kind as failure:
        if triton.is_known_to_have(case):
            observations.current().excused.append(failure)
            raise NotRun(f"{case}, which this release is known to have, came first: {failure}") from None
        raise


def outlast_crashes(triton: Triton, cases: Sequence[str], attempt: Callable[[int], None]) -> None:
    """Tries again on a new server after a death that may be one of these cases' races. Dying each time is a failure."""
    for deaths in range(_TRIES):
        try:
            attempt(deaths)
            return
        except ServerDied as death:
            if not (known := " or ".join(filter(triton.is_known_to_have, cases))):
                raise
            observations.note(f"A server died, perhaps of {known}, which this release is known to have.")
            if deaths + 1 == _TRIES:
                raise
            observations.current().excused.append(death)
            observations.current().servers.disturbed = True
