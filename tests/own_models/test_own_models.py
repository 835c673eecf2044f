"""The `own_models` cases on real Triton. Each model is named for the verdict that it has to get."""

import json
import re
import shutil

import numpy as np
import pytest
from projects import CHECKOUT, RUNTIMES
from tensor_models import BATCHES, FLOATS, SEQUENCES, verdicts_by_model, write_model

OWN = ("--model-repository", "models", "--gpus", "none")
DECOUPLED = """
import numpy as np, triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            sender, x = request.get_response_sender(), request.inputs()[0].as_numpy()
            for step in range(%d):
                sender.send(pb.InferenceResponse([pb.Tensor("y", x + step)]))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
"""
BF16 = """
import triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse(request.inputs()) for request in requests]
"""
ENSEMBLE = f"""platform: "ensemble" {FLOATS}
ensemble_scheduling {{ step {{ model_name: "step" model_version: -1
input_map {{ key: "x" value: "x" }} output_map {{ key: "y" value: "y" }} }} }}"""


def named(verdicts):
    return {name: re.match(r"not_run|[a-z]+", name)[0] for name in verdicts}


def test_outputs_are_held_to_the_config(project):
    for name, body in {
        "passed": "return x * 2",
        "failed_nan": "return x * np.nan",
        "failed_infinite": "return x * np.inf",
        "failed_empty": "return x[:0]",
        "failed_other_type": "return np.zeros(7, np.int32)",
        "error_raises": "raise ValueError('no')",
        "failed_raises_on_a_given_sample": "raise ValueError('no')",
        "error_varies": "return np.random.rand(4).astype('f4')",
        "passed_varies_and_is_ignored": "return np.random.rand(4).astype('f4')",
        "passed_as_expected": "return x * 2.001",
        "failed_not_as_expected": "return x * 2.1",
        "passed_within_its_tolerance": "return x * 2.1",
    }.items():
        write_model(project, name, body)
    data = {"data": [{"x": [1, 2, 3, 4]}], "validation_data": [{"y": [2, 4, 6, 8]}]}
    project.write("data.json", json.dumps(data))
    given = [
        "failed_raises_on_a_given_sample",
        "passed_as_expected",
        "failed_not_as_expected",
        "passed_within_its_tolerance",
    ]
    requests = "".join(f'{name} = "data.json"\n' for name in given)
    tolerances = 'passed_within_its_tolerance = 0.1\npassed_varies_and_is_ignored = { y = "ignore" }'
    project.write("tritoncheck.toml", f"[requests]\n{requests}[tolerances]\n{tolerances}")
    ran = project.run(*OWN, "-k", "model_answers")
    verdicts = verdicts_by_model(ran, "model_answers")
    assert len(verdicts) == 12 and verdicts == named(verdicts)
    # On a busy machine, a cancellation can set off this release's own crash, and the next check gets a new server.
    crashes = sum(any("which this release is known to have" in note for note in each["notes"]) for each in ran.results)
    assert len({result["evidence"][0] for result in ran.results}) == 1 + crashes
    assert re.search(r"only made-up samples.*failed_nan", ran.output)


def test_every_kind_of_model_passes_every_case_on_one_server(project):
    write_model(
        project,
        "sequences",
        "state[key] = x + state.pop(key := request.correlation_id(), 0) * (~request.flags() & 1)\nreturn state[key]",
        f"{FLOATS} {SEQUENCES}",
    )
    write_model(project, "text", "return x", FLOATS.replace("FP32", "STRING") + BATCHES)
    write_model(project, "halves", "return x", FLOATS.replace("FP32", "FP16").replace("dims: 4", "dims: -1"))
    ragged = 'input { name: "x" data_type: TYPE_INT32 dims: -1 allow_ragged_batch: true }'
    optional = 'input { name: "z" data_type: TYPE_BOOL dims: 1 optional: true }'
    write_model(
        project,
        "ragged",
        "return x",
        f'{ragged} {optional} output {{ name: "y" data_type: TYPE_INT32 dims: -1 }} {BATCHES}',
    )
    write_model(project, "brain_floats", config=FLOATS.replace("FP32", "BF16").replace('"y"', '"x"')).write_text(BF16)
    for name, responses in (("decoupled", 3), ("silent", 0)):
        write_model(project, name, config=FLOATS + " model_transaction_policy { decoupled: true }").write_text(
            DECOUPLED % responses
        )
    write_model(project, "step")
    project.write("more/whole/config.pbtxt", ENSEMBLE)
    project.write("more/whole/1/.keep", "")
    ran = project.run(*OWN, "--model-repository", "more")
    assert ran.code == 0 and {result["verdict"] for result in ran.results if result["model"]} == {"passed"}
    assert len(verdicts_by_model(ran, "model_ready")) == 9 and len(verdicts_by_model(ran, "model_leaks")) == 8
    # On a busy machine, a cancellation can set off this release's own crash, and the next check gets a new server.
    crashes = sum(any("which this release is known to have" in note for note in each["notes"]) for each in ran.results)
    assert len({result["evidence"][0] for result in ran.results}) == 1 + crashes
    project.write("tritoncheck.toml", '[signoff]\nrequire = []\nrepositories = ["models", "more"]')
    assert project.command("signoff", "run").code == 0
    project.write("more/whole/1/.keep", "changed")
    assert project.command("signoff", "run").code == 3


def test_each_served_version_has_its_own_result(project):
    write_model(project, "a", "raise ValueError", FLOATS + " version_policy { all {} }")
    write_model(project, "a", config=FLOATS + " version_policy { all {} }", version=2)
    write_model(project, "b", config=FLOATS + " version_policy { specific { versions: [1, 3] } }")
    write_model(project, "c", "return x * np.nan")
    write_model(project, "c", version=10)
    ran = project.run(*OWN, "-k", "model_ready or model_answers")
    failed = {(r["case"], r["model"], r["model_version"]) for r in ran.results if r["verdict"] == "failed"}
    assert len(ran.results) == 10 and sum(result["verdict"] == "passed" for result in ran.results) == 7
    assert failed == {("model_answers", "a", "1"), ("model_ready", "b", "3"), ("model_answers", "b", "3")}
    waiver = '[[waivers]]\ncheck = "model_answers"\nmodel = "%s"\nreason = "known"\nowner = "us"\nexpires = 2999-01-01'
    for model, verdict in (("c", "failed"), ("a", "known")):
        project.write("tritoncheck.toml", waiver % model)
        assert project.run(*OWN, "-k", "model_answers and a:1").only["verdict"] == verdict


def test_rows_that_a_model_batches_by_itself_may_not_be_swapped(project):
    write_model(project, "failed", "return x[::-1].copy()", f"{FLOATS} max_batch_size: 4")
    any_length = f"{FLOATS.replace('dims: 4', 'dims: -1')} {BATCHES}"
    write_model(project, "failed_in_a_batch", "time.sleep(0.003)\nreturn x", any_length, after="answers.reverse()")
    write_model(project, "passed_takes_one_row", "return x[:1]", f"{FLOATS} max_batch_size: 4")
    write_model(
        project,
        "passed_sheds_load",
        "time.sleep(0.002)\nreturn x",
        f"{FLOATS} max_batch_size: 2 dynamic_batching {{ default_queue_policy {{ max_queue_size: 2 }} }}",
    )
    ran = project.run(*OWN, "-k", "model_batches or model_under_load")
    verdicts = verdicts_by_model(ran, "model_batches")
    assert len(verdicts) == 4 and verdicts == named(verdicts)
    assert verdicts_by_model(ran, "model_under_load") == {**verdicts, "failed": "passed"}


def test_a_cache_that_fills_is_no_leak_and_a_large_leak_is_stopped_early(project):
    write_model(project, "passed", "kept.append(os.urandom(65536))\ndel kept[:-600]\nreturn x")
    write_model(
        project,
        "failed",
        "kept.append(b'x' * (20 << 20))\nreturn x",
    )
    for name, leak in {
        "failed_for_each_batch": "kept.append(os.urandom(6500))",
        "failed_only_in_batches": "time.sleep(0.0005); len(requests) > 1 and kept.append(os.urandom(200_000))",
    }.items():
        write_model(project, name, "return x", f"{FLOATS} max_batch_size: 16 dynamic_batching {{}}", after=leak)
    ran = project.run(*OWN, "-k", "model_leaks")
    verdicts = verdicts_by_model(ran, "model_leaks")
    assert len(verdicts) == 4 and verdicts == named(verdicts)
    assert "would have shown" in ran.everything_written


def test_growth_that_a_soak_cannot_settle_is_not_a_pass(project):
    write_model(project, "m", "time.sleep(0.005)\nkept.append(os.urandom(65536))\nreturn x")
    result = project.run(*OWN, "-k", "model_leaks", "--soak", "1s").only
    assert result["verdict"] == "not_run" and "--soak" in result["message"]


def test_a_sample_that_does_not_fit_is_refused_before_any_server_starts(project):
    write_model(project, "m")
    (project.folder / "samples").mkdir()
    np.savez(project.folder / "samples/a.npz", x=np.ones(4))
    np.savez(project.folder / "samples/b.npz", x=np.ones(5))
    project.write("tritoncheck.toml", '[requests]\nm = "samples"')
    ran = project.run(*OWN)
    assert ran.code != 0 and "b.npz: x has the shape [5]" in ran.output and not (ran.folder / "servers").exists()


def test_the_server_sees_the_repository_as_production_would(project):
    body = """
    here = os.path.dirname(__file__)
    assert os.path.islink(here + "/weights") and os.path.isfile(here + "/../../labels.json")
    open(here + "/weights", "w").write("lost")
    return x
    """
    model = write_model(project, "m", body)
    project.write("models/labels.json", "[]")
    model.with_name("weights").symlink_to(weights := project.write("elsewhere/weights", "mine"))
    assert project.run(*OWN, "-k", "model_answers").only["verdict"] == "passed" and weights.read_text() == "mine"

    project.write("models/.git/HEAD", "")
    result = project.run(*OWN, "-k", "model_ready").only
    assert result["verdict"] == "failed" and ".git" in json.dumps(result)
    project.write("tritoncheck.toml", '[server]\nflags = ["--model-control-mode=explicit", "--load-model=m"]')
    assert project.run(*OWN, "-k", "model_ready").only["verdict"] == "passed"


def test_the_config_that_the_flags_name_is_the_one_that_counts(project):
    write_model(project, "m")
    project.write(
        "models/m/configs/big.pbtxt", f'backend: "python" {FLOATS} version_policy {{ specific {{ versions: [1, 2] }} }}'
    )
    project.write("tritoncheck.toml", '[server]\nflags = ["--model-config-name", "big"]')
    assert [result["verdict"] for result in project.run(*OWN, "-k", "model_ready").results] == ["passed", "failed"]


def test_a_text_model_may_not_answer_every_prompt_alike(project):
    tensors = """input { name: "text_input" data_type: TYPE_STRING dims: 1 }
    input { name: "max_tokens" data_type: TYPE_INT32 dims: 1 }
    output { name: "text_output" data_type: TYPE_STRING dims: 1 }"""
    model = write_model(project, "m", "return np.array([b'Internal error: CUDA out of memory'], dtype=object)", tensors)
    model.write_text(model.read_text().replace('"y"', '"text_output"'))
    ran = project.run(*OWN, "-k", "model_answers or repeated_tokens")
    assert [result["verdict"] for result in ran.results] == ["failed"] * 2 and "to every prompt" in ran.output


def on_a_gpu(project, gibibytes, execute="pass"):
    """The example's model, which holds memory through the CUDA driver."""
    shutil.copytree(CHECKOUT / "examples/repository/scale", project.folder / "models/scale", dirs_exist_ok=True)
    model = project.folder / "models/scale/1/model.py"
    code = model.read_text().replace("1 << 30", f"{gibibytes} << 30").replace("import ctypes", "import ctypes, time")
    model.write_text(code.replace("        inputs = [", f"        {execute}\n        inputs = ["))
    return ("--model-repository", "models", "--gpus", "sim:1")


def test_gpu_memory_that_grows_is_a_leak(project):
    take = "ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(8 << 20))"
    result = project.run(*on_a_gpu(project, 1, take), "-k", "model_leaks").only
    assert result["verdict"] == "failed" and "GPU memory grows by 8.0 MiB" in result["message"]


def test_a_pool_of_gpu_memory_does_not_hide_a_leak_for_long(project):
    take = "ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4 << 20))"
    late = f"self.served = getattr(self, 'served', 0) + 1; self.served > 1200 and {take}"
    assert project.run(*on_a_gpu(project, 1, late), "-k", "model_leaks").only["verdict"] == "failed"


def test_replies_are_judged_in_every_check_and_a_sequences_id_is_used_again(project):
    write_model(project, "wrong_later", "kept.append(1)\nreturn -x if 40 < len(kept) < 100 else x")
    forgets_nothing = "state[key] = x + state.get(key := request.correlation_id(), 0)\nreturn state[key]"
    write_model(project, "never_resets", forgets_nothing, f"{FLOATS} {SEQUENCES}")
    assert project.run(*OWN, "-k", "model_leaks and wrong_later").only["verdict"] == "failed"
    assert project.run(*OWN, "-k", "model_answers and never_resets").only["verdict"] == "error"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_an_embedded_release_gets_the_packages_that_are_named(project, runtime):
    write_model(project, "m", "import six\nreturn x")
    project.write("requirements.txt", "six")
    project.write("tritoncheck.toml", '[server]\npackages = "requirements.txt"')
    assert project.run(*OWN, "-k", "model_answers", *RUNTIMES[runtime]).only["verdict"] == "passed"


def test_a_soak_too_short_to_show_anything_is_no_pass(project):
    write_model(project, "m", "time.sleep(0.05)\nkept.append(os.urandom(65536))\nreturn x")
    assert project.run(*OWN, "-k", "model_leaks", "--soak", "0.1s").only["verdict"] == "not_run"


def test_an_ensemble_is_sent_sequences_if_a_step_takes_them(project):
    running_total = "state[{0}] = x + state.get({0}, 0) * (~request.flags() & 1)\ntime.sleep(0.001)\nreturn state[{0}]"
    for name, key in (("passed", "request.correlation_id()"), ("failed", "0")):
        write_model(project, f"{name}_step", running_total.format(key), f"{FLOATS} {SEQUENCES}")
        project.write(
            f"models/{name}/config.pbtxt", "max_batch_size: 4 " + ENSEMBLE.replace('"step"', f'"{name}_step"')
        )
        project.write(f"models/{name}/1/.keep", "")
    verdicts = verdicts_by_model(project.run(*OWN, "-k", "model_under_load"), "model_under_load")
    assert verdicts == {"passed": "passed", "failed": "failed"}


def test_memory_that_loading_has_freed_neither_hides_a_leak_nor_makes_it_look_slow(project):
    body = """
    if not state:  # enough freed memory to hide 1,700 requests
        state["above"] = [os.urandom(65536) for _ in range(1700)][-1]
    kept.append(os.urandom(65536))
    return x
    """
    write_model(project, "m", body)
    assert project.run(*OWN, "-k", "model_leaks").only["verdict"] == "failed"


def test_what_processes_hold_that_a_model_starts_later_is_counted(project):
    body = """
    import subprocess
    kept.append(1)
    if len(kept) % 10 == 0:
        files = [os.dup(0) for _ in range(20)]
        subprocess.Popen(["sleep", "600"], pass_fds=files)
        for file in files:
            os.close(file)
    return x
    """
    write_model(project, "m", body)
    result = project.run(*OWN, "-k", "model_leaks").only
    assert result["verdict"] == "failed" and "open files" in result["message"]


def test_a_version_of_a_step_that_no_ensemble_reaches_is_asked_by_itself(project):
    for name, pinned, reached, other in (("pinned", "1", 1, 2), ("newest", "-1", 2, 1)):
        for version, body in ((reached, "return x"), (other, "return x * np.nan")):
            write_model(project, f"{name}_step", body, FLOATS + " version_policy { all {} }", version=version)
        project.write(f"models/{name}/config.pbtxt", ENSEMBLE.replace('"step"', f'"{name}_step"').replace("-1", pinned))
        project.write(f"models/{name}/1/.keep", "")
    ran = project.run(*OWN, "-k", "model_answers")
    assert {(each["model"], each["model_version"]): each["verdict"] for each in ran.results} == {
        **{(name, "1"): "passed" for name in ("pinned", "newest")},
        **dict.fromkeys([("pinned_step", "2"), ("newest_step", "1")], "failed"),
    }


def test_a_known_race_fails_no_model_unless_the_server_dies_each_time(project):
    body = """
    time.sleep(0.1)
    deaths = {folder!r} + "/{name}-deaths"
    if request.is_cancelled() and open(deaths, "a").tell() < {times}:
        print(end="x", file=open(deaths, "a"), flush=True)
        os.kill(os.getppid(), 11)
    return x
    """
    for name, times in (("passed", 1), ("failed", 99)):
        write_model(project, name, body.format(folder=str(project.folder), name=name, times=times))
    ran = project.run(*OWN, "-k", "model_survives")
    assert verdicts_by_model(ran, "model_survives") == {"passed": "passed", "failed": "failed"}
    assert all("cancel_before_final_flag" in json.dumps(result) for result in ran.results)


def test_a_first_request_may_be_slow_and_only_the_outputs_that_are_due_must_come(project):
    write_model(project, "passed_builds_its_engine", "time.sleep(0 if kept else 2)\nkept.append(1)\nreturn x")
    write_model(project, "failed_hangs_later", "time.sleep(5 if kept else 0)\nkept.append(1)\nreturn x")
    write_model(project, "failed_once_whatever_the_input", "kept.append(1)\nassert len(kept) != 1\nreturn x")
    statistics = 'output { name: "z" data_type: TYPE_FP32 dims: 1 }'
    for name in ("passed_without_what_is_ignored", "failed_without_an_output"):
        write_model(project, name, config=f"{FLOATS} {statistics}")
    project.write(
        "tritoncheck.toml", '[timeouts]\nrequest = 1\n[tolerances]\npassed_without_what_is_ignored = { z = "ignore" }'
    )
    ran = project.run(*OWN, "-k", "model_answers")
    verdicts = verdicts_by_model(ran, "model_answers")
    assert len(verdicts) == 5 and verdicts == named(verdicts) and "(timeouts.request)" in ran.output
    assert 'put "failed_without_an_output" = { "z" = "ignore" } under [tolerances]' in ran.output
