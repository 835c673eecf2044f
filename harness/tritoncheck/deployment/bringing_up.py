"""Starts a server as often as it takes: again after trouble with the machine, and without the models that fail."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerEvidence, ServerLog
from tritoncheck.deployment.inspection import idle_server_of
from tritoncheck.deployment.load_failures import gave_up_on_its_models, named_as_failed
from tritoncheck.deployment.starting import ServerRequest, start_server
from tritoncheck.gpus.lease import Lease
from tritoncheck.settings.file import Settings
from tritoncheck.support import progress
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.failures import NotReady, ServerDied
from tritoncheck.text.prompts import own_questions


@dataclass
class Starts:
    """Says where the evidence of each start goes, and records what became of them."""

    evidence: Path  # each server's folder has this path, with a random suffix
    logs: list[ServerLog] = field(default_factory=list)  # also of the servers that failed to start
    retries: list[str] = field(default_factory=list)

    def new_evidence(self, settings: Settings) -> ServerEvidence:
        evidence = ServerEvidence(self.evidence.with_name(f"{self.evidence.name}-{secrets.token_hex(3)}"), settings)
        self.logs.append(evidence.log)
        return evidence


@progress.step("starting the server")
def bring_up(request: ServerRequest, settings: Settings, starts: Starts, lease: Lease | None = None) -> Deployment:
    """Returns a server whose `models` are those that loaded. The user's others are in its `not_loaded`.

    If its log is private, call `privacy.withhold()` before sending it anything.
    """
    flags = request.program.flags_when_idle(settings.server.flags) if request.source else ()

    def start(request: ServerRequest) -> Deployment:
        while True:
            try:
                idle = idle_server_of(request.target, settings, lease, flags)
                return start_server(request, settings, starts.new_evidence(settings), lease, idle)
            except Infrastructure as problem:
                if len(starts.retries) >= settings.retries:
                    raise
                starts.retries.append(str(problem))

    try:
        deployment = start(request)
    except (NotReady, ServerDied) as failure:
        is_about_models = isinstance(failure, NotReady) or gave_up_on_its_models(starts.logs[-1])
        if not (is_about_models and request.may_load_in_part):
            raise
        if not (in_part := _in_part(lambda: start(replace(request, in_part=True)), starts)):
            raise
        deployment = in_part
    protect_samples(deployment, request, settings)
    return deployment


def protect_samples(deployment: Deployment, request: ServerRequest, settings: Settings) -> None:
    """Makes the server's evidence private from here on, if it may be sent the user's samples."""
    if request.source and request.source.replaces_llms:
        may_get_samples = bool(settings.requests or settings.prompts)
    else:
        may_get_samples = any(own_questions(each.text, settings) for each in deployment.models.values() if each.text)
    if may_get_samples:
        deployment.evidence.make_private()


def _in_part(start: Callable[[], Deployment], starts: Starts) -> Deployment | None:
    """Returns a second server, if the models that it lacks explain why the first did not start.

    Of the two logs, `starts` keeps the one that the outcome rests on.
    """
    first = starts.logs[-1]
    try:
        deployment = start()
    except AssertionError:
        starts.logs.pop()
        return None
    # A model that loads only now and then has still failed.
    if not deployment.not_loaded or named_as_failed(first) & deployment.models.keys():
        deployment.destroy()
        starts.logs.pop()
        return None
    starts.logs.remove(first)
    return deployment
