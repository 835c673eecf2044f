"""Attaches to an OpenAI frontend that someone else has started. It shows only the names of its models."""

from collections.abc import Sequence
from dataclasses import replace

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.client.openai_api import FrontendStatus
from tritoncheck.deployment.attaching import UNKNOWN, attach, endpoint_at, for_first_contact
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.running_status import READINESS_QUESTIONS
from tritoncheck.deployment.signs_of_life import SignsOfLife
from tritoncheck.models.config import vllm_config
from tritoncheck.models.running_models import RunningModels
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import Infrastructure
from tritoncheck.targets.inventory import FoundModel, Inventory
from tritoncheck.text.openai_route import OpenAiRoute
from tritoncheck.text.prompt_files import are_for_text


class _ReplicatedStatus(FrontendStatus):
    def is_ready(self, model: str | None = None, version: str = "") -> bool:
        is_ready = super().is_ready
        return all(is_ready(model) for _ in range(READINESS_QUESTIONS))


class FrontendSignsOfLife(SignsOfLife):
    """It shows no count of requests, so a restart between two looks goes unseen."""

    def __init__(self, name: str, endpoint: Endpoint, models: Sequence[str]) -> None:
        super().__init__(name, endpoint, models)
        self._path, self._has_one_count = "/v1/models", False


def discover_frontend(url: str, settings: Settings) -> Inventory:
    endpoint = for_first_contact(endpoint_at(url, settings))
    assert endpoint.gateway
    try:
        listed = list(FrontendStatus(endpoint).states())
    except AssertionError as failure:
        raise endpoint.gateway.unreachable(str(failure), is_frontend=True) from None
    # It lists the steps of an ensemble too, and a prompt would be a malformed request to those.
    if len(listed) != 1 and not settings.server.models:
        raise Infrastructure(
            f"{url} lists these models: {', '.join(listed) or 'none'}. Name those that take a prompt in server.models."
        )
    served = {name: FoundModel(["latest"], vllm_config(), name in listed) for name in settings.server.models or listed}
    prompted = {name for name, given in settings.requests.items() if are_for_text(given)}
    # On one side of a comparison, samples may be for a model that only the other side has.
    if not settings.side and (unknown := prompted - {*listed, *served}):
        raise Infrastructure(f"tritoncheck.toml names the model {min(unknown)}, which {url} does not have.")
    return Inventory(UNKNOWN, {}, {}, frozenset(), served=served, listed=frozenset(listed))


def attach_to_frontend(endpoint: Endpoint, models: RunningModels, evidence: ServerEvidence) -> Deployment:
    deployment = attach(endpoint, models, evidence)
    deployment.status = _ReplicatedStatus(deployment.endpoint)
    for name, model in deployment.models.items():
        assert model.text
        route = OpenAiRoute.in_front_of(model.text, is_vllm=False)
        deployment.models[name] = replace(model, text=replace(route, chat_keeps_the_prompt=False))
    return deployment
