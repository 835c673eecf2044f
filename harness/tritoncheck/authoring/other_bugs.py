"""Keeps a bug that another case is about from failing this one."""

from collections.abc import Iterator
from contextlib import contextmanager

from tritoncheck.authoring import observations
from tritoncheck.authoring.triton import Triton
from tritoncheck.support.errors import NotRun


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
