import hashlib
from pathlib import Path

import pytest
from reporting.records import IMAGE, NEXT_IMAGE, entry, write

BOTH_ENGINES = IMAGE.model_copy(update={"engines": {"vllm": "0.5", "trtllm": "0.14"}})
NO_ENGINE = IMAGE.model_copy(update={"engines": {"reference": "1"}})


def run(*entries, name="run", **fields):
    return write(Path(name), *entries, **fields)


@pytest.mark.parametrize(
    ("verdict", "fields", "answer"),
    [
        ("passed", {}, "GO"),
        ("not_applicable", {}, "GO"),
        ("failed", {}, "NO-GO"),
        ("failed", {"symptom": False}, "NO-GO"),
        ("known", {"affected": True}, "NO-GO"),
        ("passed", {"simulated": True}, "INCOMPLETE"),
        ("failed", {"simulated": True}, "INCOMPLETE"),
        ("not_applicable", {"simulated": True}, "INCOMPLETE"),
        ("not_applicable", {"missing_backend": True}, "INCOMPLETE"),
        ("not_run", {}, "INCOMPLETE"),
        ("not_run", {"race_missed": True}, "INCOMPLETE"),
        ("error", {}, "INCOMPLETE"),
        ("unplanned", {}, "INCOMPLETE"),
        ("lost", {}, "INCOMPLETE"),
    ],
)
def test_what_one_required_check_makes_of_the_answer(signoff, verdict, fields, answer):
    done = signoff(run(entry("a.x"), entry("b.x", verdict, **fields)))
    assert done.answer == answer
    assert done.output.startswith(f"{answer}: ")


def test_a_gap_comes_with_the_command_that_fills_it(signoff):
    done = signoff(run(entry("a.x"), entry("b.x", "unplanned"), entry("c.x", "unplanned")))
    assert f"$ tritoncheck run --triton {IMAGE.name} -k 'b or c'" in done.output


@pytest.mark.parametrize("policy", ['require = ["A"]', 'require = ["a.x"]', 'leave_out = ["mig", "gone"]'])
def test_the_policy_can_leave_a_case_out_and_the_answer_says_so(signoff, policy):
    done = signoff(run(entry("a.x"), entry("mig.x", "failed")), policy=f"[signoff]\n{policy}")
    assert (done.answer, done.saved["left_out"]) == ("GO", ["mig"])
    assert "the policy leaves it out: mig.x" in done.output


def test_a_mistyped_or_empty_requirement_is_never_go(signoff):
    folder = run(entry("gpu_selection.x"))
    done = signoff(folder, policy='[signoff]\nrequire = ["gpu_selection", "gpu_selecton"]')
    assert done.answer == "INCOMPLETE" and "Did you mean 'gpu_selection'?" in done.output
    assert "requires no check" in signoff(folder, policy="[signoff]\nrequire = []").output


def test_each_real_engine_is_required_unless_the_policy_names_some(signoff):
    folder = run(entry("llm.x", engine="vllm"), entry("llm.x", "unplanned", engine="trtllm"), targets=[BOTH_ENGINES])
    assert signoff(folder).answer == "INCOMPLETE"
    done = signoff(folder, policy='[signoff]\nengines = ["vllm"]')
    assert (done.answer, done.saved["left_out"]) == ("GO", ["the engine trtllm"])


@pytest.mark.parametrize("engine", ["trtllm", "reference"])
def test_an_engine_that_the_policy_names_must_be_there_and_real(signoff, engine):
    folder = run(entry("a.x"), targets=[NO_ENGINE])
    assert signoff(folder, policy=f'[signoff]\nengines = ["{engine}"]').answer == "INCOMPLETE"


@pytest.mark.parametrize("verdict", ["passed", "not_applicable"])
def test_the_reference_engine_cannot_fill_an_llm_case(signoff, verdict):
    done = signoff(run(entry("llm.x", verdict, engine="reference"), targets=[NO_ENGINE]))
    assert done.answer == "INCOMPLETE" and "no real engine" in done.output


@pytest.mark.parametrize("gap", ["not_run", "error", "unplanned"])
def test_two_runs_fill_each_others_gaps(signoff, gap):
    first, second = run(entry("a.x"), entry("b.x", gap)), run(entry("a.x", gap), entry("b.x"), name="second")
    assert signoff(first, second).answer == "GO"


def test_a_pass_never_cancels_a_failure(signoff):
    failed, passed = run(entry("a.x", "failed")), run(entry("a.x"), name="later", night=1)
    assert signoff(failed, passed).answer == signoff(passed, failed).answer == "NO-GO"


def test_nothing_fills_a_lost_result_even_of_a_check_that_is_not_required(signoff):
    killed, whole = run(entry("a.x"), entry("b.x", "lost")), run(entry("a.x"), entry("b.x"), name="whole")
    assert signoff(killed, whole, policy='[signoff]\nrequire = ["a"]').answer == "INCOMPLETE"


@pytest.mark.parametrize("extra", ['{"id": "torn', entry("a.x")[1].model_dump_json(), "{}"])
def test_a_record_with_a_line_too_many_is_not_go(signoff, extra):
    results = run(entry("a.x")) / "results.jsonl"
    results.write_text(results.read_text() + extra)
    done = signoff("run")
    assert done.answer == "INCOMPLETE" and "line 2" in done.output


@pytest.mark.parametrize("how", [{"fault": "stall"}, {"backends": {"vllm": "/fix"}}, {"model_repository": "/models"}])
def test_a_run_of_something_else_fills_no_gap(signoff, how):
    assert signoff(run(entry("a.x", "error")), run(entry("a.x"), name="other", **how)).answer == "INCOMPLETE"


def test_runs_of_different_digests_do_not_combine_unless_one_is_chosen(signoff):
    runs = run(entry("a.x", "error")), run(entry("a.x"), name="next", targets=[NEXT_IMAGE])
    done = signoff(*runs)
    assert done.answer is None and "sha256:aaa" in done.output and "sha256:bbb" in done.output
    assert signoff(*runs, "--triton", "sha256:aaa").answer == "INCOMPLETE"
    assert signoff(*runs, "--triton", "sha256:bbb").answer == "GO"
    assert "None of these runs tested 2.46" in signoff(*runs, "--triton", "2.46").output


def install(digest):
    return IMAGE.model_copy(update={"name": "/opt/tritonserver", "kind": "install", "digest": digest})


def test_a_run_in_a_pod_counts_for_the_image_that_it_was_built_on(signoff):
    pod = run(entry("a.x", target="/opt/tritonserver"), name="pod", targets=[install("nvcr.io/x@sha256:aaa")])
    assert signoff(pod, run(entry("a.x", "not_run"))).answer == "GO"


def test_an_install_with_no_digest_stands_alone(signoff):
    first, second = (run(entry("a.x", target="/opt/tritonserver"), name=n, targets=[install(None)]) for n in "ab")
    assert signoff(first).answer == "GO"
    assert "no digest to match it by" in signoff(first, second).output
    assert not (first / "signoff.md").exists()


def test_a_rerun_fills_a_run_whose_image_could_not_be_pulled(signoff):
    unpulled = IMAGE.model_copy(update={"digest": None, "engines": {}, "problem": "pull refused"})
    broken = run(entry("llm.x", "error", uses_engine=True), targets=[unpulled])
    assert signoff(broken).answer == "INCOMPLETE"
    assert signoff(broken, run(entry("llm.x", engine="vllm"), name="rerun")).answer == "GO"


@pytest.mark.parametrize(
    ("verdict", "path", "answer"),
    [
        ("passed", "prod", "GO"),
        ("passed", "staging", "INCOMPLETE"),
        ("not_applicable", "prod", "INCOMPLETE"),
        ("unplanned", "prod", "INCOMPLETE"),
        ("failed", "prod", "NO-GO"),
        ("failed", "staging", "NO-GO"),
    ],
)
def test_a_required_repository_needs_its_own_passes(signoff, tmp_path, verdict, path, answer):
    stock = run(entry("a.x", any_model=True), entry("b.x"))
    entries = entry("a.x", verdict, any_model=True), entry("b.x", "unplanned")
    own = run(*entries, name="own", model_repository=str(tmp_path / path), repository_digest=path)
    assert signoff(stock, own, policy='[signoff]\nrepositories = ["prod"]').answer == answer


def test_a_check_that_only_suits_repositories_is_required_only_of_them(signoff, tmp_path):
    entries = entry("a.x", "not_applicable"), entry("a.own", engine="repository", any_model=True)
    runs = run(entry("a.x")), run(*entries, name="own", model_repository=str(tmp_path / "prod"), repository_digest="1")
    assert signoff(*runs).answer == "GO"
    assert signoff(*runs, policy='[signoff]\nrepositories = ["prod"]').answer == "GO"
    assert signoff(*runs, policy='[signoff]\nrequire = ["a.own"]').answer == "INCOMPLETE"


def test_every_parameter_of_a_check_is_required(signoff):
    uncollected = run(entry("a.x", "unplanned"))
    http = run(entry("a.x[http]"), entry("a.x[grpc]", "unplanned"), name="http")
    grpc = run(entry("a.x[http]", "unplanned"), entry("a.x[grpc]"), name="grpc")
    policy = '[signoff]\nrequire = ["a.x"]'
    assert signoff(uncollected, http, policy=policy).answer == "INCOMPLETE"
    assert signoff(uncollected, http, grpc, policy=policy).answer == "GO"


def test_the_saved_answer_has_the_digest_hardware_policy_and_hashes_but_no_other_setting(signoff):
    folder = run(entry("a.x"))
    signoff(folder, policy='[signoff]\nrequire = ["a"]\n[server.env]\nHF_TOKEN = "hf_secret"')
    hashes = [hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in ("run.json", "results.jsonl")]
    for name in ("signoff.json", "signoff.md"):
        saved = (folder / name).read_text()
        assert all(fact in saved for fact in ["sha256:aaa", "H100", "require", *hashes])
        assert "hf_secret" not in saved
