"""Sends one request to a model that the case did not write, to see whether it answers."""

from contextlib import closing

from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges import questions
from tritoncheck.judges.questions import Answer
from tritoncheck.own_models.probe import Probe
from tritoncheck.settings.file import Settings
from tritoncheck.text.llm_client import LlmClient
from tritoncheck.text.prompts import REPLY_TOKENS, own_questions

ANSWER_TOKENS = 24


def ask_for_text(llm: LlmClient, name: str, number: int, settings: Settings) -> Answer:
    """Asks one question. Each model of a server has its own `number`, and so its own count to continue.

    The frontend is asked over each of its APIs, and the worst answer is returned.
    """
    own = sorted(own_questions(llm.model, settings), key=lambda question: question.answer is None)
    question = own[0] if own else questions.counting(number, known=llm.model.counts, reply_tokens=ANSWER_TOKENS)
    return max(llm.answers(name, question, REPLY_TOKENS if own else ANSWER_TOKENS), key=_gravity)


def _gravity(answer: Answer) -> tuple[bool, bool]:
    findings = questions.judge_answers([answer])
    return bool(findings.problems), bool(findings.unasked)


def ask_for_tensors(deployment: Deployment, name: str, version: str, settings: Settings) -> Answer:
    with closing(Probe(deployment, name, version, settings)) as probe:
        [exchange] = probe.send([probe.caller.prepare(sample := probe.samples[0]())])
        blames_the_input = probe.may_be_the_inputs_fault(sample) if exchange.error else probe.is_made_up
    shapes = [{output.name: list(output.array.shape) for output in each} for each in exchange.responses()[:10]]
    may_be_silent = probe.config.model_transaction_policy.decoupled
    answer = Answer(name, None, str(shapes) if shapes or may_be_silent else "", exchange.error, blames_the_input)
    deployment.evidence.keep_reply(answer)
    return answer
