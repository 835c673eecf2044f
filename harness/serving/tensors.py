"""From a case's plain values to a request's tensors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tritoncheck.checks.questions import request_advice
from tritoncheck.verdicts import BadInput, CouldNotAsk

if TYPE_CHECKING:
    from tritoncheck.serving.instance import Instance

MOST_MADE_UP_NUMBERS, MOST_MADE_UP_STRINGS = 1 << 24, 1 << 20  # in one request
_GUESSED = {"b": "BOOL", "i": "INT32", "u": "UINT32", "f": "FP32"}  # by NumPy's kind

Outputs = Sequence[str] | Mapping[str, Mapping[str, Any]]  # names, or each name with its parameters


@dataclass(frozen=True)
class Input:
    name: str
    datatype: str
    array: Any


class Signatures:
    """The type and rank of each model's inputs. They are remembered, since a case may go on to break the model."""

    def __init__(self, instance: "Instance", seconds: float) -> None:
        self._instance = instance
        self._seconds = seconds
        self._known: dict[tuple[str, str], dict[str, Any]] = {}

    def forget(self) -> None:
        self._known.clear()

    def inputs(self, model: str, values: Mapping[str, Any], version: str = "") -> list[Input]:
        """A NumPy array is sent as it is. Other values get the declared type, and any missing leading dimensions."""
        import numpy as np
        from tritonclient.utils import np_to_triton_dtype

        inputs = []
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                inputs.append(Input(name, np_to_triton_dtype(value.dtype), value))
                continue
            declared = self._declared(model, version).get(name) or {
                "datatype": _GUESSED.get(np.asarray(value).dtype.kind, "BYTES"),
                "shape": [-1],
            }
            inputs.append(Input(name, declared["datatype"], as_declared(name, value, declared)))
        return inputs

    def _declared(self, model: str, version: str) -> dict[str, Any]:
        if (model, version) not in self._known:
            response = self._instance.request("GET", model_path(model, version), seconds=self._seconds)
            if response.status != 200:
                return {}
            self._known[model, version] = {tensor["name"]: tensor for tensor in response.json()["inputs"]}
        return self._known[model, version]


def as_declared(name: str, value: Any, declared: Mapping[str, Any]) -> Any:
    """Refuses a value that the declared type would turn into another, since the case would not send what it says."""
    import numpy as np
    from tritonclient.utils import triton_to_np_dtype

    datatype, rank = declared["datatype"], len(declared["shape"])
    try:
        with np.errstate(all="raise", under="ignore"):
            array = np.array(value, dtype=triton_to_np_dtype(datatype), ndmin=rank)
        given = np.array(value, dtype=object if datatype == "BYTES" else None, ndmin=rank)
        if datatype == "BYTES":
            fits = not any(item is None or isinstance(item, list | tuple | dict) for item in given.flat)
        elif array.dtype.kind in "biu":
            fits = given.dtype.kind in "biuf" and bool((given == array).all())
        else:  # a float may be rounded
            fits = given.dtype.kind in "biuf"
    except (ValueError, TypeError, ArithmeticError):
        fits = False
    if not fits:
        raise BadInput(
            f"The input {name} is {datatype}, which cannot hold {str(value)[:60]}. "
            "To send another type on purpose, pass a NumPy array."
        )
    return array


def requested(outputs: Outputs) -> dict[str, Mapping[str, Any]]:
    if isinstance(outputs, str):
        raise BadInput(f"outputs= takes a list of names, such as ['{outputs}'].")
    return dict(outputs) if isinstance(outputs, Mapping) else {name: {} for name in outputs}


def model_path(model: str, version: str = "") -> str:
    return f"/v2/models/{quote(model)}" + (f"/versions/{version}" if version else "")


def plain(array: Any) -> list[Any]:
    values: list[Any] = array.ravel().tolist()
    return [_as_text(value) for value in values] if array.dtype.kind in "OS" else values


def _as_text(value: Any) -> Any:
    """What is not UTF-8 stays bytes, or two different values would compare equal."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def made_up(metadata: Mapping[str, Any], config: Any) -> dict[str, Any]:
    """Ones in the smallest shape that each required input allows."""
    import numpy as np
    from tritonclient.utils import triton_to_np_dtype

    optional = {tensor.name for tensor in config.input if tensor.optional}
    required = [tensor for tensor in metadata["inputs"] if tensor["name"] not in optional] or metadata["inputs"]
    shapes = {tensor["name"]: [abs(size) for size in tensor["shape"]] for tensor in required}
    for is_text, most in ((False, MOST_MADE_UP_NUMBERS), (True, MOST_MADE_UP_STRINGS)):
        count = sum(math.prod(shapes[t["name"]]) for t in required if (t["datatype"] == "BYTES") == is_text)
        if count > most:
            raise CouldNotAsk(
                f"{config.name}: a made-up request would have {count:,} elements, and the limit is {most:,}. "
                f"{request_advice(config.name)}"
            )
    return {
        t["name"]: np.full(shapes[t["name"]], "1" if t["datatype"] == "BYTES" else 1, triton_to_np_dtype(t["datatype"]))
        for t in required
    }
