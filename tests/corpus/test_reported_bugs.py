"""The four reported bugs. `tritoncheck prove` covers them as processes; here they also run in containers."""

import re
import socket

import psutil
import pytest
from junitparser import JUnitXml
from projects import FOUR_CASES, RUNTIMES

from tritoncheck.support.waiting import poll

UNDER_LOAD = r"at \d+ at once(, with a prompt that no cache had seen)?"
FAULTS = [
    ("wrong_gpu", "one_model", r"a: wanted GPU 1, but 1\.9 GiB of 1\.9 GiB is on GPU 0\."),
    ("model_missing", "mig_load", r"llm: wanted READY, .* empty model table"),
    ("repeat_token", "stay_right_under_load", rf"{UNDER_LOAD}, a reply repeats ' meteor' \d+ times"),
    ("cross_talk", "stay_right_under_load", rf"{UNDER_LOAD}, a reply has another prompt's answer"),
    ("stall", "stay_right_under_load", r"stalled at \d+ at once"),
    ("garbage", "stay_right_under_load", r"alone, a reply is wrong: wanted ' 412, 413"),
    ("cut_short", "stay_right_under_load", r"alone, a reply is cut short: wanted 48 tokens, but got only ' 412, 413,'"),
    ("leak_at_shutdown", "without_ucx_warnings", r"wanted no UCX warning at shutdown"),
    ("stale_backend", "two_ranks", r"while starting: .*backend version mismatch"),
]


def test_the_four_cases_pass_in_containers(project):
    ran = project.run("-k", FOUR_CASES, *RUNTIMES["docker"])
    assert ran.code == 0
    assert {(r["case"], r["verdict"], r["simulated"]) for r in ran.results} == {
        (case, "passed", True) for case in FOUR_CASES.split(" or ")
    }
    assert "error -29" in " ".join(ran.by_check["model_loads_on_its_slice"]["notes"])
    load, placement = ran.by_check["replies_stay_right_under_load"], ran.by_check["weights_are_on_the_gpu"]
    assert load["evidence"] == placement["evidence"]
    assert load["measurements"]["load"][-1]["concurrency"] == 64
    assert sum(suite.tests for suite in JUnitXml.fromfile(str(ran.folder / "junit.xml"))) == len(ran.results)
    assert project.leftovers() == []


@pytest.mark.parametrize(("fault", "check", "first_line"), FAULTS)
def test_each_fault_turns_its_case_red_and_says_why(project, fault, check, first_line):
    if fault == "stall":
        project.write("tritoncheck.toml", "[timeouts]\nstall = 3")
    runtime = "docker" if fault in ("wrong_gpu", "stale_backend") else "process"  # a container's GPUs, and its ranks
    ran = project.run("-k", check, "--fault", fault, *RUNTIMES[runtime])
    is_the_reported_bug = fault not in ("cross_talk", "stall", "garbage", "cut_short")
    assert (ran.code, ran.only["verdict"], ran.only["symptom"]) == (1, "failed", is_the_reported_bug)
    assert re.search(first_line, ran.only["message"].splitlines()[0])
    if fault == "stale_backend":
        assert re.search("fallout.*UCX +WARN", ran.only["message"])
    assert project.leftovers() == []


@pytest.mark.parametrize("driver", ["zero", "foreign"])
@pytest.mark.parametrize(("fault", "verdict"), [([], "passed"), (["--fault", "wrong_gpu"], "failed")])
def test_placement_is_measured_by_growth_when_nvml_hides_processes(project, driver, fault, verdict):
    ran = project.run("-k", "gpu_selection", *fault, env={"SIMGPU_PROCESSES": driver})
    assert list(ran.verdicts.values()) == [verdict, verdict]
    assert all("growth" in p["method"] for r in ran.results for p in r["measurements"]["placements"])


def test_gpu_numbers_count_within_the_jobs_gpus(project):
    ran = project.run("-k", "two_models", "--gpus", "sim:4", env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert ran.only["verdict"] == "passed"
    assert ran.only["gpus"] == ran.record["gpus"] and len(ran.only["gpus"]) == 2


def test_without_gpus_only_the_output_is_checked(project):
    ran = project.run("-k", FOUR_CASES, "--gpus", "none")
    assert {check for check, verdict in ran.verdicts.items() if verdict != "not_run"} == {
        "replies_stay_right_under_load"
    }
    assert ran.code == 0


def test_silent_ucx_is_no_pass(project):
    project.write("tritoncheck.toml", '[server.env]\nUCX_LOG_LEVEL = "error"')
    ran = project.run("-k", "without_ucx_warnings")
    assert (ran.code, ran.only["verdict"]) == (1, "not_run")


def test_mig_load_works_with_private_folders(project):
    project.scratch.chmod(0o700)
    ran = project.run("-k", "mig_load", program=("sh", "-c", 'umask 077; exec "$0" "$@"', *project.PROGRAM))
    assert ran.only["verdict"] == "passed"


def test_nothing_listens_beyond_loopback(project):
    project.case(
        "held", "@needs(gpus=2, engine=True)\ndef test_it(triton):\n triton.serve(Llm(ranks=2))\n assert False"
    )
    process = project.start("-k", "test_held", "--keep-server")
    shown = ""
    while "to stop it" not in shown and (line := process.stdout.readline()):
        shown += line
    listeners = {
        (connection.laddr.ip, connection.laddr.port)
        for child in psutil.Process(process.pid).children(recursive=True)
        for connection in child.net_connections()
        if connection.status == "LISTEN"
    }
    assert len(listeners) > 3  # mpirun's too
    assert {address for address, _ in listeners} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    socket.create_connection(("127.0.0.1", int(re.search(r"http://127.0.0.1:(\d+)/v2", shown)[1]))).close()
    process.terminate()
    assert project.finish(process).code != 0
    assert poll(lambda: not project.leftovers(), 5)
