"""Each side has its own repository, settings and names, so `compare` gates more than an image."""

import json
import shutil
import subprocess
import sys

import pytest
from comparing.comparisons import UNTIMED, WIDE_LIMITS, answer_of, compare, judge_again, states, waiver_of
from projects import CHECKOUT
from tensor_models import FLOATS, write_model

BOTH = ("--model-repository", "old", "--candidate-repository", "new")
SLOW_CASES = ["model_leaks", "model_survives", "server_stops"]
WITHOUT_SLOW_CASES = ("-k", f"not ({' or '.join(SLOW_CASES)})")


def write_plan(project, repository, is_for_the_new_release, seconds):
    code = write_model(project, "m", f"time.sleep({seconds})\nreturn x", repository=repository)
    code.write_text(code.read_text() + f"\nassert NEW == {is_for_the_new_release}, 'rebuild the plan'\n")


def test_a_plan_that_is_rebuilt_for_each_release(project):
    """It would not load on the other side. Its speed is held to production's all the same."""
    write_plan(project, "old", False, 0)
    write_plan(project, "new", True, 0.05)
    project.write("tritoncheck.toml", WIDE_LIMITS.replace("2000", "300"))
    answer = compare(project, *BOTH, "-k", "model_answers")
    assert answer["answer"] == "NO-GO" and states(answer, "latency") == {"m": "worse"} and not answer["failures"]
    write_plan(project, "new", True, 0)
    project.write("tritoncheck.toml", f"{WIDE_LIMITS}[signoff]\nleave_out = {json.dumps(SLOW_CASES)}")
    answer = compare(project, *BOTH, *WITHOUT_SLOW_CASES)
    assert answer["answer"] == "GO" and answer["baseline"]["what_differs"] == [
        "Triton",
        "the models' files (m/1/model.py)",
    ]


def test_models_pair_by_name_and_by_the_version_that_clients_get(project):
    for name in ("dropped", "ranker", "shifted", "retrained"):
        write_model(project, name, repository="old")
    write_model(project, "ranker_onnx", repository="new")
    write_model(project, "added", repository="new")
    write_model(project, "shifted", "return x * 2 + 1", version=2, repository="new")
    write_model(project, "retrained", version=2, repository="new")
    settings = f"""[signoff]
leave_out = {json.dumps([*SLOW_CASES, "model_under_load.is_as_fast_as_production"])}
[requests.ranker]
x = [1, 2, 3, 4]
[requests.dropped]
x = [1, 2, 3, 4]
[production]
triton = "2.51"
model_repository = "old"
[candidate]
triton = "2.51"
model_repository = "new"
names = {{ ranker = "ranker_onnx" }}
"""
    project.write("tritoncheck.toml", settings)
    answer = compare(project, *WITHOUT_SLOW_CASES, targets=[])
    assert states(answer, "answers") == {"ranker": "same", "shifted": "worse", "retrained": "same"}
    changed = dict.fromkeys(["ranker", "added", "shifted", "retrained"], "changed")
    assert states(answer, "interface") == {"dropped": "worse", **changed}
    assert judge_again(project, settings + waiver_of("interface", "dropped"))["answer"] == "NO-GO"
    accepted = judge_again(project, settings + waiver_of("interface", "dropped") + waiver_of("answers", "shifted"))
    by_chance = sum(
        each["aspect"] in ("start", "stop") and each["state"] == "changed" for each in accepted["differences"]
    )
    assert accepted["answer"] == "GO" and f"2 differences waived; {4 + by_chance} changes listed" in accepted["output"]


def test_a_config_or_a_variable_is_timed_against_the_other_sides(project):
    for repository, delay in (("old", 0), ("new", 50_000)):
        batches = f"{FLOATS} max_batch_size: 4 dynamic_batching {{ max_queue_delay_microseconds: {delay} }}"
        write_model(project, "delayed", "return x", batches, repository=repository)
        write_model(project, "scaled", "return x * int(os.environ['BY'])", repository=repository)
    settings = '[server]\nenv = { BY = "1" }\n[candidate]\nserver.env = { BY = "2" }\n'
    settings += WIDE_LIMITS.replace("latency_percent = 2000", "latency_percent = 300")
    project.write("tritoncheck.toml", settings)
    answer = compare(project, *BOTH, "-k", "model_answers", targets=["2.51"] * 2)
    assert states(answer, "latency")["delayed"] == states(answer, "answers")["scaled"] == "worse"
    assert answer["baseline"]["what_differs"] == ["the models' files (delayed/config.pbtxt)", "server.env.BY"]
    assert "ran with other settings" in judge_again(project, settings.replace('"2"', '"3"'))["output"]


def test_the_shards_of_a_comparison_are_signed_off_together(project):
    write_model(project, "a")
    project.write("tritoncheck.toml", UNTIMED)
    common = ("compare", "2.46", "2.51", "--gpus", "none", "--model-repository", "models")
    assert [project.command(*common, "--shard", f"{n}/2", "--report-dir", f"shards/{n}").code for n in (1, 2)] == [3, 3]
    assert answer_of(project, project.command("signoff", "shards", "--report-dir", "out"))["answer"] == "GO"


TIMED_ON_A_GPU = """
import json, pathlib
from tritoncheck.comparing.rounds import time_both
from tritoncheck.comparing.sides import read_sides
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.differences.speed import speed_differences
from tritoncheck.record.reading import read_run
from tritoncheck.record.sourced import SourcedResult

def model_in(folder):
    recorded = read_run(pathlib.Path(folder))
    [result] = recorded.results
    check = recorded.checks[result.id]
    return ModelVersion("models", [check], [SourcedResult(recorded.run, folder, None, check, result, "models")])

sides = read_sides({"production": "2.46", "candidate": "2.51"}, {"model_repository": ["models"], "gpus": "sim:1"})
pair = Pair(model_in("production"), model_in("candidate"))
rounds = time_both(sides, [pair], pathlib.Path("out/rounds"))
starts = list(dict.fromkeys(f"{each.side} {each.start}" for each in rounds))
print(json.dumps([starts, {each.aspect: each.state for each in speed_differences(pair, ModelRounds(rounds), {})}]))
"""


def test_servers_that_do_not_fit_on_a_gpu_together_take_turns_by_start(project):
    """Results on simulated GPUs do not count, so `compare` itself would not time them."""
    shutil.copytree(CHECKOUT / "examples/repository/scale", project.folder / "models/scale")
    model = project.folder / "models/scale/1/model.py"
    slower = """time.sleep(0.003 if hasattr(pb.MetricFamily, "HISTOGRAM") else 0)\n        inputs = ["""
    code = model.read_text().replace("1 << 30", "50 << 30").replace("import ctypes", "import ctypes, time")
    model.write_text(code.replace("inputs = [", slower))
    for side, release in (("production", "2.46"), ("candidate", "2.51")):
        options = ("--triton", release, "--side", side, "--model-repository", "models", "--gpus", "sim:1")
        project.run(*options, "-k", "model_leaks", report=side)
    said = subprocess.check_output([sys.executable, "-c", TIMED_ON_A_GPU], cwd=project.folder, env=project.env)
    starts, states_by_aspect = json.loads(said)
    assert starts == ["production 1", "candidate 1", "candidate 2", "production 2"]
    assert states_by_aspect["throughput"] == "worse" and project.is_clean_within(10)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ("", ["2.46"], "Give two targets"),
        ("", [], "one `triton` under [production]"),
        ("", ["2.46", "2.51", "--candidate-repository", "new"], "Only one side has models"),
        ('[candidate]\nnames = { mm = "m" }', ["2.46", "2.51", *BOTH], "production has no model 'mm'"),
        ('[candidate]\nnames = { m = "n" }', ["2.46", "2.51", *BOTH], "candidate has no model 'n'"),
        ('[production]\nnames = { m = "m" }', ["2.46", "2.51", *BOTH], "unknown key 'production.names'"),
        ("[tolerances]\nmm = 0.1", ["2.46", "2.51", *BOTH], "Did you mean 'm'?"),
        ("", ["2.46", "2.51", *BOTH, "--samples", "nest"], "Did you mean --samples "),
        ("[signoff.limits]\nthroughput = 5", ["2.46", "2.51", *BOTH], "Did you mean 'throughput_percent'?"),
        (waiver_of("speed", "m"), ["2.46", "2.51", *BOTH], "'speed' is nothing that is compared"),
    ],
)
def test_what_cannot_be_compared_is_refused(project, settings, arguments, message):
    for repository in ("old", "new"):
        write_model(project, "m", repository=repository)
    project.write("nest/samples/m.json", "[1, 2, 3, 4]")
    project.write("tritoncheck.toml", settings)
    ran = project.command("compare", *arguments)
    assert ran.code == 2 and message in ran.output and not (project.folder / "reports").exists()


def test_samples_that_no_longer_fit_the_candidate_are_no_bad_input(project):
    for repository, dims in (("old", "dims: 4"), ("new", "dims: 3")):
        write_model(project, "narrowed", config=FLOATS.replace("dims: 4", dims), repository=repository)
        write_model(project, "kept", repository=repository)
    project.write("tritoncheck.toml", UNTIMED + "[requests.narrowed]\nx = [1, 2, 3, 4]")
    sides = "--model-repository=old", "--candidate-repository=new"
    answer = compare(project, *sides, "-k", "model_ready or model_answers", targets=("2.51", "2.51"))
    assert answer["answer"] == "NO-GO" and states(answer, "interface")["narrowed"] == "worse"
    assert states(answer, "answers")["kept"] == "same"


def test_labels_and_a_recorded_clients_version_are_held_to_productions(project):
    labelled = FLOATS.removesuffix("}") + 'label_filename: "labels.txt" }'
    maps = 'input_map { key: "x" value: "x" } output_map { key: "y" value: "y" }'
    step = f'step {{ model_name: "step" model_version: -1 {maps} }}'
    ensemble = f'platform: "ensemble" {FLOATS} ensemble_scheduling {{ {step} }}'
    for repository, labels, version in (("old", "cat\ndog\n", 1), ("new", "dog\ncat\n", 2)):
        write_model(project, "step", config=labelled, repository=repository)
        project.write(f"{repository}/step/labels.txt", labels)
        project.write(f"{repository}/pets/config.pbtxt", ensemble)
        project.write(f"{repository}/pets/1/empty", "")
        write_model(project, "pinned", config=labelled, version=version, repository=repository)
        project.write(f"{repository}/pinned/labels.txt", "cat\ndog\n")
    project.write("samples/pinned.json", '{"way_in": "generate", "requests": [{"x": [1, 2, 3, 4]}], "version": "1"}')
    project.write("tritoncheck.toml", UNTIMED)
    answer = compare(project, *BOTH, "--samples", "samples", "-k", "model_ready or model_answers")
    worse = {(each["of"]["name"], each["part"]) for each in answer["differences"] if each["state"] == "worse"}
    assert worse == {("pets", "labels of y"), ("pinned", "versions")}
    assert "the models' files (pinned/1/model.py, pinned/2/model.py, step/labels.txt)" in answer["output"]
