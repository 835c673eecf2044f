"""A frontend that is already running: our client beside OpenAI's own, and a run that attaches to it."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tritoncheck.cases.openai_frontend.counting import PROMPT, text_model
from tritoncheck.client.openai_api import OpenAiCall, openai_request
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.frontend import FRONTEND
from tritoncheck.deployment.starting import ServerRequest, start_server
from tritoncheck.deployment.testbed import Testbed as Bed
from tritoncheck.judges.questions import Question
from tritoncheck.settings.file import Settings
from tritoncheck.targets.install import Install
from tritoncheck.text.dialects import VllmDialect
from tritoncheck.text.openai_client import FrontendClient
from tritoncheck.text.openai_route import OpenAiRoute
from tritoncheck.text.route import TextRoute


def say_it_back(request):
    """Made to go on past the end of its turn, it invents further turns, as a real chat model does."""
    goes_on = json.loads(request["sampling_parameters"][0])["ignore_eos"]
    yield {"text_output": request["text_input"][0].decode() + "\nuser" * 20 * goes_on}


@pytest.fixture(scope="module")
def endpoint(with_frontend, tmp_path_factory):
    home, env = with_frontend
    settings, other = Settings(server={"env": env | {"RELEASE": "26.08"}}), text_model(say_it_back)
    other.name = "parrot"
    with closing(Bed(settings)) as testbed:
        request = ServerRequest(
            testbed.prepare(Install(str(home), "process")), None, (), (text_model(), other), program=FRONTEND
        )
        server = start_server(
            request, settings, ServerEvidence(tmp_path_factory.mktemp("log") / "1", settings), None, None
        )
        yield server.endpoint.unwatched()
        server.destroy()


def url_of(endpoint, path=""):
    return f"http://{endpoint.host}:{endpoint.ports.http}{path}"


def as_openai_reads_it(endpoint, api, body):
    import openai  # which is slow, and `make quick` collects this file

    client = openai.OpenAI(base_url=url_of(endpoint, "/v1"), api_key="none", max_retries=0)
    try:
        reply = (client.chat.completions if api == "chat" else client.completions).create(**body)
    except openai.APIStatusError as error:
        return error.status_code, "", None, None
    events = list(reply) if body["stream"] else [reply]
    choices = [choice for event in events for choice in event.choices]
    part = "delta" if body["stream"] else "message"
    text = "".join(getattr(choice, part).content if api == "chat" else choice.text for choice in choices)
    return 200, text, choices[-1].finish_reason, events[-1].usage.total_tokens


@pytest.mark.parametrize("api", ["completions", "chat"])
@pytest.mark.parametrize(("prompt", "stream"), [(PROMPT, False), (PROMPT, True), ("no number", False)])
@pytest.mark.filterwarnings("ignore:deprecated")  # as it calls completions
def test_the_official_client_reads_the_same(endpoint, api, prompt, stream):
    fields = {"max_tokens": 5, "stream": stream, **({"stream_options": {"include_usage": True}} if stream else {})}
    path, body = openai_request(api, "counter", prompt, fields)
    ours = OpenAiCall(endpoint, path, body, 30, 30).finish()
    read = ours.status, ours.text, ours.finish_reason, ours.usage and ours.usage["total_tokens"]
    assert read == as_openai_reads_it(endpoint, api, body)
    assert ours.text == (" 4 5 6 7 8" if prompt == PROMPT else "")


def test_it_attaches_and_asks_only_the_named_models(endpoint, project):
    address = ("--triton", url_of(endpoint), "--frontend=openai")
    unnamed = project.run(*address)
    assert {result["verdict"] for result in unnamed.results} == {"error"} and "server.models" in unnamed.output

    prompts = f'[[prompts]]\nprompt = {json.dumps(PROMPT)}\nanswer = "4 5"\n'
    project.write("tritoncheck.toml", f'{prompts}[server]\nmodels = ["counter", "absent"]\n')
    assert {(result["case"], result["model"]): result["verdict"] for result in project.run(*address).results} == {
        ("model_ready", "counter"): "passed",
        ("model_answers", "counter"): "passed",
        ("model_ready", "absent"): "failed",
        ("model_answers", "absent"): "not_run",
    }


@pytest.mark.parametrize("path", ["/v1/", "/v1/chat/completions"])
def test_an_address_may_end_as_a_clients_does(endpoint, project, path):
    project.write("tritoncheck.toml", '[server]\nmodels = ["counter", "absent"]\n')
    ran = project.command("doctor", "--triton", url_of(endpoint, path), "--frontend=openai")
    assert ran.code == 1 and "does not serve: absent" in ran.output


def test_a_wrong_path_does_not_advise_the_flag_that_was_given(endpoint, project):
    ran = project.command("doctor", "--triton", url_of(endpoint, "/other"), "--frontend=openai")
    assert "Check the path" in ran.output and "needs --frontend" not in ran.output


def test_samples_may_be_for_a_model_that_is_left_out_but_not_for_one_that_is_absent(endpoint, project):
    project.write("chat.jsonl", '{"prompt": "1 2"}\n')
    requests = '[requests]\nparrot = "chat.jsonl"\nparot = "chat.jsonl"\n'
    project.write("tritoncheck.toml", f'{requests}[server]\nmodels = ["counter"]\n')
    address = ("--triton", url_of(endpoint), "--frontend=openai", "-k", "model_ready")
    assert "names the model parot" in project.run(*address).output
    assert project.run(*address, "--side=production").record["absent_models"] == ["parot"]


def test_each_known_answer_counts(endpoint, project):
    prompts = '[[prompts]]\nprompt = "1 2"\nanswer = "3"\n[[prompts]]\nprompt = "5 6"\nanswer = "9"\n'
    project.write("tritoncheck.toml", f'{prompts}[server]\nmodels = ["counter"]\n')
    ran = project.run("--triton", url_of(endpoint), "--frontend=openai", "-k", "model_answers")
    assert ran.only["verdict"] == "failed" and "for prompt 2: wanted" in ran.only["message"]


def test_chat_through_the_servers_own_template_is_judged_on_the_models_turn_alone(endpoint):
    route = OpenAiRoute.in_front_of(TextRoute("parrot", VllmDialect()), is_vllm=False)
    client = FrontendClient(replace(route, chat_keeps_the_prompt=False), 30, endpoint, None, lambda _: None, set())
    _, chat = client.answers("parrot", Question("Hello!"), 48)
    assert (chat.text, chat.error) == ("Hello!", None)


def test_send_gives_a_logged_request_to_it_again(endpoint, project):
    project.write(
        "chat.jsonl",
        "".join(json.dumps({"model": "parrot", "prompt": text, "max_tokens": 9}) + "\n" for text in ("one", "two")),
    )
    project.write("tritoncheck.toml", '[server]\nmodels = ["parrot"]\n[requests]\nparrot = "chat.jsonl"\n')
    sent = project.command("send", "parrot", "chat.jsonl, line 2", "--triton", url_of(endpoint), "--frontend=openai")
    reply = Path(sent.output.partition("The reply is in ")[2].splitlines()[0]).read_text()
    assert sent.code == 0 and '"text": "two' in reply and '"text"' not in sent.output
