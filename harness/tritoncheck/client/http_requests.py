"""Builds the bytes of an HTTP request."""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from tritoncheck.client.tensors import Outputs, Tensor, plain, raw_bytes, requested
from tritoncheck.support.errors import BadInput

JSON_LENGTH = "Inference-Header-Content-Length"


def http_request(method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None) -> bytes:
    """Returns a whole request. `body` is sent as it is if it is bytes, and otherwise as JSON."""
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"Host": "localhost", "Content-Length": str(len(data)), **(headers or {})}
    head = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return "\r\n".join([*head, "", ""]).encode() + data


def infer_body(
    inputs: Sequence[Tensor], outputs: Outputs, parameters: Mapping[str, Any], request_id: str, binary: bool
) -> tuple[bytes, dict[str, str]]:
    """Returns the body of an inference request, and the headers that this body needs."""
    tensors, tail = [], b""
    binary = binary or any(tensor.datatype == "BF16" for tensor in inputs)  # JSON cannot hold it
    for tensor in inputs:
        entry: dict[str, Any] = {"name": tensor.name, "datatype": tensor.datatype, "shape": tensor.array.shape}
        if tensor.place:
            entry["parameters"] = tensor.place
        elif binary:
            data = raw_bytes(tensor)
            entry["parameters"], tail = {"binary_data_size": len(data)}, tail + data
        else:
            entry["data"] = plain(tensor.array)
            if tensor.datatype == "BYTES" and any(isinstance(value, bytes) for value in entry["data"]):
                raise BadInput(f"The input {tensor.name} is not UTF-8, so JSON cannot hold it. Pass binary=True.")
        tensors.append(entry)
    wanted = [
        (name, {"binary_data": True, **own} if binary and "shared_memory_region" not in own else own)
        for name, own in requested(outputs)
    ]
    optional = {
        "id": request_id,
        "outputs": [{"name": name, **({"parameters": own} if own else {})} for name, own in wanted],
        "parameters": {**({"binary_data_output": True} if binary else {}), **parameters},
    }
    head = json.dumps({"inputs": tensors, **{name: value for name, value in optional.items() if value}}).encode()
    return head + tail, {JSON_LENGTH: str(len(head))} if binary else {}


def model_path(model: str, version: str = "") -> str:
    return f"/v2/models/{quote(model, safe='')}" + (f"/versions/{version}" if version else "")
