"""Converts a case's plain values to a request's tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritoncheck.support.errors import BadInput

Outputs = Sequence[str] | Mapping[str, Mapping[str, Any]]  # names, or each name with its parameters


@dataclass(frozen=True)
class Tensor:
    name: str
    datatype: str
    array: Any
    place: Mapping[str, Any] | None = None  # the parameters that say where it is in shared memory


@dataclass(frozen=True)
class InSharedMemory:
    """An input's values, and a function that stores their bytes and returns the tensor's `place`."""

    values: Any
    store: Callable[[bytes], Mapping[str, Any]]


def as_declared(name: str, value: Any, declared: Mapping[str, Any]) -> Any:
    """Returns the value as an array of the declared type.

    It refuses a value that the type would change, since the case would not send what it says.
    """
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


def requested(outputs: Outputs) -> list[tuple[str, Mapping[str, Any]]]:
    if isinstance(outputs, str):
        raise BadInput(f"outputs= takes a list of names, such as ['{outputs}'].")
    return list(outputs.items()) if isinstance(outputs, Mapping) else [(name, {}) for name in outputs]


def plain(array: Any) -> list[Any]:
    values: list[Any] = array.ravel().tolist()
    return [_as_text(value) for value in values] if array.dtype.kind in "OS" else values


def _as_text(value: Any) -> Any:
    """Decodes UTF-8 bytes. Other bytes stay as they are, or two different values could compare equal."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def raw_bytes(tensor: Tensor) -> bytes:
    """Returns a tensor's values as the protocol carries them."""
    if tensor.datatype == "BYTES":
        items = (item if isinstance(item, bytes) else str(item).encode() for item in tensor.array.flat)
        return b"".join(len(item).to_bytes(4, "little") + item for item in items)
    # NumPy has no BF16, so it is held as FP32, of which it is the upper half.
    array = (tensor.array.astype("<f4").view("<u4") >> 16).astype("<u2") if tensor.datatype == "BF16" else tensor.array
    return bytes(array.tobytes())


def from_raw_bytes(raw: bytes, datatype: str) -> Any:
    """Returns the flat array that these bytes hold. It raises ValueError if they hold no whole number of values."""
    import numpy as np
    from tritonclient.utils import deserialize_bytes_tensor, triton_to_np_dtype

    if datatype == "BYTES":
        return deserialize_bytes_tensor(raw)
    if datatype == "BF16":
        return (np.frombuffer(raw, "<u2").astype("<u4") << 16).view("<f4")
    return np.frombuffer(raw, triton_to_np_dtype(datatype))


def raw_size(raw: bytes, datatype: str, count: int) -> int:
    """Returns how many bytes the first `count` values take."""
    if datatype != "BYTES":
        return count * (2 if datatype == "BF16" else int(from_raw_bytes(b"", datatype).itemsize))
    end = 0
    for _ in range(count):
        end += 4 + int.from_bytes(raw[end : end + 4], "little")
    return end
