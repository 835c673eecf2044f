"""The authoring interface, on real Triton."""

import inspect
import os
import re
import subprocess
import sys
from email.message import Message
from pathlib import Path

import pytest
from projects import CHECKOUT, RUNTIMES

import tritoncheck
from tritoncheck import Echo, Python, Refused, Reply, Server, attempts, case, needs, require, symptom
from tritoncheck.authoring import observations
from tritoncheck.client.replies import Response
from tritoncheck.deployment.evidence import ServerLog
from tritoncheck.support.errors import BadInput

CHECKS = Path(__file__).with_name("interface_checks.py").read_text()


UNREAD = """
import threading

def test_failure_on_a_thread(triton):
    triton.serve().wait_until(background(expect, "one", 1, 2).done, "its end")

def test_thread_left_running(triton):
    triton.serve()
    background(threading.Event().wait)
"""


def test_every_tool_works(project):
    project.write("cases/test_interface.py", CHECKS + UNREAD)
    ran = project.run("-k", "test_interface.py", "--gpus", "none")
    working = dict.fromkeys(re.findall(r"^def test_(\w+)", CHECKS, re.MULTILINE), "passed")
    assert ran.verdicts == working | {"failure_on_a_thread": "failed", "thread_left_running": "error"}
    assert not project.leftovers()


def test_gates_shared_memory_and_signals_reach_into_a_container(project):
    project.write("cases/test_interface.py", CHECKS)
    result = project.run("-k", "gates_memory_and_signals", *RUNTIMES["docker"]).only
    # Only root can write into the /dev/shm of a container that runs as root.
    if os.geteuid() == 0:
        assert result["verdict"] == "passed"
    else:
        assert result["verdict"] == "not_run" and "only root" in result["message"] and result["assertion_held"]


def test_leftovers_do_not_apply_to_a_container_so_an_image_can_be_signed_off(project):
    result = project.run("-k", "shm_left_after_exit_timeout", *RUNTIMES["docker"]).only
    assert result["verdict"] == "not_applicable" and "leaves nothing behind" in result["message"]


def test_importing_the_cases_loads_nothing_heavy():
    script = (
        "import sys; from tritoncheck.authoring import catalog; catalog.load(catalog.PACKAGED.rglob('test_*.py'));"
        "print(*{'numpy', 'tritonclient', 'grpc', 'aiohttp', 'docker'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def uses_an_object(request):
    return CHECKOUT


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Echo(tensor="int32(3)"), "is not a tensor"),
        (lambda: Echo(max_batch=1), "max_batch.*pbtxt="),
        (lambda: Python("m", lambda request: {}), "not a lambda"),
        (lambda: Python("m", uses_an_object), "cannot have CHECKOUT"),
    ],
)
def test_a_faulty_model_is_explained(make, complaint, tmp_path):
    with pytest.raises(BadInput, match=complaint):
        make().write(tmp_path)


@pytest.mark.parametrize(
    ("slip", "complaint"),
    [
        (lambda: bool(Reply(500, error="broken")), "neither true nor false"),
        (lambda: bool(Response(500, Message(), b"")), "neither true nor false"),
        (lambda: require(Reply(200).__repr__, "a reason"), "always true"),
        (lambda: list(attempts(5, at_a_time=10)), "no attempt"),
        (lambda: symptom("a hang").__enter__(), "match="),
        (lambda: needs(since="24.08"), "not a server version"),
        (lambda: needs(since="2.390"), "not a server version"),
        (lambda: needs(since=2.40), "in quotes"),
        (lambda: needs(repository="yes"), "'also' or 'only'"),
        (lambda: case(reports=[], affects="<24.08"), "not a server version"),
        (lambda: case(reports=[], affects="2.39-2.43"), "not a range"),
        (lambda: case(reports=[], affects=2.43), "not a range"),
    ],
)
def test_a_slip_that_could_hide_a_bug_is_refused(slip, complaint):
    with pytest.raises(BadInput, match=complaint):
        slip()


@pytest.mark.parametrize("reply", [Reply(404, error="unknown model"), Reply(200, {"y": [1]})])
@pytest.mark.parametrize(("kinds", "servers", "counts"), [([], 1, False), ([Refused], 1, True), ([Refused], 0, False)])
def test_a_misspelt_name_is_no_symptom_unless_refusals_are(reply, kinds, servers, counts, tmp_path):
    seen = observations.begin()
    seen.servers.logs += [ServerLog(tmp_path)] * servers
    with pytest.raises(Refused), symptom(*kinds):
        reply["yy"]
    assert bool(seen.symptoms) == counts


def test_the_reference_names_everything():
    reference = (CHECKOUT / "docs/reference/authoring.md").read_text()
    exported = tritoncheck.__all__
    methods = [name for name, _ in inspect.getmembers(Server) if name[0] != "_"]
    assert [name for name in (*exported, *methods) if not re.search(rf"`[^`\n]*\b{name}\b", reference)] == []
