import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from tritoncheck.cli import main
from tritoncheck.runtimes import docker_daemon


@pytest.fixture
def cli(project, monkeypatch):
    """Runs a command in this process, which saves a second of imports, and gives its exit code and its words."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("TRITONCHECK_LOCKS", str(project.scratch / "locks"))
    monkeypatch.setenv("COLUMNS", "1000")
    monkeypatch.setattr("tempfile.tempdir", str(project.scratch))

    def invoke(*arguments):
        docker_daemon._connect.cache_clear()
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        docker_daemon._connect.cache_clear()
        return result.exit_code, " ".join(result.output.split())

    return invoke


@pytest.fixture
def no_docker(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")


@pytest.fixture
def serve(slow):
    """Starts an HTTP server that answers with `reply(method, path)`, and gives its address and its requests."""
    servers = []

    def start(reply):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                requests.append(f"{self.command} {self.path}")
                status, content = reply(self.command, self.path)
                body = json.dumps(content).encode()
                self.send_response(status)
                is_manifest = "mediaType" in content
                self.send_header("Content-Type", content["mediaType"] if is_manifest else "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body * (self.command != "HEAD"))

            do_GET = do_HEAD = do_DELETE = do_POST = answer

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"127.0.0.1:{servers[-1].server_port}", requests

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
