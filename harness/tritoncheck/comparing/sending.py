"""Sends one sample to one side again, and keeps the reply."""

import json
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tritoncheck.authoring.declaration import Needs
from tritoncheck.authoring.requirements import find_gpus, require_features
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.frontend import program_for
from tritoncheck.deployment.pool import ServerUse
from tritoncheck.deployment.starting import ServerRequest
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.own_models.one_sample import reply_to
from tritoncheck.planning.request import RunRequest
from tritoncheck.record.run_ids import new_run_id
from tritoncheck.record.schema import EVIDENCE
from tritoncheck.support import privacy, progress, redaction
from tritoncheck.support.errors import BadInput, Infrastructure
from tritoncheck.support.folders import write_whole
from tritoncheck.support.wording import first_line, nearest


class Sent(NamedTuple):
    is_served: bool
    reply: str  # as JSON
    is_private: bool
    file: Path
    log: Path | None  # a running server has none


def send(model: str, origin: str, way_in: str | None, given: Mapping[str, Any]) -> Sent:
    request = RunRequest.from_options(dict(given))
    if request.targets[1:] or not request.settings.has_own_models:
        raise BadInput("Give one --triton with a --model-repository, or a running server's address as --triton.")
    name, _, version = model.rpartition(":") if model.rpartition(":")[2].isdigit() and ":" in model else (model, "", "")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that it tidies up
    with _server_of(request, name) as deployment, progress.step(f"asking {name}"):
        if name not in deployment.models:
            raise BadInput(f"There is no model '{name}'. {nearest(name, deployment.models)}")
        try:
            reply = reply_to(deployment, name, version, origin, way_in, request.settings)
        except AssertionError as failure:  # such as the server's death
            reply = {"error": privacy.revealed(str(failure))}
    log, text = deployment.evidence.log, json.dumps(redaction.clear_replies(reply), ensure_ascii=False)
    file = write_whole(log.private_folder() / "reply.json", text + "\n", mode=0o600)
    return Sent("error" not in reply, text, log.is_private, file, deployment.log_file)


@contextmanager
def _server_of(request: RunRequest, model: str) -> Iterator[Deployment]:
    settings = request.settings_through(request.frontend)
    with closing(Testbed(request.settings)) as testbed:
        target = testbed.require(request.targets[0])
        source = request.users_models(target.inventory, settings)
        require_features(Needs(), target, source, request.frontend)
        use = ServerUse(Path("reports", "send", new_run_id(), EVIDENCE, "triton").absolute())
        use.gpus, use.gpu_count = find_gpus(Needs(), target, source, testbed.gpus)
        wanted = ServerRequest(target, source, program=program_for(request.frontend))
        testbed.tidy = False  # until it is known that the start was not cut short
        try:
            deployment = testbed.servers.provide(wanted, use, model)
        except AssertionError as failure:
            raise Infrastructure(f"{model} was not asked: {privacy.public(first_line(str(failure)))}") from None
        testbed.tidy = True
        try:
            yield deployment
        finally:
            testbed.servers.attached.leave(lambda: False)  # a cancelled request can crash a running server
