"""Whatever the user points at is used, or refused by name. No early end leaves an older run as the latest."""

import json
import os
import sys

import pytest
from projects import waiver

PYTEST = (sys.executable, "-m", "pytest")
HOLDS = "def test_it(triton): assert triton.serve().is_ready()"
RENAMED = """
import tritoncheck as tc
from tritoncheck import case as bug

pytestmark = bug(reports=[])

def test_it(triton):
    assert not triton.serve().is_ready()
"""
DECLARED = "from tritoncheck import case\npytestmark = case(reports=[])\n"


def test_a_case_is_found_however_it_is_spelt_and_from_any_folder_of_the_project(project):
    project.write("tritoncheck.toml", "")
    project.write("common/test_renamed.py", RENAMED)
    (project.folder / "cases").mkdir()
    (project.folder / "cases/linked").symlink_to("../common")
    project.folder = project.write("below/empty", "").parent
    assert "renamed" in project.command("list").output
    assert project.run("-k", "renamed").only["verdict"] == "failed"


@pytest.mark.parametrize("workers", [[], ["-n", "1"]])
@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("test_broken.py", f"import no_such_module\n{DECLARED}{HOLDS}"),
        ("test_broken.py", f"import pytest\npytest.importorskip('no_such_module')\n{DECLARED}{HOLDS}"),
        ("test_broken.py", HOLDS),
        ("test_broken.py", f"{DECLARED}{HOLDS}\n{HOLDS}"),
        ("test_broken.py", DECLARED + HOLDS.replace("test_it", "check_it")),
        ("test_broken.py", f"{DECLARED}{HOLDS}\nclass Checks:\n def test_it(self, triton): pass"),
        ("test_broken.py", DECLARED.replace("[]", "[], affects={'vlm': '<2.50'}") + HOLDS),
        ("broken_test.py", DECLARED + HOLDS),
    ],
    ids=["import", "importorskip", "undeclared", "twice", "no check", "class", "engine", "misnamed"],
)
def test_a_case_that_would_not_run_makes_the_run_red_and_is_named(project, name, source, workers):
    project.case("holds", HOLDS)
    project.write(f"cases/{name}", source)
    ran = project.run("-k", "test_holds", *workers)
    assert ran.code != 0 and ran.junit_is_red and "Passed" not in ran.output
    assert name in (ran.folder / "junit.xml").read_text() and "INTERNALERROR" not in ran.output
    project.write("tritoncheck.toml", '[signoff]\nrequire = ["holds"]')
    assert project.command("signoff", "run").code in (2, 3)


def test_list_names_a_case_that_skips_itself(project):
    project.write("cases/test_skips.py", f"import pytest\npytest.importorskip('no_such_module')\n{DECLARED}{HOLDS}")
    listed = project.command("list")
    assert listed.code == 2 and "test_skips.py cannot be imported" in listed.output


@pytest.mark.parametrize(
    ("arguments", "settings", "named"),
    [
        (["--soak", "1m", "--soak=2m"], "", "--soak was given more"),
        (["-k", "gpu_selection"], "", "-k was given more"),
        (["--model-repository", "models"], "[requests.typo]\nx = [1]", "[requests.typo]"),
        (["--model-repository", "models"], "[requests.net-1.5]\nx = [1]", '[requests."net-1.5"]'),
        (["--backend", "pyhton=models"], "", "no backend 'pyhton'"),
        (["--engine", "vllm"], "", "--engine vllm was asked for"),
        ([], "[[prompts]]\nprompt = 'a'\nanswer = ' '", "prompts[1].answer"),
        ([], "[server.env]\nCUDA_VISIBLE_DEVICES = '1'", "Use --gpus"),
        ([], "[server.env]\n'A=B' = ''", "server.env.A=B"),
        ([], f"{waiver('holds')}release = '<24.08'", "range of image tags"),
        ([], "cases = ['gone']", "gone does not exist"),
    ],
)
def test_an_option_or_key_that_would_be_dropped_is_refused(project, arguments, settings, named):
    project.case("holds", HOLDS)
    project.model("net-1.5")
    project.write("tritoncheck.toml", settings)
    ran = project.run("-k", "test_holds", *arguments)
    assert ran.code != 0 and named in ran.output and ran.junit_is_red and "Traceback" not in ran.output


def test_a_mistyped_word_beside_a_good_one_is_named(project):
    project.case("holds", HOLDS)
    ran = project.run("-k", "test_holds or gpu_selecton")
    assert ran.code == 1 and "No check matches 'gpu_selecton'" in ran.output and ran.junit_is_red


def test_a_model_whose_link_dangles_is_named(project):
    project.model("m")
    (project.folder / "models/unmounted").symlink_to("/nonexistent")
    ran = project.run("--model-repository", "models")
    assert ran.code != 0 and "unmounted is a link" in ran.output


def test_a_case_is_found_below_a_folder_that_cannot_be_listed(project):
    project.write("home/me/cases/test_holds.py", DECLARED + HOLDS)
    project.write("tritoncheck.toml", 'cases = ["home/me/cases"]')
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    (home := project.folder / "home").chmod(0o111)
    ran = project.run("-k", "test_holds", program=(*as_a_user, *project.PROGRAM))
    home.chmod(0o755)
    assert (ran.code, ran.only["verdict"]) == (0, "passed")


def test_other_commands_refuse_an_option_given_twice(project):
    assert "--triton was given more" in project.command("signoff", "run", "--triton", "a", "--triton", "b").output


@pytest.mark.parametrize("report", [None, "run"])
def test_a_run_that_ends_early_takes_the_place_of_the_one_before(project, report):
    project.case("holds", HOLDS)
    project.write("tritoncheck.toml", '[signoff]\nrequire = ["holds"]')
    good = project.run("-k", "test_holds", report=report)
    assert project.command("signoff", good.folder).code == 0
    last = good.record["id"]
    for arguments in (
        ["-k", "typo"],
        ["-k", "typo", "-n", "2"],
        ["--no-such-option"],
        ["--triton", "9.9"],
        ["-k", "("],
    ):
        ran = project.run(*arguments, report=report)
        assert ran.code != 0 and ran.junit_is_red and ran.record["id"] != last, arguments
        assert not (ran.folder / "signoff.json").exists()
        assert project.command("signoff", ran.folder).code == 2
        last = ran.record["id"]


def test_plain_pytest_is_red_with_its_other_tests_and_leaves_no_run_without_a_case(project):
    project.case("holds", HOLDS)
    project.write("test_other.py", "def test_fails(): assert False\ndef test_passes(): pass")
    mixed = project.run(program=PYTEST, report=None)
    assert mixed.code == 1 and mixed.junit_is_red
    run_id = mixed.record["id"]
    other = project.run("-k", "test_passes", program=PYTEST, report=None)
    assert other.code == 0 and other.record["id"] == run_id and len(list(other.folder.parent.iterdir())) == 2
    assert project.run("-k", "typo", program=PYTEST, report=None).record["id"] != run_id


def test_last_failed_runs_only_what_failed(project):
    project.case("holds", HOLDS)
    project.case("flips", "def test_flips(triton): assert triton.serve().is_ready() and os.path.exists('fixed')")
    assert project.run("-k", "test_holds or test_flips").code == 1
    project.write("fixed", "")
    ran = project.run("--lf", "-k", "test_holds or test_flips")
    assert (ran.code, ran.verdicts) == (0, {"flips": "passed"})


def test_pdb_stops_at_the_failure_with_its_server_up(project):
    project.case("fails", "def test_it(triton):\n server = triton.serve()\n assert not server.is_ready()")
    project.write("commands", "p 'ready:', server.is_ready()\ncontinue\n")
    program = ("sh", "-c", 'exec "$0" "$@" <commands', *project.PROGRAM)
    ran = project.run("-k", "test_fails", "--pdb", program=program)
    assert "('ready:', True)" in ran.output and ran.only["verdict"] == "failed"
    assert json.loads((ran.folder / "run.json").read_text())["finished"]


def test_a_users_own_text_in_place_of_a_report_is_kept(project):
    project.case("mine", "def test_it(triton): assert triton.serve().is_ready()")
    project.run("-k", "test_mine")
    project.write("run/summary.md", "my notes")
    assert project.command("report", "run").code == 2 and (project.folder / "run/summary.md").read_text() == "my notes"
