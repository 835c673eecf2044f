"""The load generator, against a server that streams as slowly or as badly as a test wants."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from tritoncheck.client.endpoint import Endpoint, Ports
from tritoncheck.text.dialects import VllmDialect
from tritoncheck.text.route import TextRoute
from tritoncheck.traffic import text_load


@pytest.fixture
def generate(slow):
    done = Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text_input"]
            self.send_response(200)
            self.end_headers()
            for word in prompt.split():
                event = {"error": "it broke"} if word == "error" else {"text_output": f"<{word}>"}
                done.wait({"slow": 0.25, "stall": None}.get(word, 0))
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        endpoint = Endpoint("127.0.0.1", Ports(server.server_port, 0, 0), seconds=30, most_reply_bytes=1 << 20)
        model = TextRoute("m", VllmDialect())
        yield lambda *prompts: text_load.generate(
            endpoint, model, prompts, concurrency=2, max_tokens=48, stall_seconds=2
        )
        done.set()
        server.shutdown()


def test_a_slow_stream_that_keeps_moving_is_no_stall(generate):
    step = generate("slow " * 12)
    assert step.stalled_for is None and step.replies[0].text == "<slow>" * 12


def test_a_stall_keeps_what_had_arrived(generate):
    step = generate("a slow b stall c", "d")
    assert step.stalled_for == 2
    assert [(reply.text, reply.ended is None) for reply in step.replies] == [("<a><slow><b>", True), ("<d>", False)]


def test_an_error_inside_a_stream_is_an_error(generate):
    assert generate("a error").replies[0].error == "it broke"
