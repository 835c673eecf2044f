"""Finds out whether a target is set up to run Python models, as nearly every case needs it to be."""

import re
from dataclasses import dataclass

from tritoncheck.client.http import own_request
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.inspection import trial_server
from tritoncheck.deployment.process_tree import STUB
from tritoncheck.models.written import Echo
from tritoncheck.settings.file import Settings
from tritoncheck.support import redaction
from tritoncheck.support.versions import in_range
from tritoncheck.targets.base import PreparedTarget

PATIENCE_SECONDS = 30  # before 2.60, a server waits for ever for a stub that did not start
_NO_NUMPY = re.compile(r"No module named 'numpy'")
_CANNOT_START = re.compile(
    rf"{STUB}: (error while loading shared libraries|.*(not found|Permission denied)).*"
    r"|Fatal Python error: (init_fs_encoding|Failed to import encodings).*"
    r"|unable to load shared library: .*cannot open shared object file.*"
)


@dataclass(frozen=True)
class PythonProblem:
    text: str
    # Only a known fault of the set-up makes checks `error`. Any other may be a bug of Triton's, for them to report.
    is_set_up: bool


def try_python(target: PreparedTarget, settings: Settings) -> PythonProblem | None:
    """Serves the simplest Python model, and says what is wrong if it does not echo a number."""
    if target.inventory.embedded or "python" in settings.backend:
        return None  # the harness set that Python up itself, or the user's patch is what is being tested
    name, backends = target.target.name, target.inventory.backends
    if "python" not in backends:
        return PythonProblem(f"{name} cannot run Python models: it has no python backend.", is_set_up=True)
    if STUB not in backends["python"]:
        return PythonProblem(f"{name} cannot run Python models: its python backend has no {STUB}.", is_set_up=True)
    evidence = ServerEvidence(target.workspace.new_job()[1] / "trial", settings)
    try:
        _echo_a_number(target, settings, evidence)
    except AssertionError as failure:
        if cause := _fault_of_set_up(str(failure), evidence.log.text(), target.inventory.packages.get("numpy")):
            return PythonProblem(f"{name} cannot run Python models: {cause}", is_set_up=True)
        return PythonProblem(
            f"{name} fails on the simplest Python model: {redaction.shorten(str(failure), 400)}", False
        )
    return None


def _echo_a_number(target: PreparedTarget, settings: Settings, evidence: ServerEvidence) -> None:
    request = {"inputs": [{"name": "x", "datatype": "INT32", "shape": [1], "data": [7]}]}
    patience = settings.timeouts.start or PATIENCE_SECONDS
    with trial_server(target, settings, evidence, patience, model=Echo()) as server:
        response = own_request(server.endpoint, "POST", "/v2/models/echo/infer", request)
        if response.status != 200 or response.json()["outputs"][0]["data"] != [7]:
            raise AssertionError(f"wanted 7 to be echoed, but got {response}")


def _fault_of_set_up(failure: str, log: str, numpy: str | None) -> str | None:
    if line := _CANNOT_START.search(log):
        return f"its Python backend cannot start ({redaction.shorten(line[0].strip(' |'), 300)})."
    if _NO_NUMPY.search(log):
        return "the first python3 on its PATH has no NumPy, or is not the Python that its stub was built for."
    if numpy and in_range(numpy, ">=2") and "does not match size of output" in failure:
        return f"its stub needs NumPy 1, and the first python3 on its PATH has NumPy {numpy}."
    return None
