"""One request to a model that the case did not write, to see whether it answers."""

from typing import Any

from tritoncheck import observations
from tritoncheck.checks import questions
from tritoncheck.checks.questions import Answer
from tritoncheck.model_config import steps_of
from tritoncheck.serving import ramp
from tritoncheck.serving.grpc import Grpc
from tritoncheck.serving.server import Server
from tritoncheck.serving.tensors import made_up
from tritoncheck.settings import Settings
from tritoncheck.verdicts import CouldNotAsk

ANSWER_TOKENS = 24
_ONE_SEQUENCE = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}


def ask_for_text(server: Server, name: str, settings: Settings) -> Answer:
    llm = server.llm(name)
    own = sorted(ramp.own_questions(llm.model, settings), key=lambda question: question.answer is None)
    count = questions.counting(list(server.models).index(name), known=llm.model.counts, reply_tokens=ANSWER_TOKENS)
    question = own[0] if own else count
    completion = llm.complete(question.prompt, ramp.REPLY_TOKENS if own else ANSWER_TOKENS)
    return Answer(name, question, completion.text, completion.error)


def ask_all(server: Server, grpc: Grpc, settings: Settings) -> list[Answer]:
    configs = {name: server.config(name) for name in server.models}
    for model in server.models.values():
        if model.cannot_be_prompted:
            observations.current().record(CouldNotAsk(model.cannot_be_prompted))
    steps = {step for config in configs.values() for step in steps_of(config)}
    return [
        ask_for_text(server, name, settings) if model.text else _try(server, grpc, name, configs[name], settings)
        for name, model in server.models.items()
        if (name not in steps or name in settings.requests) and not model.cannot_be_prompted
    ]


def _try(server: Server, grpc: Grpc, name: str, config: Any, settings: Settings) -> Answer:
    given = settings.requests.get(name, {})
    options: dict[str, Any] = _ONE_SEQUENCE if config.HasField("sequence_batching") else {}
    replies = grpc.replies(name, given or made_up(server.about(name), config), **options)
    error = next((reply.error for reply in replies if not reply.ok), None)
    text = str([reply.shapes for reply in replies[:10]]) if replies and not error else ""
    answer = Answer(name, None, text, error, made_up=not given)
    server.instance.evidence.keep_json("replies.jsonl", answer)
    return answer
