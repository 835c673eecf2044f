"""A check is green only if something was judged and nothing else went wrong. All of these run on real servers."""

import re
import shutil

import pytest
from projects import CHECKOUT, waiver
from pytest_plugin.named_checks import HEADER, HELPERS, HIDDEN_ENDINGS, NOTHING_JUDGED, SAYS_WHAT_IT_DOES


def wanted_of(verdicts):
    return {name: re.match(r"not_run|not_applicable|[a-z]+", name)[0] for name in verdicts}


@pytest.mark.parametrize(
    "checks", [HIDDEN_ENDINGS, NOTHING_JUDGED, SAYS_WHAT_IT_DOES], ids=["hidden", "unjudged", "as_named"]
)
def test_each_check_gets_the_verdict_in_its_name(project, checks):
    project.write("helpers.py", HELPERS)
    project.case("earned", HEADER + checks)
    project.write("tritoncheck.toml", f"[timeouts]\nrequest = 5\n{waiver('earned')}")
    ran = project.run("-k", "test_earned", "-n", "2")
    assert len(ran.verdicts) >= checks.count("def test_")
    assert ran.verdicts == wanted_of(ran.verdicts)
    assert [name for name, result in ran.by_check.items() if result["symptom"] != name.startswith("known")] == []
    assert project.is_clean_within(20)


def test_a_check_that_swallows_its_deadline_is_an_error(project):
    swallows = "try: time.sleep(600)\n except BaseException: pass"
    project.case("late", f"def test_it(triton):\n assert triton.serve().is_ready()\n {swallows}")
    project.write("tritoncheck.toml", "[timeouts]\ncheck = 3")
    result = project.run("-k", "test_late.py").only
    assert result["verdict"] == "error" and "timeouts.check" in result["message"]


def test_python_may_not_ignore_asserts(project):
    project.write("helpers.py", HELPERS)
    project.case("it", "import helpers\ndef test_it(triton): helpers.check_ready(triton.serve(), wanted=False)")
    ran = project.run("-k", "test_it.py", env={"PYTHONOPTIMIZE": "1"})
    assert ran.code != 0 and "PYTHONOPTIMIZE" in ran.output and ran.junit_is_red


def test_a_run_that_tested_nothing_has_a_red_junit(project):
    project.case("later", '@needs(since="9.0")\ndef test_it(triton): pass')
    ran = project.run("-k", "test_later")
    assert ran.code == 1 and ran.junit_is_red


def test_an_engines_own_trouble_with_a_port_is_not_retried(project):
    once = f"os.path.exists('{project.folder}/tried') or (open('{project.folder}/tried', 'w'), taken())"
    model = project.model("m", start=once)
    model.write_text(model.read_text() + "def taken(): raise OSError(98, 'Address already in use')\n")
    result = project.run("--model-repository", "models", "-k", "configs_say").only
    assert (result["verdict"], result["retries"]) == ("failed", [])


def test_a_check_for_repositories_serves_the_repository(project):
    project.model("m", start="raise ValueError('cannot load')")
    project.case("mine", '@needs(repository="only")\ndef test_it(triton): assert triton.serve().is_ready()')
    result = project.run("--model-repository", "models", "-k", "test_mine").only
    assert result["verdict"] == "failed" and "cannot load" in result["message"]


def test_a_model_that_could_not_be_asked_is_an_error_even_beside_a_pass(project):
    project.model("m", "raise ValueError('no')")
    project.case("mine", '@needs(repository="only")\ndef test_it(triton): assert triton.serve().is_ready()')
    ran = project.run("--model-repository", "models", "-k", "test_mine or configs_say")
    assert (ran.code, sorted(ran.verdicts.values())) == (1, ["error", "passed"])


@pytest.fixture
def counter(project):
    folder = shutil.copytree(CHECKOUT / "examples/repository/counter", project.folder / "models/counter")

    def edit(name, old, new):
        assert old in (folder / name).read_text()
        (folder / name).write_text((folder / name).read_text().replace(old, new, 1))

    return edit


def under_load(project):
    return project.run("--model-repository", "models", "-k", "stay_right_under_load").only


def test_a_text_model_with_one_more_input_is_asked_once_that_is_given(project, counter):
    counter("config.pbtxt", "output", 'input [{ name: "tenant", data_type: TYPE_STRING, dims: [1] }]\noutput')
    result = under_load(project)
    assert result["verdict"] == "error" and "also requires tenant" in result["message"]
    project.write("tritoncheck.toml", '[requests.counter]\ntenant = "blue"')
    assert under_load(project)["verdict"] == "passed"


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("text.encode()[:10] + b' meteor' * 20 if self.full else text.encode()", "known"),
        ("1 / 0", "failed"),
        ("1 / 0 if self.full else text.encode()", "failed"),
        ("b'' if self.full else text.encode()", "failed"),
        ("b' meteor' * 20", "error"),
    ],
)
def test_a_waiver_for_loops_covers_nothing_else(project, counter, reply, verdict):
    counter("1/model.py", "        time.sleep(", "        self.full = len(requests) > 4\n        time.sleep(")
    counter("1/model.py", "text.encode()", reply)
    project.write("tritoncheck.toml", waiver("repeated_tokens"))
    assert under_load(project)["verdict"] == verdict


@pytest.mark.parametrize(
    ("check", "fault", "verdict"),
    [
        ("one_model", "wrong_gpu", "known"),
        ("one_model", "weights_on_cpu", "failed"),
        ("without_ucx_warnings", "leak_at_shutdown", "known"),
        ("without_ucx_warnings", "crash_at_shutdown", "failed"),
    ],
)
def test_a_waiver_of_a_packaged_case_covers_only_its_kind(project, check, fault, verdict):
    project.write("tritoncheck.toml", waiver("gpu_selection") + waiver("ucx_mpool"))
    assert project.run("-k", check, "--fault", fault).only["verdict"] == verdict


def test_no_packaged_case_takes_every_failure_for_its_symptom():
    assert [file.name for file in CHECKOUT.glob("cases/*/*.py") if "symptom(AssertionError" in file.read_text()] == []
