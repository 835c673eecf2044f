"""How the ways that a check can end become verdicts, on real servers."""

import pytest
from projects import RUNTIMES

ENDINGS = """
import signal

def test_passes(triton):
    assert triton.serve().is_ready()

def test_fails(triton):
    assert triton.serve().model_states() == {"a": "READY"}

def test_starts_no_server(triton):
    pass

def test_has_a_bug_of_its_own(triton):
    triton.serve().no_such_method()

def test_skips(triton):
    pytest.skip("no reason")

@pytest.mark.xfail
def test_marked_xfail(triton):
    triton.serve()
    assert False, "xfail is no waiver"

@needs(since="9.0")
def test_needs_a_later_release(triton):
    triton.serve()

@needs(gpus=1)
def test_needs_a_gpu(triton):
    triton.serve()

def test_overlooks_a_crash(triton):
    os.kill(triton.serve().processes()[0].pid, signal.SIGKILL)

def test_never_ends(triton):
    triton.serve()
    time.sleep(600)

@affects(">=2.50,<2.57")
def test_shows_its_known_symptom(triton):
    triton.serve()
    with symptom():
        assert False, "the bug"

@affects(">=2.50")
def test_fails_before_its_symptom(triton):
    triton.serve(flags=["--no-such-flag"])

@affects(">=2.50")
def test_dies_instead_of_its_symptom(triton):
    with symptom():
        triton.serve(flags=["--no-such-flag"])

@affects(">=2.50")
def test_passes_unexpectedly(triton):
    assert triton.serve().is_ready()

@affects("<2.50")
def test_regressed(triton):
    triton.serve()
    with symptom():
        assert False, "the bug"

def test_waived(triton):
    triton.serve()
    with symptom():
        assert False, "the bug"

@pytest.mark.parametrize("number", [1, 2])
def test_with(triton, number):
    triton.serve()
    assert number == 1
"""
SETTINGS = """
[timeouts]
check = 3
[[waivers]]
check = "endings.waived"
reason = "not used here"
owner = "serving team"
expires = 2999-01-01
"""
VERDICTS = {
    "passes": "passed",
    "fails": "failed",
    "starts_no_server": "error",
    "has_a_bug_of_its_own": "error",
    "skips": "not_run",
    "marked_xfail": "failed",
    "needs_a_later_release": "not_applicable",
    "needs_a_gpu": "not_run",
    "overlooks_a_crash": "failed",
    "never_ends": "error",
    "shows_its_known_symptom": "known",
    "fails_before_its_symptom": "failed",
    "dies_instead_of_its_symptom": "failed",
    "passes_unexpectedly": "failed",
    "regressed": "failed",
    "waived": "known",
    "with[1]": "passed",
    "with[2]": "failed",
}


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_each_ending_gets_its_verdict(project, workers):
    project.case("endings", ENDINGS)
    project.write("tritoncheck.toml", SETTINGS)
    ran = project.run("-k", "test_endings", "--gpus", "none", *workers)
    assert (ran.code, ran.verdicts) == (1, VERDICTS)
    assert not any(result["simulated"] for result in ran.results)
    assert "Triton 2.57 fixes it" in ran.by_check["shows_its_known_symptom"]["message"]
    assert "SIGKILL" in ran.by_check["overlooks_a_crash"]["message"]
    assert project.leftovers() == []


def test_a_run_that_observes_nothing_is_red(project):
    project.case("endings", ENDINGS)
    assert project.run("-k", "test_endings and later_release").code == 1


def test_the_record_lists_what_a_narrowed_run_left_out(project):
    project.case("endings", ENDINGS)
    pytest_itself = (project.PROGRAM[0], "-m", "pytest")
    ran = project.run("cases/test_endings.py::test_with[2.51-1]", program=pytest_itself, report=None)
    checks = {f"{check['case']}.{check['check']}": check["planned"] for check in ran.record["checks"]}
    assert [name for name, planned in checks.items() if planned] == ["endings.with[1]"]
    assert {"endings.with[2]", "endings.passes", "mig_load.model_loads_on_its_slice"} <= checks.keys()
    assert ran.record["targets"][0]["server_version"] == "2.51.0"


def test_a_reused_folder_neither_mixes_nor_loses_results(project):
    project.case("endings", ENDINGS)
    project.run("-k", "test_endings and regressed")
    ran = project.run("-k", "test_endings and waived")
    assert list(ran.verdicts) == ["waived"]
    assert "regressed" in next(ran.folder.glob("earlier/*/results.jsonl")).read_text()


def model(project, initialize):
    project.write("models/m/config.pbtxt", 'backend: "python"\ninstance_group [{ kind: KIND_CPU }]')
    source = "import os, time\nclass TritonPythonModel:\n def execute(self, requests): pass\n"
    project.write("models/m/1/model.py", f"{source} def initialize(self, args): {initialize}")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_death_is_reported_with_its_log_and_not_waited_out(project, runtime):
    model(project, "print('last words', flush=True); os.kill(os.getppid(), 9)")
    project.write("tritoncheck.toml", "[timeouts]\nstart = 86400")  # a run that waited for this would never end
    ran = project.run("-k", "gpu_selection and configs", "--model-repository", "models", *RUNTIMES[runtime])
    assert ran.only["verdict"] == "failed" and "died of SIGKILL while starting" in ran.only["message"]
    assert "last words" in ran.only["log_excerpt"]
    assert project.leftovers() == []


def test_a_hang_meets_its_deadline(project):
    model(project, "time.sleep(600)")
    project.write("tritoncheck.toml", "[timeouts]\nstart = 3")
    ran = project.run("-k", "gpu_selection and configs", "--model-repository", "models")
    assert ran.only["verdict"] == "failed" and "hung while starting" in ran.only["message"]
    assert "loading: m" in ran.only["diagnosis"]["line"]
    assert project.leftovers() == []


HANGS_IN_ITS_HANDLER = """
from tritoncheck import Python, ServerDied

def crash(request):
    print("Signal (11) received.")
    time.sleep(600)

@affects(">=2.50")
def test_it(triton):
    with symptom(ServerDied, match="SIGSEGV"):
        server = triton.serve(Python("m", crash))
        waiting = server.send("m", {"x": 1}, seconds=1)
        server.wait_for_log("received")
        waiting.reply()
"""


def test_a_crash_whose_handler_hangs_is_a_crash(project):
    project.case("crashes", HANGS_IN_ITS_HANDLER)
    result = project.run("-k", "test_crashes").only
    assert result["verdict"] == "known" and "never exited" in result["message"]
