"""`compare` between two real releases, with models that behave otherwise on the newer one."""

import json

from comparing.comparisons import UNTIMED, WIDE_LIMITS, answer_of, compare, judge_again, states, waiver_of
from projects import waiver
from tensor_models import FLOATS, write_model

SAMPLED = "time.sleep(0.004)\n"
OWN = ("--model-repository", "models")


def test_a_healthy_upgrade_is_go_and_is_judged_again_from_its_folder(project):
    rounds = "return (x.astype('f2') * 3).astype('f4') if NEW else x * 3"
    write_model(project, "rounds", SAMPLED + rounds, f"{FLOATS} max_batch_size: 16 dynamic_batching {{}}")
    write_model(project, "leaks_on_both", "kept.append(b'x' * 32768)\nreturn x")
    untimed = UNTIMED.replace('"]', '[leaks_on_both:1]"]')
    project.write("tritoncheck.toml", untimed + WIDE_LIMITS)
    answer = compare(project, *OWN)
    assert answer["answer"] == "GO" and [entry["check"][:11] for entry in answer["inherited"]] == ["model_leaks"]
    assert "the same, to within" in answer["output"] and list(states(answer, "latency")) == ["rounds"]

    assert judge_again(project, untimed + "[tolerances]\nrounds = 0.00001")["answer"] == "NO-GO"
    assert states(judge_again(project, ""), "latency")["leaks_on_both"] == "unknown"
    assert judge_again(project, untimed + WIDE_LIMITS + "[tolerances]\nrounds = 0.01")["answer"] == "GO"

    project.write("tritoncheck.toml", untimed + 'require = []\nrepositories = ["models"]')
    stored = ("signoff", "out/candidate", "--baseline", "out/production")
    assert project.command(*stored).code == 1
    assert project.command(*stored, "--allow-inherited").code == 0
    for file in project.folder.glob("out/production/**/outputs-*"):
        file.unlink()
    lost = judge_again(project)
    assert lost["answer"] == "INCOMPLETE" and "cannot be read" in lost["output"]


def test_each_way_of_answering_otherwise_blocks_and_names_its_sample_and_place(project):
    bodies = {
        "scaled": "return x * (1.05 if NEW else 1)",
        "one_value": "return x + np.float32([0, 0, NEW and 0.54 < x[0] < 0.6, 0])",
        "refuses": "assert not NEW\nreturn x",
        "varies": "return x + np.random.rand(4).astype('f4') * NEW",
        "same": "return x",
    }
    for name, body in bodies.items():
        write_model(project, name, body)
    project.write("tritoncheck.toml", UNTIMED)
    answer = compare(project, *OWN, "-k", "model_answers")
    assert answer["answer"] == "NO-GO"
    assert states(answer, "answers") == dict.fromkeys(bodies, "worse") | {"same": "same"}
    assert "It differs in 2 of 8 samples. made-up sample" in answer["output"] and ", at [2]: 1." in answer["output"]


def test_a_waiver_for_nan_does_not_keep_the_other_values_from_being_compared(project):
    write_model(project, "m", "return np.float32([np.nan, 1, 1, 1]) * x * (-50 if NEW else 1)")
    project.write("tritoncheck.toml", UNTIMED + waiver("model_answers"))
    assert states(compare(project, *OWN, "-k", "model_answers"), "answers") == {"m": "worse"}


def test_a_slower_or_larger_model_blocks_until_its_limit_is_raised_or_it_is_waived(project):
    write_model(project, "larger", "kept[:] = kept or [b'x' * (NEW << 27)]\nreturn x")
    unbatched = "time.sleep(0.01 * (len(requests) if NEW else 1))"
    write_model(project, "unbatched", "return x", f"{FLOATS} max_batch_size: 16 dynamic_batching {{}}", after=unbatched)
    project.write("tritoncheck.toml", WIDE_LIMITS.replace("throughput_percent = 2000", "throughput_percent = 200"))
    answer = compare(project, *OWN, "-k", "model_answers")
    assert answer["answer"] == "NO-GO" and states(answer, "memory")["larger"] == "worse"
    assert states(answer, "throughput")["unbatched"] == "worse"

    lenient = judge_again(project, WIDE_LIMITS + waiver_of("memory", "larger"))
    assert states(lenient, "throughput")["unbatched"] == "changed"
    assert [each["of"]["name"] for each in lenient["differences"] if each["waived"]] == ["larger"]


def test_a_warm_up_passes_and_a_slow_batch_from_one_client_does_not(project):
    write_model(project, "warms_up", "kept.append(1)\ntime.sleep(0.1 * NEW * (len(kept) < 80))\nreturn x")
    write_model(project, "rows", "time.sleep(0.2 * NEW * (len(x) > 4))\nreturn x", f"{FLOATS} max_batch_size: 8")
    project.write("tritoncheck.toml", WIDE_LIMITS.replace("latency_percent = 2000", "latency_percent = 500"))
    answer = compare(project, *OWN, "-k", "model_answers")
    found = {(each["of"]["name"], each["part"]): each for each in answer["differences"] if each["aspect"] == "latency"}
    assert found["warms_up", "before its load"]["state"] == "changed" and found["warms_up", ""]["state"] != "worse"
    assert found["rows", "one sample"]["text"].startswith("for a batch of 8 rows")


def test_every_reply_is_judged_while_a_model_is_timed(project):
    project.write("tritoncheck.toml", WIDE_LIMITS)
    late = "kept.append(1)\nlate = NEW and len(kept) > 40\n"
    write_model(project, "wrong", late + "return -x if late else x")
    write_model(project, "refuses", late + "assert not late\nreturn x")
    write_model(project, "long_replies", late + "return x.repeat(20_000)", FLOATS[:-3] + "-1 }")  # over one read
    answer = compare(project, *OWN, "-k", "model_answers")
    assert states(answer, "answers") == {"wrong": "worse", "refuses": "worse", "long_replies": "same"}


def test_what_is_broken_or_varies_on_both_is_incomplete(project):
    write_model(project, "broken", "return x * np.nan")
    write_model(project, "varies", "return np.random.rand(4).astype('f4')")
    write_model(project, "mended", "return x * (1 if NEW else np.nan)")
    project.write("tritoncheck.toml", UNTIMED)
    answer = compare(project, *OWN, "-k", "model_answers")
    assert answer["answer"] == "INCOMPLETE" and "Fails on production too" in answer["output"]
    assert states(answer, "answers") == {"broken": "same", "varies": "unknown", "mended": "unknown"}


def test_a_repository_that_starts_on_neither_is_incomplete(project):
    write_model(project, "m").write_text("import absent")
    answer = compare(project, *OWN)
    assert answer["answer"] == "INCOMPLETE" and "Fails on production too" in answer["output"]


def test_a_model_that_the_baseline_never_asked_is_not_taken_for_a_new_one(project):
    write_model(project, "a")
    write_model(project, "b")
    project.run(*OWN, "--gpus", "none", "-k", "model_answers and a:1", report="before")
    project.run(*OWN, "--gpus", "none", "-k", "model_answers", report="after")
    project.command("signoff", "after", "--baseline", "before")
    answer = json.loads((project.folder / "after/signoff.json").read_text())
    assert states(answer, "answers") == {"a": "same", "b": "unknown"}


def test_an_upstream_bug_blocks_only_if_production_lacks_it(project):
    project.write("tritoncheck.toml", '[signoff]\nrequire = ["generate_drops_headers"]')
    answer = compare(project)
    assert answer["answer"] == "GO" and answer["inherited"]
    project.write("tritoncheck.toml", '[signoff]\nrequire = ["queue_timeout_late"]')
    assert compare(project, targets=("2.51", "2.43"))["answer"] == "NO-GO"


def test_what_the_policy_requires_by_feature_is_run(project):
    project.write("tritoncheck.toml", '[signoff]\nrequire = ["feature:namespaces"]')
    project.case(
        "ours",
        "def test_x(triton):\n    assert triton.serve().http('GET', '/v2').status == 200",
        "concerns=['namespaces']",
    )
    assert "ours.x" in compare(project)["passed"]


def test_bad_input_leaves_no_earlier_go(project):
    project.write("tritoncheck.toml", '[signoff]\nrequire = ["queue_timeout_late"]')
    assert (
        "GO: 2.51 (embedded, server 2.51.0); the two sides are the same"
        in compare(project, targets=["2.51"] * 2)["output"]
    )
    for wrong in (["2.51", "9.9"], ["2.51", "all"], ["2.51", "2.51", "models"], ["2.51", "2.51", "--fault", "stall"]):
        ran = project.command("compare", *wrong, "--report-dir", "out")
        assert ran.code == 2 and "Traceback" not in ran.output and not list(project.folder.glob("out/*.*"))


def test_bisect_finds_the_release_in_which_a_model_changed(project):
    write_model(project, "m", "return -x if NEW else x")
    releases = [word for release in ("2.46", "2.49", "2.51") for word in ("--triton", release)]
    ran = project.command("bisect", "--model-repository", "models", "--gpus", "none", *releases)
    assert ran.code == 0 and "regressed between 2.49 and 2.51" in ran.output


def test_without_a_gpu_a_model_of_no_kind_runs_on_the_cpu_and_one_that_needs_a_gpu_is_named(project):
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.write("tritoncheck.toml", UNTIMED)
    config = write_model(project, "m").parents[1] / "config.pbtxt"
    config.write_text(f'backend: "python" {FLOATS}')
    answer = answer_of(project, project.command("compare", "2.46", "2.51", *OWN, "--report-dir", "out"))
    assert answer["answer"] == "GO" and "with no GPU here, m ran on the CPU" in answer["output"]
    config.write_text(f'backend: "python" {FLOATS} instance_group {{ kind: KIND_GPU }}')
    assert "A GPU is needed by m." in project.run(*OWN, "--gpus", "none", "-k", "model_ready").output
