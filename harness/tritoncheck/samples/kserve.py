"""Reads the body of a request to `/v2/models/NAME/infer`, with its tensors in JSON or in binary."""

import base64
import json
from typing import Any

from tritoncheck.samples.sample import WayIn
from tritoncheck.samples.steps import Written, WrittenStep, request_parameters
from tritoncheck.support.errors import BadInput

RAW = "raw"  # the key of a tensor's bytes, in place of `data`. A recorded file has them in base64.


def is_kserve_body(value: object) -> bool:
    inputs = value.get("inputs") if isinstance(value, dict) else None
    return isinstance(inputs, list) and bool(inputs) and all(isinstance(t, dict) and "name" in t for t in inputs)


def binary_body_in(content: bytes) -> dict[str, Any] | None:
    """Returns the body if a file holds one with binary tensors. It has no header to say where its JSON ends."""
    try:
        text = content.decode("latin-1")  # so that a position in it is one in the bytes
        length = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))[1]
        body = json.loads(content[:length])
    except ValueError:
        return None
    if not is_kserve_body(body) or not any(map(_binary_size, body["inputs"])):
        return None
    padding = max(len(content) - length - sum(_binary_size(tensor) or 0 for tensor in body["inputs"]), 0)
    is_white_space = not content[length : length + padding].strip()
    return with_binary_tensors(body, content[length + padding * is_white_space :])


def with_binary_tensors(body: dict[str, Any], tail: bytes) -> dict[str, Any]:
    """Gives each input its share of the bytes that follow the JSON."""
    start = 0
    for tensor in body["inputs"]:
        if (size := _binary_size(tensor)) is not None:
            tensor[RAW], start = tail[start : start + size], start + size
    if start != len(tail):
        raise BadInput(f"its JSON announces {start:,} bytes of tensors, but {len(tail):,} follow.")
    return body


def kserve_step(body: Any, way_in: WayIn) -> WrittenStep:
    if not is_kserve_body(body):
        raise BadInput("it is not a KServe request body, which lists its tensors under `inputs`.")
    inputs = {str(tensor["name"]): _tensor(tensor) for tensor in body["inputs"]}
    if len(inputs) < len(body["inputs"]):
        raise BadInput("it gives one input twice.")
    outputs = body.get("outputs") or []
    if not isinstance(outputs, list) or not all(isinstance(each, dict) and "name" in each for each in outputs):
        raise BadInput('its `outputs` have to be a list, as in [{"name": "y"}].')
    parameters = request_parameters(body.get("parameters") or {})
    return WrittenStep(inputs, {}, parameters, [str(each["name"]) for each in outputs], way_in)


def _tensor(tensor: dict[str, Any]) -> Written:
    values = tensor.get("data")
    if RAW in tensor:
        values = tensor[RAW] if isinstance(tensor[RAW], bytes) else base64.b64decode(str(tensor[RAW]), validate=True)
    if values is None:
        raise BadInput(f"{tensor['name']} has no `data`. Values in shared memory cannot be sent again.")
    return Written(values, tensor.get("shape"), tensor.get("datatype"))


def _binary_size(tensor: dict[str, Any]) -> int | None:
    parameters = tensor.get("parameters")
    size = parameters.get("binary_data_size") if isinstance(parameters, dict) else None
    return size if isinstance(size, int) and size >= 0 else None
