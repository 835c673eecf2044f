"""Finds a sample by the name that a comparison gives it, and sends it as that comparison did."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tritoncheck.client.tensors import Tensor, plain
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.text_requests import TextRequest
from tritoncheck.models.served import ServedModel
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.replay import Replay
from tritoncheck.own_models.replay_senders import OpenAiSender, Sender, TensorSender
from tritoncheck.samples.openai_bodies import openai_bodies
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import some_of
from tritoncheck.text import built_in_requests as built_in
from tritoncheck.text.prompt_files import are_openai_bodies, prompts_in
from tritoncheck.text.prompts import questions_for_answers, tokens_for
from tritoncheck.text.request_kinds import of_the_user
from tritoncheck.traffic.ways_in import CALLERS

Reply = dict[str, Any]  # for JSON; it has an "error" if the sample was not served

_TOLD_OF_A_TEXT = ("text", "tool_calls", "finish_reason", "prompt_tokens", "logprobs", "embeddings", "error")


def reply_to(
    deployment: Deployment, name: str, version: str, origin: str, way_in: str | None, settings: Settings
) -> Reply:
    served = deployment.models[name]
    if deployment.is_frontend:
        seconds = settings.timeouts.stall or (served.text.stall_seconds if served.text else settings.timeouts.request)
        sender = OpenAiSender(deployment, name, seconds)
        return _of_text(sender, deployment, served, origin, settings)
    with closing(Probe(deployment, name, version, settings)) as probe:
        if served.text:
            return _of_text(TensorSender(probe, served.text), deployment, served, origin, settings)
        return _of_tensors(probe, origin, way_in)


def _of_tensors(probe: Probe, origin: str, way_in: str | None) -> Reply:
    caller = probe.caller
    if way_in:
        caller = probe.keep(CALLERS[way_in](probe.deployment.endpoint, probe.config, probe.version))
    others = []
    for sample in (read() for read in probe.samples):
        if _is_called(origin, sample.origin):
            [exchange] = probe.send([caller.prepare(sample)], caller=caller)
            if exchange.error:
                return {"error": exchange.error}
            return {"responses": [{"outputs": list(map(_as_json, each))} for each in exchange.responses()]}
        others.append(sample.origin)
    raise _no_such(probe.name, origin, others)


def _as_json(tensor: Tensor) -> dict[str, Any]:
    data = [each.decode(errors="backslashreplace") if isinstance(each, bytes) else each for each in plain(tensor.array)]
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.array.shape), "data": data}


def _of_text(sender: Sender, deployment: Deployment, served: ServedModel, origin: str, settings: Settings) -> Reply:
    """A prompt goes to the frontend both as it is and as a chat, so the reply has an entry for each route."""
    requests = list(filter(sender.takes, _text_requests(deployment, served, settings)))
    if not (wanted := {each.route: each for each in requests if _is_called(origin, each.origin)}):
        raise _no_such(served.name, origin, (each.origin for each in requests))
    replay, reply = Replay(sender, served, settings, deployment.endpoint.permissions), Reply()
    for route, request in wanted.items():
        completion = replay.once(request)
        reply[route] = {
            field: value for field, value in asdict(completion).items() if field in _TOLD_OF_A_TEXT and value
        }
        reply |= {"error": completion.error} if completion.error else {}
    return reply


def _text_requests(deployment: Deployment, served: ServedModel, settings: Settings) -> Iterator[TextRequest]:
    given, permissions = settings.requests.get(served.name), deployment.endpoint.permissions
    if isinstance(given, Path) and are_openai_bodies(given):
        yield from (of_the_user(*each) for each in openai_bodies(given))
    if not served.text:
        yield from (of_the_user(text.origin, {"input": text.prompt}) for text in prompts_in(given))
    for question in questions_for_answers(served.name, served.text, settings, permissions) if served.text else ():
        for body in ({"prompt": question.prompt}, {"messages": [{"role": "user", "content": question.prompt}]}):
            yield TextRequest({**body, "max_tokens": tokens_for(question)}, question.origin)
    if permissions.made_up_inputs:
        yield from (*built_in.embedding_requests(), *built_in.short_requests())
        yield from (each for tokens in built_in.LONG_PROMPT_TOKENS for each in built_in.long_requests(tokens))


def _is_called(name: str, origin: str) -> bool:
    """The folders above a file may be left out."""
    return origin == name or origin.endswith(f"/{name}")


def _no_such(model: str, name: str, origins: Iterable[str]) -> BadInput:
    others = "; ".join(some_of(list(dict.fromkeys(origins)), 3)) or "none"
    return BadInput(f"{model} has no sample '{name}'. It has: {others}.")
