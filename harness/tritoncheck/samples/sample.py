"""Defines a sample, which is one request or one sequence to send to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tritoncheck.client.tensors import Outputs, Tensor

WayIn = Literal["grpc", "http_json", "http_binary", "generate"]
Parameters = Mapping[str, str | int | float | bool]


@dataclass(frozen=True)
class Sample:
    origin: str  # where the user can find it
    steps: Sequence[Sequence[Tensor]]  # the inputs of one request, or of each request in a sequence
    expected: Sequence[Mapping[str, Any]] = ()  # for each step, the arrays that some outputs must have
    # For each step, or empty if no step has any. A sequence's id, start and end are never here: the sender sets them.
    parameters: Sequence[Parameters] = ()
    outputs: Outputs = ()  # the outputs that it asks for, or empty for all
    way_in: WayIn | None = None  # how its client sent it, if that is known

    def parameters_of(self, step: int) -> Parameters:
        return self.parameters[step] if self.parameters else {}


Samples = Sequence[Callable[[], Sample]]  # each is read only when it is sent, so memory stays bounded
