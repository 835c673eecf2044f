"""A model that does not load fails its own checks and its ensembles', and the other models are judged as usual."""

import pytest

ENSEMBLE = """
platform: "ensemble"
input { name: "x" data_type: TYPE_INT32 dims: 1 }
output { name: "y" data_type: TYPE_INT32 dims: 1 }
ensemble_scheduling { step { model_name: "bad" model_version: -1
  input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } } }
"""
WHOLE = '@needs(repository="only")\ndef test_whole(triton): assert triton.serve().is_ready()'
NOTE = "The repository as a whole does not start. It was served without bad."


def run(project, words="model_ready and good", *options):
    return project.run("--model-repository", "models", "-k", words, *options)


def starts(project):
    return [path.read_text() for path in project.folder.glob("run/servers/*/command.txt")]


@pytest.fixture
def one_bad(project):
    project.model("good")
    project.model("bad", start="raise ValueError('no weights')")


@pytest.mark.parametrize("in_turn", [False, True])
def test_each_model_fails_with_its_own_cause_on_one_server(project, one_bad, in_turn):
    project.model("also_bad", start="import absent_module")
    project.model("misspelt", config="no_such_field: 1")
    project.model("wrong", body="raise KeyError('a sample')")
    project.write("models/chain/config.pbtxt", ENSEMBLE)
    (project.folder / "models/chain/1").mkdir()
    project.write("models/lacking/config.pbtxt", 'backend: "tensorflow"')
    flags = [] if in_turn else ["--model-control-mode=poll"]  # two of these models may take a GPU
    project.write("tritoncheck.toml", f"server.flags = {flags}\n[requests.wrong]\nx = [7]")
    project.case("a_whole", WHOLE)

    ran = run(project, "model_ready or model_answers or whole", "--gpus", "sim:1")

    passed = {(result["case"], result["model"]) for result in ran.results if result["verdict"] == "passed"}
    assert passed == {("model_ready", "good"), ("model_answers", "good"), ("model_ready", "wrong")}
    assert ran.code == 1 and {result["verdict"] for result in ran.results} == {"passed", "failed"}
    causes = {"bad": "no weights", "also_bad": "absent_module", "misspelt": "no_such_field", "lacking": "tensorflow"}
    for result in ran.results:
        if own := causes.get("bad" if result["model"] == "chain" else result["model"]):
            told = result["message"] + (result["diagnosis"]["line"] or "")
            assert [cause for cause in causes.values() if cause in told] == [own]
    assert all(cause in ran.by_check["whole"]["message"] for cause in causes.values())
    assert ["--model-control-mode=explicit" in command for command in starts(project)] == [in_turn]
    [details] = project.folder.glob("run/private/model_answers*wrong*.txt")
    assert "KeyError" in details.read_text().partition("Cause:")[2].splitlines()[0]  # and not a failed load
    assert "KeyError" not in ran.output


def test_a_run_of_a_good_model_says_that_the_repository_does_not_start(project, one_bad):
    ran = run(project)
    assert (ran.only["verdict"], ran.only["notes"]) == ("passed", [NOTE]) and NOTE in ran.output
    assert sorted("--exit-on-error=false" in command for command in starts(project)) == [False, True]


@pytest.mark.parametrize(
    ("name", "text"),
    [("models/.git/HEAD", ""), ("tritoncheck.toml", '[server]\nflags = ["--model-load-thread-count=many"]')],
)
def test_a_start_that_fails_for_another_reason_too_fails_everything(project, one_bad, name, text):
    project.write(name, text)
    assert run(project).only["verdict"] == "failed"


def test_a_crash_fails_everything(project):
    project.model("good")
    project.model("bad", start="os.kill(os.getppid(), 9)")
    assert "died of SIGKILL" in run(project).only["message"] and len(starts(project)) == 1


def test_a_model_that_loads_only_the_second_time_is_not_green(project, one_bad):
    tried = project.scratch / "tried"
    project.model("good", start=f"assert os.path.exists('{tried}') or open('{tried}', 'w').close()")
    assert run(project).only["verdict"] == "failed"
