"""What a replay sends, and how it reads an OpenAI server's replies."""

import base64
import json
from array import array
from dataclasses import replace

import pytest
from judges.made_up_replies import reply

from tritoncheck.client.permissions import Permissions
from tritoncheck.client.server_sent_events import DONE
from tritoncheck.judges.completion import Completion, ToolCall
from tritoncheck.judges.text_requests import TextRequest, from_stored
from tritoncheck.models.served import ServedModel
from tritoncheck.own_models.replay import Replay
from tritoncheck.record.model_facts import Answers, ModelFacts
from tritoncheck.record.stored_replies import Index
from tritoncheck.settings.file import Settings
from tritoncheck.text.dialects import TensorDialect, VllmDialect
from tritoncheck.text.direct_requests import completion_inputs
from tritoncheck.text.openai_replies import completion_of
from tritoncheck.text.route import TextRoute

RUNNING = Permissions.for_a_running_server(made_up_inputs=False, most_at_once=1)


def chat(text, **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}], **fields}


class Server:
    may_give_logprobs = True

    def __init__(self, refuses=lambda body, with_logprobs: False):
        self.refuses, self.sent = refuses, []

    def set_refusals_aside(self):
        self.set_aside = len(self.sent)

    def takes(self, request):
        return True

    def send(self, requests, at_once, *, with_logprobs):
        self.sent += [(request.body, with_logprobs) for request in requests]
        refused = Completion("", error="400")
        return [refused if self.refuses(each.body, with_logprobs) else reply() for each in requests]


def replay(server, tmp_path, bodies, permissions=RUNNING, context=None):
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, bodies)))
    settings = Settings().model_copy(update={"requests": {"m": log} if bodies else {}})
    served = ServedModel("m", ["m"], TextRoute("m", VllmDialect(), context_tokens=context))
    index, facts = Index(), ModelFacts(answers=Answers())
    findings = Replay(server, served, settings, permissions).into(index, facts)
    return from_stored(index.replay), facts, findings


def test_a_running_server_gets_only_the_users_bodies_as_they_are_but_greedy(tmp_path):
    replay(server := Server(), tmp_path, [chat("a", temperature=0.7, stop="x"), {"model": "m", "input": "b"}])
    assert server.sent == [(chat("a", temperature=0, stop="x"), True), ({"model": "m", "input": "b"}, False)]


def test_a_body_with_n_is_sent_without_it_and_then_as_it_is(tmp_path):
    [replayed], _, _ = replay(server := Server(), tmp_path, [body := chat("a", n=2)])
    assert server.sent == [(chat("a", temperature=0), True), (body, False)] and replayed.choices_given == 1


def test_a_server_without_log_probabilities_is_asked_for_them_once(tmp_path):
    server = Server(lambda _, with_logprobs: with_logprobs)
    replayed, _, _ = replay(
        server, tmp_path, [chat(text, stream=True) for text in "ab"] + [chat(text) for text in "cde"]
    )
    assert not any(each.reply.error for each in replayed) and sum(asked for _, asked in server.sent) == 1


def test_a_seeded_body_is_also_sent_with_its_seed_and_with_others(tmp_path):
    replay(server := Server(), tmp_path, [chat("a", seed=5, temperature=0.7)])
    assert [(body["seed"], body["temperature"]) for body, _ in server.sent] == [
        (5, 0),
        *((seed, 0.7) for seed in (5, 5, 5, 5, 6, 7, 8)),
    ]


def test_a_body_with_a_penalty_is_also_sent_without_it_and_with_it_at_its_strongest(tmp_path):
    bodies = [chat("a", frequency_penalty=0.1, presence_penalty=0), chat("b", repetition_penalty=1)]
    [tried, untried], _, _ = replay(server := Server(), tmp_path, bodies)
    plain = chat("a", temperature=0, max_tokens=64)
    assert [body for body, _ in server.sent[2:]] == [plain, plain, plain | {"frequency_penalty": 2}]
    assert list(tried.with_a_penalty) == ["frequency_penalty"] and not untried.without_penalties


def test_the_built_in_set_tries_each_penalty_that_is_served_on_both_routes(tmp_path):
    replayed, _, _ = replay(Server(lambda body, _: "presence_penalty" in body), tmp_path, [], Permissions(), 500)
    tried = [each for each in replayed if each.with_a_penalty.keys() == {"frequency_penalty"}]
    assert sorted("messages" in each.request.body for each in tried) == [False] * 8 + [True] * 8


@pytest.mark.parametrize(("refused", "fails"), [("a", False), ("ab", True)])
def test_the_check_fails_only_if_every_body_is_refused(tmp_path, refused, fails):
    server = Server(lambda body, _: body["messages"][0]["content"] in refused)
    _, facts, findings = replay(server, tmp_path, [chat("a"), chat("b")])
    assert bool(findings.problems) == fails and ("refuses 1 of 2" in str(facts.caveats)) != fails


@pytest.mark.parametrize(("context", "longest"), [(4096, 4000), (None, 8000)])
def test_long_prompts_double_up_to_the_context_or_the_first_refusal(tmp_path, context, longest):
    server = Server(lambda body, _: len(body.get("prompt", "").split()) > 5000)
    replayed, _, _ = replay(server, tmp_path, [], Permissions(), context)
    assert (
        0.8 * longest < max(len(body.get("prompt", "").replace(".", " .").split()) for body, _ in server.sent) < longest
    )
    refused = {each.request.kind.split()[-2] for each in replayed if each.reply.error}
    assert refused == {"8,000", "16,000", "32,000"} and server.set_aside == len(server.sent)


def test_a_large_log_is_sampled_by_kind_and_the_run_says_how(tmp_path):
    rare = [chat("a", tools=[{}]), chat("a", stop="x"), chat("a", logit_bias={"1": 1}), chat("long " * 999)]
    common = [chat(str(number)) for number in range(1000)]
    replayed, facts, _ = replay(Server(), tmp_path, [*common, *common[:9], *rare])
    assert len(replayed) == 200 and all(body in [each.request.body for each in replayed] for body in rare)
    assert "200 of 1,013 requests were taken" in facts.caveats[0] and "requests with tools 1" in facts.caveats[0]


def test_a_call_of_a_tool_is_the_same_streamed_and_whole():
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    whole = {"message": {"role": "assistant", "content": None, "tool_calls": [{"function": function}] * 2}}
    pieces = [{"name": "weather"}, {"arguments": '{"city": '}, {"arguments": '"Oslo"}'}]
    deltas = [{"role": "assistant"}, *({"tool_calls": [{"index": n, "function": f}]} for n in (0, 1) for f in pieces)]
    streamed = completion_of([*({"choices": [{"delta": each}]} for each in deltas), {DONE: True}], "", streamed=True)
    unstreamed = completion_of([{"choices": [whole]}], "", streamed=False)
    assert replace(streamed, promises={}) == replace(unstreamed, promises={})
    assert streamed.tool_calls == [ToolCall(**function)] * 2 and streamed.role == "assistant"


def test_both_forms_of_log_probabilities_and_of_embeddings_read_alike():
    top = [{"token": "b", "logprob": -2.0}, {"token": "a", "logprob": -1.0}]
    of_chat = {"content": [{**top[1], "top_logprobs": top}]}
    of_completions = {"tokens": ["x", "a"], "token_logprobs": [None, -1.0], "top_logprobs": [None, {"b": -2, "a": -1}]}
    for logprobs in (of_chat, of_completions):
        assert completion_of([{"choices": [{"logprobs": logprobs}]}], "", streamed=False).logprobs == [
            [("a", -1), ("b", -2)]
        ]
    data = [{"embedding": each} for each in ([0.5, 2], base64.b64encode(array("f", [0.5, 2])).decode())]
    assert completion_of([{"data": data}], "", streamed=False).embeddings == [[0.5, 2]] * 2


@pytest.mark.parametrize("event", [{"choices": [7]}, {"choices": [{"text": 7}]}, {"data": [{}]}, {"usage": "many"}])
def test_a_reply_in_another_form_is_an_error(event):
    assert "not in OpenAI's form" in completion_of([event], "", streamed=False).error


def test_tensorrt_llm_gets_each_option_as_a_tensor_of_its_own():
    names = {"max_tokens": "max_tokens", "stop": "stop_words", "seed": "random_seed", "top_k": "top_k"}
    request = TextRequest({"prompt": "a", "stop": "x", "seed": 3, "temperature": 1})
    inputs = completion_inputs(request, TextRoute("m", TensorDialect(tensors=names)), [], "", with_logprobs=True)
    assert inputs == {"text_input": "a", "max_tokens": 16, "top_k": 50, "random_seed": 3, "stop_words": ["x"]}
