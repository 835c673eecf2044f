"""--model-repository, on repositories that owe nothing to the reference engine."""

import shutil

import pytest
from projects import CHECKOUT, RUNTIMES

PLACED, LOADED = "models_are_where_their_configs_say", "replies_stay_right_under_load"
ENSEMBLE = """
platform: "ensemble"
max_batch_size: 8
input [{ name: "x", data_type: TYPE_FP32, dims: [4] }]
output [{ name: "y", data_type: TYPE_FP32, dims: [4] }]
ensemble_scheduling { step [{ model_name: "scale", model_version: -1
  input_map { key: "x" value: "x" } output_map { key: "y" value: "y" } }] }
"""


@pytest.fixture
def repository(project):
    return shutil.copytree(CHECKOUT / "examples/repository", project.folder / "my models")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run(project, repository, check, *arguments):
    return project.run("--model-repository", repository, "-k", check, *arguments).only


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_healthy_repository_passes_on_one_server_and_is_left_untouched(project, repository, runtime):
    edit(repository / "scale/config.pbtxt", "gpus: [0]", "gpus: [0, 1], count: 2")
    project.write("my models/a_chain/config.pbtxt", ENSEMBLE)
    (repository / "a_chain/1").mkdir()
    project.write("elsewhere/weights", "w" * (2 << 20))
    (repository / "scale/1/weights").symlink_to("../../../elsewhere/weights")
    edit(
        repository / "scale/1/model.py",
        "        device = ",
        "        open(__file__[:-8] + 'weights')\n        device = ",
    )
    (project.folder / "link").symlink_to(repository)
    before = contents(repository)
    ran = project.run("--model-repository", "link", *RUNTIMES[runtime])
    assert ran.code == 0 and {result["verdict"] for result in ran.results} == {"passed"}
    assert len({result["evidence"][0] for result in ran.results}) == 1
    [placed] = [result for result in ran.results if (result["check"], result["model"]) == (PLACED, "scale")]
    assert sorted(p["wanted"] for p in placed["measurements"]["placements"]) == [[0], [0], [1], [1]]
    assert "only consistency" not in " ".join(ran.by_check[LOADED]["notes"])  # since it counts right alone
    assert contents(repository) == before


@pytest.mark.parametrize(
    ("edits", "verdict", "message"),
    [
        (
            [("config.pbtxt", "[0]", "[1]"), ("1/model.py", 'int(args["model_instance_device_id"])', "0")],
            "failed",
            "scale: wanted GPU 1, but 960 MiB of 960 MiB is on GPU 0",
        ),
        ([("config.pbtxt", "[0]", "[1]"), ("1/model.py", "1 << 30", "1 << 20")], "not_run", "too small to place"),
        ([("1/model.py", "import ctypes", "import missing_module")], "failed", "No module named 'missing_module'"),
        ([("1/model.py", "2 * x", "1 / 0")], "error", "[requests.scale]"),
        ([("config.pbtxt", '"python"', '"onnxruntime"')], "failed", "needs the onnxruntime backend"),
        ([("config.pbtxt", "size: 8", "size: ${size}")], "failed", "Expected integer"),
        (
            [("config.pbtxt", "max_b", 'parameters { key: "tokenizer_dir" value { string_value: "/nowhere" } } max_b')],
            "error",
            "names /nowhere",
        ),
    ],
)
def test_a_faulty_model_is_never_green(project, repository, edits, verdict, message):
    shutil.rmtree(repository / "counter")
    for name, old, new in edits:
        edit(repository / "scale" / name, old, new)
    result = run(project, repository, PLACED)
    assert result["verdict"] == verdict
    assert message in result["message"]


def test_a_refusal_of_the_users_own_request_is_a_failure(project, repository):
    edit(repository / "scale/1/model.py", "2 * x", "1 / 0")
    project.write("tritoncheck.toml", "[requests.scale]\nx = [1.5, 2, 3, 4]")
    result = run(project, repository, f"{PLACED} and scale")
    assert result["verdict"] == "failed" and "but got the error" in result["message"]
    assert "ZeroDivisionError" in next(project.folder.glob("run/private/*.txt")).read_text()


def test_a_text_model_that_loops_in_a_full_batch_fails_for_real(project, repository):
    shutil.rmtree(repository / "scale")
    edit(
        repository / "counter/1/model.py",
        "        time.sleep(",
        "        self.full = len(requests) > 4\n        time.sleep(",
    )
    edit(repository / "counter/1/model.py", "text.encode()", "b' meteor' * 20 if self.full else text.encode()")
    result = run(project, repository, LOADED)
    assert (result["verdict"], result["simulated"]) == ("failed", False)
    assert "repeats ' meteor'" in result["message"]


@pytest.mark.parametrize(("answer", "verdict"), [("3, 4", "passed"), ("Paris", "failed")])
def test_the_users_answers_are_held_against_the_baseline(project, repository, answer, verdict):
    shutil.rmtree(repository / "scale")
    project.write("tritoncheck.toml", f'[[prompts]]\nprompt = "1, 2,"\nanswer = "{answer}"')
    assert run(project, repository, LOADED)["verdict"] == verdict


def test_a_folder_can_be_mounted_where_a_config_expects_it(project, repository):
    shutil.rmtree(repository / "scale")
    project.write("words/list", "")
    edit(repository / "counter/1/model.py", "SECONDS_A_BATCH =", "open('/data/words/list')\nSECONDS_A_BATCH =")
    project.write("tritoncheck.toml", '[server]\nmounts = ["words:/data/words"]')
    assert run(project, repository, PLACED, *RUNTIMES["docker"])["verdict"] == "passed"
