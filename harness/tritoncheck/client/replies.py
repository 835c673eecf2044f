"""Holds what a model answered, by any protocol."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from typing import Any

from tritoncheck.support.errors import BadInput
from tritoncheck.support.failures import Refused
from tritoncheck.support.privacy import private
from tritoncheck.support.redaction import clear_reply, shorten


@dataclass(frozen=True, eq=False)
class Reply:
    status: int | str  # HTTP's number, or the name of gRPC's code
    # A tensor as a list takes many times its bytes, so it may be a function that is called only if it is read.
    values: Mapping[str, Any] | Callable[[], Mapping[str, Any]] = field(default_factory=dict)
    error: str | None = None
    shapes: Mapping[str, list[int]] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    id: str = ""
    version: str = ""
    raw: Any = None  # the HTTP `Response`, or gRPC's message

    @cached_property
    def outputs(self) -> Mapping[str, Any]:
        """The values of each output tensor, as a flat list."""
        return self.values() if callable(self.values) else self.values

    @property
    def ok(self) -> bool:
        return self.error is None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | str | list | dict):  # or `reply != 400` would always hold
            raise BadInput(f"A reply is never equal to {other!r}. Compare its `.status`, or one of its outputs.")
        return isinstance(other, Reply) and self._content == other._content

    @property
    def _content(self) -> tuple[Any, ...]:
        return self.status, self.outputs, self.error, self.shapes, self.parameters, self.id, self.version

    def __getitem__(self, name: str) -> Any:
        if name not in self.outputs:
            raise Refused(f"wanted the output {name}, but got {self}")
        return self.outputs[name]

    def __contains__(self, name: str) -> bool:
        return name in self.outputs

    def __bool__(self) -> bool:
        # Otherwise `assert server.infer(...)` would pass on an error.
        raise BadInput("A reply is neither true nor false. Look at its `.ok`, or at one of its outputs.")

    def __repr__(self) -> str:
        return f"{self.status} {private(shorten(clear_reply(str(self.error or self.outputs)), 400))}"


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise AssertionError(f"wanted JSON, but got {self}") from None

    def __bool__(self) -> bool:
        raise BadInput("A response is neither true nor false. Look at its `.status`.")

    def __repr__(self) -> str:
        return f"{self.status} {private(shorten(clear_reply(self.text), 300))}"
