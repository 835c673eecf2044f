"""What a gateway answers in the server's place is never the model's failure, and never a pass."""

import json
import re
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from running_servers.flaky_gateway import LIMITED, NOBODY, RESET, TIMED_OUT, FlakyGateway
from running_servers.holding import Holding
from running_servers.test_attaching import configure
from tensor_models import verdicts_by_model

ALWAYS = range(1 << 30)
IMPATIENT = "\n[timeouts]\nrequest = 3\n"


@pytest.fixture
def gateway(site):
    with closing(FlakyGateway(site.elsewhere)) as gateway:
        yield gateway


def steps_that_arrived(gateway):
    passed_on = [each.body for each in gateway.asked("total.*infer") if not each.failed]
    return [(b'"sequence_start": true' in body, b'"sequence_end": true' in body) for body in passed_on]


def with_noise(body):
    """Rewrites events in forms that are valid, and that Triton itself does not use."""
    if not body.startswith(b"data: "):
        return body
    return b": keep-alive\n\n" + body.replace(b"data: ", b"id: 7\n: more\ndata:").replace(b"\n", b"\r\n")


def test_passing_failures_on_every_path_are_retried_named_and_not_timed(project, site, gateway):
    gateway.host, gateway.rewrite = "a.example.com", with_noise
    gateway.before = lambda path: time.sleep(5.5 if path == "/v2" else 0)  # while a pod starts
    for path in ("/index", "/config", "health/ready", "models/double/versions/1/ready"):
        gateway.fail(path, [2], NOBODY)
    gateway.fail("double.*infer", [2], TIMED_OUT)
    gateway.fail("double.*infer", [4], (429, '{"error":{"code":429,"message":"Quota exceeded"}}'), Retry_After="1")
    gateway.fail("double.*infer", [80], RESET)  # under load
    gateway.fail("total.*infer", [2], LIMITED)
    gateway.fail("llm/versions/1/generate", [1], RESET)
    gateway.fail("llm/generate", [2, 25], NOBODY)
    gateway.fail("llm/generate", [35], (502, "<h1>Bad Gateway</h1>"))  # under load
    configure(project, site, 'models = ["double", "total", "llm"]\nmax_concurrency = 32\nhost = "a.example.com"')
    ran = project.run("--triton", gateway.address)
    assert ran.code == 0 and {result["verdict"] for result in ran.results} <= {"passed", "not_applicable"}
    assert any(re.search("504 on a request to double.*sent again", json.dumps(each)) for each in ran.results)
    assert sum(each.failed for each in gateway.asked("llm/generate")) == 3
    assert re.search("double, model_answers: the gateway at .* failed 1 time in", ran.output)

    limited, again = gateway.asked("double.*infer")[3:5]
    assert again.when - limited.when >= 1 and again.body == limited.body
    assert steps_that_arrived(gateway)[:3] == [(True, False), (False, False), (False, True)]


def test_a_gateway_that_keeps_failing_is_an_error_and_tritons_own_503_is_not(project, site, gateway):
    gateway.fail("double.*infer", ALWAYS, TIMED_OUT)
    gateway.fail("llm.*generate", ALWAYS, LIMITED, Retry_After="3600")
    gateway.fail("total.*infer", [2], RESET)
    gateway.fail("differs.*infer", ALWAYS, (503, '{"error":"Exceeds maximum queue size"}'))
    gateway.fail("differs/versions/1/ready", ALWAYS, NOBODY)
    models = 'models = ["double", "total", "llm", "differs"]'
    configure(project, site, models)
    with (project.folder / "tritoncheck.toml").open("a") as file:
        file.write(f"[requests.differs]\nx = [1, 2, 3, 4]{IMPATIENT}")
    ran = project.run("--triton", gateway.address)
    errors = dict.fromkeys(["double", "total", "llm"], "error")
    assert verdicts_by_model(ran, "model_answers") == {**errors, "differs": "failed"}
    assert verdicts_by_model(ran, "model_ready")["differs"] == "error" and not ran.record["problems"]
    assert [len(gateway.asked(path)) for path in ("double.*infer", "llm.*generate")] == [3, 1]
    assert len(gateway.asked("total.*infer")) == 3 and steps_that_arrived(gateway) == [(True, False), (False, True)]


def test_failures_that_retries_hide_are_an_error_and_a_model_that_errs_by_turns_has_failed(project, site, gateway):
    gateway.fail("double.*infer", [2, 5, 8], (503, "<h1>An error occurred.</h1>"))
    gateway.fail("differs.*infer", ALWAYS[1::2], (500, '{"error":"model broke"}'))
    configure(project, site, 'models = ["double", "differs"]\nmade_up_inputs = true')
    ran = project.run("--triton", gateway.address, "-k", "model_answers or model_ready")
    assert verdicts_by_model(ran, "model_answers") == {"double": "error", "differs": "failed"}
    assert set(verdicts_by_model(ran, "model_ready").values()) == {"passed"}
    assert "failed 3 times in" in ran.output and "did not take made-up input" not in ran.output


def test_a_rate_limit_that_answers_503_is_no_death_and_no_failure(project, site, gateway):
    gateway.least_gap = 0.1
    configure(project, site, 'models = ["double"]', "[requests.double]\nx = [1, 2, 3, 4]")
    ran = project.run("--triton", gateway.address, "-k", "model_answers")
    assert ran.code == 0 and any(each.failed for each in gateway.seen) and "the gateway at" not in ran.output


def test_a_last_step_that_may_have_arrived_is_not_sent_again(project, site, gateway):
    gateway.fail("total.*infer", [3], TIMED_OUT)
    configure(project, site, 'models = ["total"]')
    ran = project.run("--triton", gateway.address, "-k", "model_answers")
    assert ran.only["verdict"] == "error" and len(gateway.asked("infer")) == 3


def test_a_restart_behind_the_gateway_is_reported_and_an_outage_of_the_gateway_is_not(project, site, gateway, tmp_path):
    project.write("tritoncheck.toml", '[server]\nmodels = ["unary"]\n[requests.unary]\nx = [1]')
    restarted = Holding(tmp_path / "restarted")
    restarted.hold(after=1000)
    with ExitStack() as resources:
        resources.callback(restarted.stop)
        restarted.start()
        gateway.behind = restarted.address("http")

        def outage(path):
            if "infer" in path and len(gateway.asked("infer")) == 3:
                gateway.fail("", range(12), NOBODY)

        gateway.before = outage
        assert project.run("--triton", gateway.address, "-k", "model_answers").code == 0

        def start_again():
            restarted.start()
            gateway.behind = restarted.address("http")

        def crash(path):
            if "infer" in path:
                gateway.before = lambda path: None
                restarted.stop()
                starting.start()

        gateway.before, starting = crash, Thread(target=start_again)
        ran = project.run("--triton", gateway.address, "-k", "model_answers")
        starting.join()
    assert ran.code != 0 and ran.junit_is_red and re.search("died|restarted", ran.record["problems"][0])


def test_a_server_without_config_index_or_versions_is_tested_by_its_metadata(project, site, gateway):
    """KServe's own Python server, as a transformer, is such a one."""
    gateway.fail("/config$|/index$", ALWAYS, (404, '{"detail":"Not Found"}'))
    gateway.fail("/versions/", ALWAYS, (501, '{"error":"Model versioning not supported yet."}'))
    gateway.fail("^/v2$", ALWAYS, (200, '{"name": "kserve", "version": "0.17.0", "extensions": []}'))
    gateway.rewrite = lambda body: body.replace(b'"versions":["1"]', b'"versions":null')
    reply = {"outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 4], "parameters": None, "data": [2, 4, 6, 8]}]}
    gateway.fail("double/infer", ALWAYS, (200, json.dumps(reply)))
    configure(project, site, 'models = ["double", "absent"]', "[requests.double]\nx = [1, 2, 3, 4]")
    ran = project.run("--triton", gateway.address)
    for case in ("model_ready", "model_answers"):
        assert verdicts_by_model(ran, case) == {"double": "passed", "absent": "failed"}
    assert "0.17.0" not in ran.output


def test_nginx_routes_by_host_and_its_failures_over_grpc_are_retried(project, site):
    configure(project, site, 'models = ["double"]\nhost = "limited.example.com"')
    addresses = f"--triton={site.grpcs}", f"--triton={site.https}"
    ran = project.run(*addresses, "-k", "model_answers")
    assert [result["verdict"] for result in ran.results] == ["passed"] * 2
    limited = {each["path"].rpartition("/")[2] for each in site.requests() if each["status"] == 429}
    assert limited == {"ModelInfer", "infer"}

    configure(project, site, 'models = ["double"]\nhost = "other.example.com"')
    ran = project.run(*addresses, "-k", "model_ready")
    assert ["give that as server.host" in result["message"] for result in ran.results] == [True] * 2


class OpenAiServer(BaseHTTPRequestHandler):
    """Stands in for `vllm serve`. It tells its models apart, and the host `changed` has other words."""

    models = ("acme/chat-8b", "acme-chat-8b", "/weights/chat-8b")

    def do_GET(self):
        self.reply(json.dumps({"data": [{"id": name} for name in self.models]}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert body["model"] in self.models
        is_changed = self.headers["Host"] == "changed" and body["model"] == self.models[0]
        text = "Lyon, and no other town at all" if is_changed else "Paris is the capital of France"
        event = json.dumps({"choices": [{"text": text, "finish_reason": "stop"}]})
        self.reply(f": ping\n\ndata:{event}\n\ndata:[DONE]\n\n" if body.get("stream") else event)

    def reply(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def openai_gateway(slow):
    with ThreadingHTTPServer(("127.0.0.1", 0), OpenAiServer) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        with closing(FlakyGateway(f"http://127.0.0.1:{server.server_port}")) as gateway:
            yield gateway
        server.shutdown()


def test_a_name_with_a_slash_works_everywhere_through_the_openai_routes(project, openai_gateway):
    openai_gateway.fail("/v1/models", [1], NOBODY)
    openai_gateway.fail("completions", [2], TIMED_OUT)
    project.write("prompts.txt", "The capital of France is\n")
    settings = f"""
        prompts = [{{ prompt = "France's capital is", answer = "Paris" }}]
        server.models = {json.dumps(OpenAiServer.models)}
        requests = {{ "acme/chat-8b" = "prompts.txt" }}
        candidate.server.host = "changed"
    """
    project.write("tritoncheck.toml", settings)
    ran = project.run("--triton", openai_gateway.address, "--frontend=openai")
    assert verdicts_by_model(ran, "model_answers") == dict.fromkeys(OpenAiServer.models, "passed") and ran.code == 0
    only = project.run("--triton", openai_gateway.address, "--frontend=openai", "-k", "acme/chat-8b and model_ready")
    assert only.only["model"] == "acme/chat-8b"

    both = openai_gateway.address, openai_gateway.address, "--frontend=openai", "--report-dir", "out"
    ran = project.command("compare", *both)
    assert ran.code == 1 and "The sides differ in: server.host." in ran.output
    waivers = "".join(
        f'[[waivers]]\n{what}\nmodel = "acme/chat-8b"\nreason = "New weights"\nowner = "ML"\nexpires = 2999-01-01\n'
        for what in ('difference = "answers"', 'check = "model_answers"')
    )
    project.write("tritoncheck.toml", settings + waivers)
    assert project.command("signoff", "out").code == 0
