"""Nothing that ends a wait, a check or a run cancels a request to a running server."""

import json
import os
import signal
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest
from running_servers.holding import Holding, Watched, connections_to

from tritoncheck.support.waiting import poll

WAITS = "(timeouts.drain) for"
ANSWERS = ("-k", "model_answers")
SAMPLES = """
[requests]
unary = { x = [1] }
other = { x = [1] }
decoupled = { x = [1] }
sequence = "steps.json"
[[prompts]]
prompt = "1, 2,"
"""
OWN_CHECK = '@needs(repository="only", running_server=True)\ndef test_it(triton):\n llm = triton.serve().llm()\n {}'


@pytest.fixture(scope="module")
def holding(tmp_path_factory, slow):
    holding = Holding(tmp_path_factory.mktemp("holding"))
    yield holding
    holding.stop()


@pytest.fixture
def triton(holding):
    if not holding.lives:
        holding.start()
    holding.hold()
    yield holding
    holding.let_go()
    assert poll(lambda: len(holding.events) % 2 == 0 or not holding.lives, 60)  # each that began has ended


@pytest.fixture
def begin(project):
    runs = []

    def begin(address, models, *arguments, timeouts="", server="", samples=SAMPLES):
        project.write("steps.json", json.dumps({"data": [{"x": [1]}] * 5}))
        settings = f"[server]\nmodels = {json.dumps(models.split())}\n{server}\n[timeouts]\n{timeouts}\n"
        project.write("tritoncheck.toml", f"{settings}[bounds]\nreply_mib = 1\n{samples}")
        runs.append(Watched(project, "--triton", address, *arguments))
        return runs[-1]

    yield begin
    for run in runs:
        with suppress(ProcessLookupError):
            os.killpg(run.process.pid, signal.SIGKILL)


def left_to_end(run, triton, address, connections=1):
    """Sees that the run waits with its connections open, lets the model go on, and returns how the run ended."""
    assert run.says(WAITS) and connections_to(address) == connections
    triton.let_go()
    ran = run.finish()
    assert "cancelled" not in triton.events and triton.lives and "Traceback" not in ran.output
    assert ran.code != 0 and ran.junit_is_red and "The run cancelled" not in ran.output
    return ran


@pytest.mark.parametrize(
    ("scheme", "model"), [("grpc", "unary"), ("http", "unary"), ("grpc", "decoupled"), ("http", "llm")]
)
def test_a_timeout_is_reported_and_the_request_ends(triton, begin, scheme, model):
    run = begin(triton.address(scheme), model, *ANSWERS, timeouts="request = 1\nstall = 1")
    ran = left_to_end(run, triton, triton.address(scheme))
    assert ran.only["verdict"] == "failed" and "no answer in 1 s" in ran.only["message"]
    assert "cancel_before_final_flag" in ran.record["notes"][0]
    assert ran.output.index("known crash") < ran.output.index(WAITS)


@pytest.mark.parametrize("scheme", ["grpc", "http"])
def test_a_sequence_gets_its_last_step_after_the_one_that_was_held(triton, begin, scheme):
    triton.hold(after=1)
    run = begin(triton.address(scheme), "sequence", *ANSWERS, timeouts="check = 3")
    assert "timeouts.check" in left_to_end(run, triton, triton.address(scheme)).only["message"]
    assert triton.events == ["began sequence 1", "ended", "began sequence 0", "ended", "began sequence 2", "ended"]


@pytest.mark.parametrize(
    ("scheme", "code", "first", "said"),
    [
        ("grpc", 'llm.complete("1", 4)', "nothing", "no answer in 1 s"),
        ("http", 'llm.complete("1", 4)', "nothing", "no answer in 1 s"),
        ("grpc", 'llm.complete("1", 4)', "huge", "bounds.reply_mib"),
        ("http", 'llm.complete("1", 4)', "huge", "bounds.reply_mib"),
        ("grpc", 'assert not llm.complete("1", 4).error', "error", "not yet"),
        ("grpc", "llm.start(4)\n raise ValueError", "nothing", "harness, ValueError"),
    ],
)
def test_a_request_for_text_outlasts_its_check(project, triton, begin, scheme, code, first, said):
    triton.hold(first=first)
    project.case("mine", OWN_CHECK.format(code))
    run = begin(triton.address(scheme), "llm", "-k", "test_mine", timeouts="stall = 1")
    assert run.says(WAITS) and connections_to(triton.address(scheme)) == 1
    triton.let_go()
    assert said in run.finish().everything_written and triton.events == ["began llm 0", "ended"]


def test_a_stream_past_its_bound_is_read_to_its_end(triton, begin):
    triton.hold(first="huge")
    run = begin(triton.address("grpc"), "decoupled", *ANSWERS)
    assert "bounds.reply_mib" in left_to_end(run, triton, triton.address("grpc")).only["message"]


@pytest.mark.parametrize(
    ("scheme", "model", "check", "after"),
    [("grpc", "unary", "model_under_load", 18), ("http", "llm", "repeated_tokens", 1)],
)
def test_a_load_that_is_held_gets_no_further_request(triton, begin, scheme, model, check, after):
    triton.hold(after)
    limits = {"timeouts": "request = 1\nstall = 1", "server": "max_concurrency = 8"}
    run = begin(triton.address(scheme), model, "-k", check, **limits)
    assert run.says(WAITS) and (held := connections_to(triton.address(scheme))) > 1
    assert left_to_end(run, triton, triton.address(scheme), held).only["verdict"] == "failed"
    assert triton.events.count("ended") == after + held


@pytest.mark.parametrize(
    ("send", "number", "workers"),
    [(os.kill, signal.SIGTERM, "0"), (os.kill, signal.SIGHUP, "2"), (os.killpg, signal.SIGINT, "2")],
)
def test_after_a_signal_the_reports_come_first_and_the_request_ends(triton, begin, send, number, workers):
    run = begin(triton.address("grpc"), "unary other", *ANSWERS, "-n", workers)
    assert triton.has_begun(1)
    send(run.process.pid, number)
    assert poll((run.folder / "junit.xml").exists, 60)
    left_to_end(run, triton, triton.address("grpc"))
    assert len(triton.events) == 2 and not list(run.folder.glob(".leaving*"))


def test_ctrl_c_to_compare_is_one_signal_for_its_run(project, triton):
    project.write("tritoncheck.toml", '[server]\nmodels = ["unary"]\n[requests.unary]\nx = [1]')
    addresses = triton.address("grpc"), triton.address("http")
    process = project.start(*addresses, program=(*project.PROGRAM[:-1], "compare"))
    assert triton.has_begun(1)
    os.killpg(process.pid, signal.SIGINT)
    assert any(WAITS in line for line in process.stdout)
    triton.let_go()
    assert project.finish(process).code == 128 + signal.SIGINT and triton.events == ["began unary 0", "ended"]


def test_a_check_that_cannot_be_stopped_is_abandoned_only_after_its_request(project, triton, begin):
    project.case("mine", OWN_CHECK.format('while True:\n  try: llm.complete("1", 4)\n  except: time.sleep(0.1)'))
    run = begin(triton.address("grpc"), "llm", "-k", "test_mine")
    assert triton.has_begun(1)
    run.process.terminate()
    assert "could not be stopped" in left_to_end(run, triton, triton.address("grpc")).output
    assert len(triton.events) == 2


def test_nothing_is_piled_on_a_request_that_never_ends_and_the_run_leaves_at_its_bound(triton, begin):
    ran = begin(triton.address("http"), "unary other", *ANSWERS, timeouts="request = 1\ndrain = 1").finish()
    assert [result["verdict"] for result in ran.results] == ["failed", "error"] and len(triton.events) == 1
    assert "was not asked, since" in ran.results[1]["message"]
    assert "after timeouts.drain. That may yet crash" in ran.record["problems"][0]


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_second_signal_ends_the_wait(triton, begin, workers):
    run = begin(triton.address("http"), "unary", *ANSWERS, "-n", workers, timeouts="drain = 1000")
    assert triton.has_begun(1)
    run.process.terminate()
    assert run.says(WAITS)
    run.process.terminate()
    assert "The run cancelled 1 request to unary on a second signal" in "".join(run.finish().record["problems"])


def test_a_server_that_dies_makes_a_run_of_passed_checks_red(project, triton, begin):
    project.case("mine", OWN_CHECK.format('llm.start(4)\n assert triton.serve().is_ready("llm")'))
    run = begin(triton.address("grpc"), "llm", "-k", "test_mine", "-n", "2")
    assert run.says(WAITS)
    triton.stop()
    ran = run.finish()
    assert ran.only["verdict"] == "passed" and "has died" in ran.record["problems"][0]
    assert ran.code != 0 and ran.junit_is_red


class Stand(BaseHTTPRequestHandler):
    """Stands in for an OpenAI frontend that holds its replies, and for a Triton that restarts between requests."""

    def do_GET(self):
        self.server.looks += self.path.endswith("/stats")
        count = {"model_stats": [{"inference_count": self.server.count(self.server.looks)}]}
        self.reply({"data": [{"id": "llm"}], "version": "2.70.0", "name": "m", "versions": ["1"], **count})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/index"):
            return self.reply([{"name": "m", "version": "1", "state": "READY"}])
        self.server.go.wait()
        return self.reply({"choices": [{"text": "3", "finish_reason": "stop"}]})

    def reply(self, document):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@pytest.fixture
def stand_in(slow):
    with ThreadingHTTPServer(("127.0.0.1", 0), Stand) as server:
        server.go, server.looks, server.address = Event(), 0, f"http://127.0.0.1:{server.server_port}"
        server.count = lambda looks: 0
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.go.set()
        server.shutdown()


def test_a_request_to_a_frontend_ends_too(stand_in, begin):
    run = begin(stand_in.address, "llm", *ANSWERS, "--frontend=openai", timeouts="stall = 1")
    assert run.says(WAITS) and connections_to(stand_in.address) == 1
    stand_in.go.set()
    ran = run.finish()
    assert "no answer in 1 s" in ran.only["message"] and not ran.record["problems"]


@pytest.mark.parametrize(
    ("count", "is_red"),
    [(lambda looks: 500 if looks <= 8 else 3, True), (lambda looks: [500, 3, 70][looks % 3], False)],
    ids=["restart", "replicas"],
)
def test_a_restart_that_no_request_has_met_is_told_from_replicas(stand_in, begin, count, is_red):
    stand_in.count = count
    ran = begin(stand_in.address, "m", "-k", "model_ready", samples="").finish()
    assert ran.only["verdict"] == "passed" and "known crash" not in ran.output
    assert (ran.code != 0, ran.junit_is_red, "restarted during the run" in ran.output) == (is_red,) * 3
