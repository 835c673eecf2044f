"""Refuses to test the truth of what is always true, such as `assert server.is_ready` without its parentheses."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from tritoncheck.support.errors import BadInput

Method = TypeVar("Method", bound=Callable[..., bool])


class _MustBeCalled(partial[bool]):
    def __bool__(self) -> bool:
        raise BadInput(f"{self.func.__name__} is a method, which is always true. Call it: {self.func.__name__}().")


def predicate(method: Method) -> Method:
    """Marks a method that answers yes or no. Its truth cannot be tested without calling it."""
    return cast(Method, property(lambda self: _MustBeCalled(method, self)))


class ModelState(str):
    def __bool__(self) -> bool:
        raise BadInput(f'A state such as {self} is always true. Compare it: server.state(...) == "READY".')
