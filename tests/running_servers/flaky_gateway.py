"""A gateway in front of a real server, which fails the requests that a test tells it to."""

import re
import time
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread

# What Envoy answers, as status and body.
TIMED_OUT = 504, "upstream request timeout"
RESET = 503, "upstream connect error or disconnect/reset before headers. reset reason: connection termination"
NOBODY = 503, "no healthy upstream"
LIMITED = 429, "local_rate_limited"
TOO_QUICK = 503, "<h1>503 Service Temporarily Unavailable</h1>"  # from nginx's limit_req


@dataclass
class Failure:
    path: str  # a pattern
    numbers: object  # of the requests that match it, from 1
    reply: tuple
    headers: dict = field(default_factory=dict)
    counter: count = field(default_factory=lambda: count(1))


@dataclass
class Seen:
    path: str
    body: bytes
    when: float
    failed: bool


class _Handler(BaseHTTPRequestHandler):
    """It closes its connection after each reply, as a gateway may."""

    def do_GET(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        due = [each for each in gateway.failures if re.search(each.path, self.path)]
        due = [each for each in due if next(each.counter) in each.numbers]
        if (now := time.monotonic()) - gateway.last_let_through < gateway.least_gap:
            due = [Failure("", (), TOO_QUICK)]
        else:
            gateway.last_let_through = now
        gateway.seen.append(Seen(self.path, body, time.monotonic(), bool(due)))
        if gateway.host and self.headers.get_all("Host") != [gateway.host]:
            self._reply(404, b"", {})
        elif due:
            self._reply(due[0].reply[0], due[0].reply[1].encode(), due[0].headers)
        else:
            self._pass_on(body)

    def do_POST(self):
        self.do_GET()

    def _pass_on(self, body):
        self.server.before(self.path)
        server = HTTPConnection(self.server.behind.removeprefix("http://"))
        try:
            server.request(self.command, self.path, body, dict(self.headers))
            reply = server.getresponse()
            headers = {name: value for name, value in reply.getheaders() if name.startswith("Inference")}
            self._reply(reply.status, self.server.rewrite(reply.read()), headers)
        except ConnectionError:
            self._reply(RESET[0], RESET[1].encode(), {})
        finally:
            server.close()

    def _reply(self, status, body, headers):
        self.send_response(status)
        for header in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class FlakyGateway(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self.address = behind, f"http://127.0.0.1:{self.server_port}"
        self.failures, self.seen, self.host = [], [], None
        self.least_gap, self.last_let_through = float("-inf"), 0
        self.before, self.rewrite = lambda path: None, lambda body: body
        Thread(target=self.serve_forever, args=[0.01]).start()

    def fail(self, path, numbers, reply, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.failures.append(Failure(path, numbers, reply, named))

    def asked(self, path):
        return [each for each in self.seen if re.search(path, each.path)]

    def close(self):
        self.shutdown()
        self.server_close()
