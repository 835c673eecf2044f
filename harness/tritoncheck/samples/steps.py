"""What the reader of each form yields: requests as the user wrote them, before they are held to a model's config."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tritoncheck.samples.sample import Parameters, WayIn
from tritoncheck.support.errors import BadInput

SEQUENCE_MARKS = ("sequence_id", "sequence_start", "sequence_end")
_ABOUT_THE_TRANSPORT = ("binary_data_output", "triton_enable_empty_final_response")


class Written(NamedTuple):
    """A tensor whose type or shape is stated. Its values are a list, an array, or bytes as the protocol has them."""

    values: Any
    shape: Any = None
    datatype: str | None = None


@dataclass
class WrittenStep:
    inputs: Mapping[str, Any]  # by name: a `Written`, an array, or any of perf_analyzer's forms
    expected: Mapping[str, Any] = field(default_factory=dict)  # likewise
    parameters: Parameters = field(default_factory=dict)
    outputs: Sequence[str] = ()
    way_in: WayIn | None = None


class Unread(NamedTuple):
    """One sample, which is read only when it is wanted."""

    origin: str
    read: Callable[[], list[WrittenStep]]


class FileContents(NamedTuple):
    form: str  # completes "read as ..."
    samples: list[Unread]


def request_parameters(given: object) -> Parameters:
    """Returns the parameters that concern the model, whichever way the request goes in."""
    if not isinstance(given, Mapping) or not all(isinstance(value, str | int | float) for value in given.values()):
        raise BadInput("a request's parameters have to be strings, numbers, true or false.")
    return {name: value for name, value in given.items() if name not in _ABOUT_THE_TRANSPORT}
