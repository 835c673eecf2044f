"""Sends one request to a model that the case did not write, to see whether it answers."""

from typing import Any

from tritoncheck.client.grpc import Grpc
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges import questions
from tritoncheck.judges.questions import Answer
from tritoncheck.models.samples import made_up
from tritoncheck.settings.file import Settings
from tritoncheck.text.llm_client import LlmClient
from tritoncheck.text.prompts import REPLY_TOKENS, own_questions

ANSWER_TOKENS = 24
_ONE_SEQUENCE = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}


def ask_for_text(llm: LlmClient, name: str, number: int, settings: Settings) -> Answer:
    """Asks one question. Each model of a server has its own `number`, and so its own count to continue."""
    own = sorted(own_questions(llm.model, settings), key=lambda question: question.answer is None)
    question = own[0] if own else questions.counting(number, known=llm.model.counts, reply_tokens=ANSWER_TOKENS)
    completion = llm.complete(question.prompt, REPLY_TOKENS if own else ANSWER_TOKENS)
    return Answer(name, question, completion.text, completion.error)


def ask_for_tensors(deployment: Deployment, grpc: Grpc, name: str, settings: Settings) -> Answer:
    given, config = settings.requests.get(name, {}), deployment.config(name)
    options: dict[str, Any] = _ONE_SEQUENCE if config.HasField("sequence_batching") else {}
    replies = grpc.replies(name, given or made_up(deployment.status.about(name), config), **options)
    error = next((reply.error for reply in replies if not reply.ok), None)
    text = str([reply.shapes for reply in replies[:10]]) if replies and not error else ""
    answer = Answer(name, None, text, error, made_up=not given)
    deployment.evidence.keep_reply(answer)
    return answer
