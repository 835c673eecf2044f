"""A gateway that says a header's value back gets it into nothing that a run writes."""

import json
import re
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

# By the address's prefix: the end of the routes that it answers itself, and its status and body.
ECHOES = {
    "first": ("/v2", 500, "<p>no tenant {}</p>"),
    "config": ("/config", 400, '{{"error": "no tenant {}"}}'),
    "error": (("/infer", "_stream"), 500, '{{"error": "no tenant {}"}}'),
    "page": (("/infer", "_stream"), 200, "<p>no tenant {}</p>"),
    "event": ("_stream", 200, 'data: {{"error": "no tenant {}"}}\n\n'),
    "text": ("_stream", 200, 'data: {{"text_output": "no tenant {}"}}\n\n'),
    "moved": ("/infer", 307, ""),
}


@pytest.fixture
def gateway(site):
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            _, prefix, path = self.path.split("/", 2)
            sent, value = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.headers["X-Tenant"]
            routes, status, body = ECHOES[prefix]
            body, headers = body.format(value).encode(), [("Location", f"/no tenant {value}")]
            if not self.path.endswith(routes):
                triton = HTTPConnection(site.elsewhere.removeprefix("http://"))
                triton.request(self.command, f"/{path}", sent, dict(self.headers))
                reply = triton.getresponse()
                status, body = reply.status, reply.read()
                headers = [header for header in reply.getheaders() if header[0].startswith("Inference")]
                triton.close()
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("value", ["zqxjk", "1"])
def test_no_value_is_written_and_the_record_stays_whole(project, gateway, value):
    settings = f"""
        [server]
        models = ["double", "llm"]
        max_concurrency = 8
        [server.headers.{json.dumps(gateway)}]
        X-Tenant = "$TENANT"
        [requests.double]
        x = [1, 2, 3, 4]
        [[prompts]]
        prompt = "400, 401, 402,"
        answer = "403, 404"
    """
    project.write("tritoncheck.toml", settings)
    ran = project.run(*(f"--triton={gateway}/{prefix}" for prefix in ECHOES), env={"TENANT": value})
    assert f"no tenant {value}" not in ran.everything_written and "Traceback" not in ran.output
    told = [ran.output, *(file.read_text() for file in ran.folder.glob("private/*.txt"))]
    echoed = re.findall(r"no tenant \$TENANT.*?\nTarget: +\S+/(\w+)", "".join(told), re.DOTALL)
    assert {*echoed, "first"} == ECHOES.keys() and "double (version 1)" in ran.output
    assert all(json.loads(line) for file in ran.folder.rglob("replies.jsonl") for line in file.read_text().splitlines())
