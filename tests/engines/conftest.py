import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tritoncheck.engines.trtllm_releases import SOURCE_COMMITS
from tritoncheck.engines.trtllm_sources import TEMPLATES
from tritoncheck.engines.weights import DEFAULT_MODEL

# The shape of the default model.
CONFIG = {
    "model_type": "llama",
    "torch_dtype": "bfloat16",
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 32,
    "num_hidden_layers": 24,
    "max_position_embeddings": 8192,
}


@pytest.fixture(scope="session")
def write_model():
    """Writes a model whose weights are a sparse file."""

    def write(folder, size=3_624_000_000, **config):
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(CONFIG | config))
        (folder / "tokenizer_config.json").write_text("{}")
        with (folder / "model.safetensors").open("wb") as file:
            file.truncate(size)
        return folder

    return write


@pytest.fixture
def cache(tmp_path_factory, write_model, monkeypatch):
    """One that already has the default model, as a cache copied from another machine would."""
    folder = tmp_path_factory.mktemp("cache")
    write_model(folder / "models" / DEFAULT_MODEL.replace("/", "--"))
    monkeypatch.setenv("TRITONCHECK_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def stocked_cache(tmp_path_factory, write_model):
    """The environment of a run whose cache has all that the images would download.

    Its default model has a short context, so that the longest replies take two seconds.
    """
    folder, app = tmp_path_factory.mktemp("cache"), Path(__file__).parent / "image/root/app"
    write_model(folder / "models" / DEFAULT_MODEL.replace("/", "--"), max_position_embeddings=1024)
    templates, converter = SOURCE_COMMITS["0.14"]
    shutil.copytree(app / TEMPLATES, folder / f"trtllm/templates-{templates}")
    shutil.copytree(app / "examples/models/core/llama", folder / f"trtllm/converter-{converter}")
    return {"TRITONCHECK_CACHE": str(folder)}


@pytest.fixture
def web(slow):
    """A web server on the loopback interface. Fill in `files` by path; any other request is refused."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            body = server.files.get(self.path.partition("?")[0])
            self.send_response(200 if body is not None else 403)
            self.send_header("Content-Length", str(len(body or b"")))
            self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            if body is None:
                self.send_header("X-Error-Message", f"No access for {self.headers['Authorization']}")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body or b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
