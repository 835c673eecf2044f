"""Makes the harness's own requests over gRPC, for a server whose HTTP service is switched off."""

import json
import re
import time
from email.message import Message
from typing import Any
from urllib.parse import unquote

from tritonclient import grpc as triton

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.grpc_channel import LOST_CONNECTION, connect
from tritoncheck.client.replies import Response
from tritoncheck.support.errors import BadInput

_MODEL = re.compile(r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>\d+))?(?P<route>|/ready|/config|/stats)")


def ask_over_grpc(endpoint: Endpoint, path: str, seconds: float) -> Response:
    """Returns the response that HTTP would give for a route about health, the index, or a model's description."""
    started = time.monotonic()
    with endpoint.expecting_an_answer(f"on the gRPC call for {path}", seconds), connect(endpoint) as client:
        try:
            answer = _call(client, path, client_timeout=seconds)
        except triton.InferenceServerException as error:
            code, said = error.status().removeprefix("StatusCode."), error.message()
            if code == "DEADLINE_EXCEEDED" and time.monotonic() - started > 0.9 * seconds:  # or it is a gateway's
                raise TimeoutError from None
            endpoint.require_passage(code, said, f"on {path}", may_be_hidden=True)
            if code == "UNAVAILABLE" and LOST_CONNECTION.search(said):
                raise ConnectionError(said) from None
            return Response(404 if code == "UNIMPLEMENTED" else 400, Message(), said.encode())
    return Response(400 if answer is False else 200, Message(), json.dumps(answer).encode())


def _call(client: Any, path: str, **limit: float) -> Any:
    if path == "/v2":
        return client.get_server_metadata(as_json=True, **limit)
    if path == "/v2/health/live":
        return client.is_server_live(**limit)
    if path == "/v2/health/ready":
        return client.is_server_ready(**limit)
    if path == "/v2/repository/index":
        return client.get_model_repository_index(as_json=True, **limit).get("models", [])
    if not (parts := _MODEL.fullmatch(path)):
        raise BadInput(f"This server has no HTTP, and so no {path}. Use server.grpc.client().")
    model = unquote(parts["name"]), parts["version"] or ""
    if parts["route"] == "/ready":
        return client.is_model_ready(*model, **limit)
    if parts["route"] == "/stats":
        return client.get_inference_statistics(*model, as_json=True, **limit)
    if parts["route"] == "/config":
        return client.get_model_config(*model, as_json=True, **limit)["config"]
    return {"inputs": [], **client.get_model_metadata(*model, as_json=True, **limit)}
