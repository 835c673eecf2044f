"""Asks a running server about its models. It may be several replicas, behind a gateway that hides some routes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tritoncheck.client.gateway import NoAccess
from tritoncheck.client.gateway_failures import SERVERS_OWN_ERROR
from tritoncheck.client.http import own_request
from tritoncheck.client.http_requests import model_path
from tritoncheck.client.model_status import Entry, ModelStatus
from tritoncheck.support import redaction
from tritoncheck.support.failures import NotReady, Refused

READINESS_QUESTIONS = 8  # each on a new connection, which a load balancer may give to another replica


class RunningStatus(ModelStatus):
    def index(self) -> dict[str, list[Entry]] | None:
        with suppress(NoAccess, Refused):
            return self._index()
        return None

    def state(self, model: str, version: int | None = None) -> str:
        if self.index() is None:
            return "READY" if self.is_ready(model, str(version or "")) else "not ready"
        state = super().state(model, version)
        return state if state == "READY" else redaction.clear_reply(state)

    def is_ready(self, model: str | None = None, version: str = "") -> bool:
        is_ready, version = super().is_ready, self._endpoint.version_to_name(model or "", version)
        return all(is_ready(model, version) if model else self._is_not_unready() for _ in range(READINESS_QUESTIONS))

    def about(self, model: str, route: str = "", version: str = "") -> Any:
        """A config is Triton's own addition to the protocol. Without one, the model's metadata stands in."""
        version = self._endpoint.version_to_name(model, version)
        try:
            return super().about(model, route, version)
        except NotReady:
            if route != "/config" or not self._lacks(model_path(model, version) + route):
                raise
        return _config_in(super().about(model, "", version), model)

    def _lacks(self, path: str) -> bool:
        response = own_request(self._endpoint, "GET", path)
        return response.status in (404, 405, 501) and not SERVERS_OWN_ERROR.match(response.text)

    def _is_not_unready(self) -> bool:
        with suppress(NoAccess):
            if (status := own_request(self._endpoint, "GET", "/v2/health/ready").status) != 404:
                return status == 200
        self.hides_readiness = True
        return True


def _config_in(metadata: Any, model: str) -> dict[str, Any]:
    """An axis for the batch stays one of any size, since metadata does not tell the two apart."""
    try:
        inputs, outputs = (list(map(_declared, metadata.get(side) or [])) for side in ("inputs", "outputs"))
    except (AttributeError, KeyError, TypeError):
        raise NotReady(f"{model}: it has no config, and its metadata is not in the protocol's form.") from None
    return {"name": model, "input": inputs, "output": outputs}


def _declared(tensor: Mapping[str, Any]) -> dict[str, Any]:
    data_type = f"TYPE_{tensor['datatype'].replace('BYTES', 'STRING')}"
    return {"name": tensor["name"], "data_type": data_type, "dims": tensor.get("shape", [])}
