"""Tells vLLM's models that embed from those that generate. They have the same tensors, and often the same settings."""

from dataclasses import replace
from pathlib import Path

from tritoncheck.deployment.deployment import Deployment
from tritoncheck.models.served import ServedModel
from tritoncheck.samples.openai_bodies import openai_bodies
from tritoncheck.settings.file import Settings
from tritoncheck.text.direct_requests import EMBEDDING_INPUT
from tritoncheck.text.openai_route import OpenAiRoute
from tritoncheck.text.prompt_files import are_openai_bodies
from tritoncheck.traffic.text_load import generate

_REFUSAL = "does not support 'generate' request"


def recognise_by_samples(deployment: Deployment, settings: Settings) -> None:
    """Takes the text route from each, so that no check sends it a prompt. It sends nothing itself."""
    for name, model in deployment.models.items():
        if model.text and _has_only_texts_to_embed(name, settings):
            deployment.models[name] = replace(model, text=None)


def recognise_by_asking(deployment: Deployment, settings: Settings) -> None:
    """Sends a prompt that the model may have to refuse, so it is only for a server that the run has started."""
    recognise_by_samples(deployment, settings)
    for name, model in deployment.models.items():
        if model.text and _refuses_a_prompt(deployment, model, settings):
            deployment.models[name] = replace(model, text=None)


def _has_only_texts_to_embed(name: str, settings: Settings) -> bool:
    given = settings.requests.get(name)
    if not (isinstance(given, Path) and are_openai_bodies(given)):
        return False
    return not any({"messages", "prompt"} & each.body.keys() for each in openai_bodies(given))


def _refuses_a_prompt(deployment: Deployment, model: ServedModel, settings: Settings) -> bool:
    assert model.text
    if isinstance(model.text, OpenAiRoute):
        may_embed = model.backend == "vllm"
    else:
        may_embed = any(tensor.name == EMBEDDING_INPUT for tensor in deployment.config(model.name).input)
    if not may_embed:
        return False
    route, seconds = replace(model.text, streams=False), settings.timeouts.stall or model.text.stall_seconds
    [reply] = generate(
        deployment.endpoint, route, ["Hello"], concurrency=1, max_tokens=1, stall_seconds=seconds
    ).replies
    if embeds := _REFUSAL in (reply.error or ""):
        deployment.evidence.log.diagnose_only_what_follows()
    return embeds
