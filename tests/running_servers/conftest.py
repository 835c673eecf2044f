"""Two real Triton servers, which a real nginx offers with TLS, a prefix and a token, and in other ways."""

import json
import subprocess
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from projects import Project
from tensor_models import BATCHES, FLOATS, SEQUENCES, write_model

from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.ports import reserved_port
from tritoncheck.deployment.starting import ServerRequest, start_server
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.engines.reference import Reference
from tritoncheck.models.source import Llm, ServerSite
from tritoncheck.models.users_repository import UsersRepository
from tritoncheck.settings.file import Settings
from tritoncheck.support.waiting import poll
from tritoncheck.targets.choosing import named_in

TOKEN = "t0ken-of-the-gateway"
TOTAL = "state[key] = x + state.pop(key := request.correlation_id(), 0) * (~request.flags() & 1)\nreturn state[key]"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
http {{
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  log_format each escape=json '{{"port":$server_port,"method":"$request_method","path":"$uri","status":$status,'
    '"ended":$msec,"took":$request_time,"upstream":"$upstream_response_time","whole":"$request_completion",'
    '"token":"$http_authorization","body":"$request_body"}}';
  access_log requests.log each;
  ssl_certificate ca.pem; ssl_certificate_key key.pem;
  upstream replicas {{ server 127.0.0.1:{one.http}; server 127.0.0.1:{other.http}; }}
  server {{
    listen 127.0.0.1:{https} ssl;
    if ($http_authorization != "Bearer {token}") {{ return 401 "$http_authorization is wrong"; }}
    location /triton/ {{ proxy_pass http://127.0.0.1:{one.http}/; }}
    location /other/ {{ proxy_pass http://127.0.0.1:{other.http}/; }}
    location /replicas/ {{ proxy_pass http://replicas/; }}
    location /narrow/v2/models/ {{ proxy_pass http://127.0.0.1:{one.http}/v2/models/; }}
    location /locked/ {{ proxy_pass http://127.0.0.1:{one.http}/; }}
    location /locked/v2/repository/ {{ return 403; }}
    location /moved/ {{ return 307 http://127.0.0.1:{elsewhere}/v2; }}
    location / {{ return 404; }}
  }}
  server {{
    listen 127.0.0.1:{grpcs} ssl http2;
    if ($http_authorization != "Bearer {token}") {{ return 401; }}
    location / {{ grpc_pass 127.0.0.1:{one.grpc}; }}
  }}
  map $uri:$connection $is_limited {{ ~nfer:.*[01]$ 1; }}
  server {{
    listen 127.0.0.1:{https} ssl; listen 127.0.0.1:{grpcs} ssl http2; server_name limited.example.com;
    if ($is_limited) {{ return 429; }}
    location /v2 {{ proxy_pass http://127.0.0.1:{one.http}; }}
    location / {{ grpc_pass 127.0.0.1:{one.grpc}; }}
  }}
  server {{ listen 127.0.0.1:{elsewhere}; location / {{ proxy_pass http://127.0.0.1:{one.http}; }} }}
}}
"""


@dataclass
class Site:
    folder: Path
    https: str
    grpcs: str
    elsewhere: str  # the first server, with no TLS or token
    grpc: str
    token: str = TOKEN

    def settings(self, more=""):
        headers = "".join(
            f'[server.headers."{origin}"]\nAuthorization = "Bearer $GATEWAY"\n' for origin in (self.https, self.grpcs)
        )
        return f'[server]\nca = "{self.folder}/ca.pem"\n{more}\n{headers}'

    def requests(self):
        text = (self.folder / "requests.log").read_text(errors="replace")
        return [json.loads(line, strict=False) for line in text.split("\n") if line]


def start_replica(folder, resources, factor):
    """Starts a server whose model `differs` multiplies by `factor`, and whose model `broken` cannot load."""
    project = Project(folder, folder)
    write_model(project, "double", "time.sleep(0.002)\nreturn x * 2", f"{FLOATS} {BATCHES}")
    write_model(project, "differs", f"return x * {factor}")
    write_model(project, "total", TOTAL, f"{FLOATS} {SEQUENCES}")
    write_model(project, "broken").write_text("import absent")
    settings = Settings(model_repository=folder / "models")
    testbed = resources.enter_context(closing(Testbed(settings)))
    target = testbed.prepare(named_in(settings)[0])
    Reference(target.inventory, settings).deploy([Llm(batch_size=2)], ServerSite(folder / "models", [], True, None))
    flags = ("--exit-on-error=false", "--strict-readiness=false")

    class Served(UsersRepository):
        def settle(self, served, read_config):
            return served

    request = ServerRequest(target, Served(target.inventory, settings), flags=flags, ready=("double", "llm"))
    server = start_server(request, settings, ServerEvidence(folder / "evidence", settings), None, None)
    resources.callback(server.destroy)
    return server.endpoint.ports


@pytest.fixture(scope="module")
def running(tmp_path_factory, slow):
    folder = tmp_path_factory.mktemp("nginx")
    with ExitStack() as resources:
        one, other = (start_replica(tmp_path_factory.mktemp("replica"), resources, factor) for factor in (1, 1.1))
        ports = {name: resources.enter_context(reserved_port()) for name in ("https", "grpcs", "elsewhere")}
        names = (
            "-subj /CN=private -addext subjectAltName=IP:127.0.0.1,DNS:limited.example.com -keyout key.pem -out ca.pem"
        )
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes {names}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        (folder / "nginx.conf").write_text(NGINX.format(one=one, other=other, token=TOKEN, **ports))
        nginx = resources.enter_context(
            psutil.Popen(["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"])
        )
        resources.callback(nginx.kill)
        assert poll((folder / "nginx.pid").exists, 10), (folder / "error.log").read_text()
        yield Site(
            folder,
            f"https://127.0.0.1:{ports['https']}",
            f"grpcs://127.0.0.1:{ports['grpcs']}",
            f"http://127.0.0.1:{ports['elsewhere']}",
            f"grpc://127.0.0.1:{one.grpc}",
        )


@pytest.fixture
def site(running, project):
    project.env["GATEWAY"] = running.token
    (running.folder / "requests.log").write_text("")
    return running
