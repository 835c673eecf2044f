"""Turns a request that has passed by into the body that a recorded sample holds."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from tritonclient.grpc import service_pb2

from tritoncheck.client.compression import expanded
from tritoncheck.client.tensors import Tensor, raw_bytes
from tritoncheck.samples.kserve import RAW, with_binary_tensors
from tritoncheck.samples.recorded import OPENAI_WAY
from tritoncheck.samples.steps import SEQUENCE_MARKS, request_parameters

MOST_SAMPLE_BYTES = 64 << 20
TOO_LARGE = f"larger than {MOST_SAMPLE_BYTES >> 20} MiB"
INFERENCE_ROUTE = re.compile(
    r"/v2/models/(?P<model>[^/]+)(/versions/(?P<version>\d+))?/(?P<way>infer|generate|generate_stream)$"
    r"|/v1/(chat/completions|completions|embeddings)$"
)


class NotKept(Exception):
    """Says why a request can be no sample."""


class Heard(NamedTuple):
    model: str
    way_in: str
    body: dict[str, Any]  # without what differs each time: its id, and the marks of a sequence
    marks: dict[str, Any]
    version: str = ""  # if the request names one


def model_in(route: re.Match[str]) -> str:
    """Returns the model that a route names. OpenAI's routes name none."""
    return unquote(route["model"] or "")


def from_http(route: re.Match[str], body: bytes, encoding: str | None, json_length: str | None) -> Heard:
    if encoding in ("gzip", "deflate") and len(body := expanded(body, MOST_SAMPLE_BYTES + 1)) > MOST_SAMPLE_BYTES:
        raise NotKept(TOO_LARGE)
    split = int(json_length or len(body))
    document = json.loads(body[:split])
    if not route["model"]:
        return Heard(str(document["model"]), OPENAI_WAY, document, {})
    if route["way"] != "infer":
        return Heard(model_in(route), "generate", document, {}, route["version"] or "")
    with_binary_tensors(document, body[split:])
    is_binary = any(RAW in tensor for tensor in document["inputs"])
    return _heard(model_in(route), route["version"] or "", "http_binary" if is_binary else "http_json", document)


def from_grpc(request: service_pb2.ModelInferRequest) -> Heard:
    inputs = [
        {"name": each.name, "datatype": each.datatype, "shape": list(each.shape), "parameters": _parameters(each)}
        for each in request.inputs
    ]
    raw_contents = iter(request.raw_input_contents)
    for tensor, given in zip(inputs, request.inputs, strict=True):
        raw = next(raw_contents, None)
        tensor |= _typed_contents(given) if raw is None else {RAW: raw}
    outputs = [{"name": each.name} for each in request.outputs]
    document = {"inputs": inputs, "outputs": outputs, "parameters": _parameters(request)}
    return _heard(request.model_name, request.model_version, "grpc", document)


def _heard(model: str, version: str, way_in: str, document: dict[str, Any]) -> Heard:
    if any("shared_memory_region" in (tensor.get("parameters") or {}) for tensor in document["inputs"]):
        raise NotKept("with inputs in shared memory")
    if not document["inputs"]:
        raise NotKept("without any input")
    parameters = dict(request_parameters(document.get("parameters") or {}))
    marks = {name: parameters.pop(name) for name in SEQUENCE_MARKS if name in parameters}
    outputs = document.get("outputs") or []
    body = {
        "inputs": [{key: value for key, value in each.items() if key != "parameters"} for each in document["inputs"]],
        "outputs": [{"name": each["name"]} for each in outputs],
        "parameters": parameters,
    }
    return Heard(model, way_in, body, marks, version)


def _parameters(message: Any) -> dict[str, Any]:
    """Sorts them, since protobuf gives a map in any order and equal requests have to be told as such."""
    pairs = sorted(message.parameters.items())
    return {name: getattr(value, kind) for name, value in pairs if (kind := value.WhichOneof("parameter_choice"))}


def _typed_contents(tensor: Any) -> dict[str, Any]:
    values = [value for _, field in tensor.contents.ListFields() for value in field]
    if tensor.datatype == "BYTES":
        return {RAW: raw_bytes(Tensor(tensor.name, "BYTES", np.array(values, dtype=object)))}
    return {"data": values}
