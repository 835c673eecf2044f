"""Loads and unloads a running server's models, and changes their files."""

import base64
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tritoncheck.client.http import own_request
from tritoncheck.client.replies import Response
from tritoncheck.client.signatures import Signatures
from tritoncheck.deployment.load_failures import await_mention
from tritoncheck.deployment.readiness import load_model
from tritoncheck.deployment.server_process import ServerProcess
from tritoncheck.models.served import ServedModel
from tritoncheck.models.written import Files, Model
from tritoncheck.settings.file import Timeouts
from tritoncheck.support.errors import BadInput
from tritoncheck.support.failures import NotReady
from tritoncheck.support.folders import make_readable

LOAD_SECONDS = 60


class RepositoryControl:
    def __init__(
        self, server: ServerProcess, models: dict[str, ServedModel], signatures: Signatures, timeouts: Timeouts
    ) -> None:
        self._server = server
        self._models = models
        self._signatures = signatures
        self._timeouts = timeouts

    def load(self, name: str) -> None:
        """Loads the model, or fails. An `Llm` may be several of Triton's models, which load in turn."""
        self._signatures.forget()
        for triton_model in self._parts(name):
            if (refusal := load_model(self._server, triton_model, self._patience(name))) is not None:
                await_mention(self._server.evidence.log, triton_model)
                self._server.blame(NotReady, f"{triton_model} did not load", refusal)

    def try_load(
        self, name: str, *, config: Mapping[str, Any] | str | None = None, files: Files | None = None
    ) -> Response:
        """Asks for a load and returns any response. `config` and `files` override those in the repository."""
        self._signatures.forget()
        overrides = {} if config is None else {"config": config if isinstance(config, str) else json.dumps(config)}
        for path, content in (files or {}).items():
            data = content.encode() if isinstance(content, str) else content
            overrides[f"file:{path}"] = base64.b64encode(data).decode()
        return self._post(name, "load", overrides)

    def unload(self, name: str, *, dependents: bool = False) -> None:
        """Asks for an unload. Triton answers before it has finished, so the caller has to wait for the new state."""
        for triton_model in reversed(self._parts(name)):
            response = self._post(triton_model, "unload", {"unload_dependents": dependents})
            if response.status != 200:
                raise AssertionError(f"{triton_model}: wanted it unloaded, but got {response}")

    def folder(self, name: str) -> Path:
        if name not in self._models:
            raise BadInput(f"This server has no model '{name}'. Its models are: {', '.join(self._models)}.")
        return self._server.options.repositories[self._models[name].repository] / name

    def put(self, model: Model) -> None:
        """Adds a model, or replaces its config and each file that it has. No file is ever seen half written."""
        self._signatures.forget()
        drafts = self._server.folder / "drafts"
        self._models[model.name] = model.write(drafts)
        draft, folder = drafts / model.name, self.folder(model.name)
        make_readable(drafts)
        _move_over(draft, folder)
        shutil.rmtree(drafts)

    def remove(self, name: str, version: int | None = None) -> None:
        shutil.rmtree(self.folder(name) / str(version or ""))

    def _parts(self, name: str) -> Sequence[str]:
        return self._models[name].triton_models if name in self._models else [name]

    def _patience(self, name: str) -> float:
        return self._timeouts.start or (self._models[name].start_seconds if name in self._models else LOAD_SECONDS)

    def _post(self, name: str, action: str, parameters: Mapping[str, Any]) -> Response:
        path = f"/v2/repository/models/{quote(name)}/{action}"
        body = {"parameters": parameters}
        return own_request(self._server.endpoint, "POST", path, body, seconds=self._patience(name))


def _move_over(source: Path, destination: Path) -> None:
    """Moves only changed files, since Triton decides what to load again by the files' dates."""
    if source.is_dir() and destination.is_dir():
        for child in list(source.iterdir()):
            _move_over(child, destination / child.name)
    elif not (destination.is_file() and destination.read_bytes() == source.read_bytes()):
        source.replace(destination)
