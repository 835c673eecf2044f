"""What a sign-off makes of a stored comparison: waivers, failures that production has too, and its files."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from differences.stored import CHECKS, MIB, Model, growing, running, turns, write_comparison, write_models
from reporting.records import IMAGE, NEXT_IMAGE, entry

from tritoncheck.record.holdings import Holdings
from tritoncheck.record.schema import ServerSetup
from tritoncheck.settings.file import load_settings
from tritoncheck.settings.recorded import setup_of

OTHER = [{"y": [1.0, 2.0]}, {"y": [3.0, 5.5]}]
TIMING = "model_under_load.is_as_fast_as_production"
CORPUS = {"there": {"model_repository": None}, "here": {"model_repository": None}, "repositories": None}
UPSTREAM = {"reports": ["https://example.org/1"], "symptom_blocks_failed": ["test_a.py:9"]}


def waiver(**fields):
    terms = {"reason": "accepted", "owner": "serving team", **fields}
    expires = terms.pop("expires", "2999-01-01")
    return "\n".join(
        ["[[waivers]]", f"expires = {expires}", *(f'{name} = "{value}"' for name, value in terms.items()), ""]
    )


def junit():
    tests = ElementTree.parse("out/junit.xml").iter("testcase")
    return {test.get("name"): next((child.tag for child in test), None) for test in tests}


@pytest.mark.parametrize(
    ("fields", "answer", "note"),
    [
        ({"difference": "latency"}, "GO", "1 difference waived"),
        ({"difference": "latency", "model": "m", "release": "2.51"}, "GO", "Waived: accepted (serving team"),
        ({"check": TIMING}, "GO", "1 difference waived"),
        ({"check": f"{TIMING}[m:1]"}, "GO", "1 difference waived"),
        ({"check": TIMING, "gpu": "A100"}, "NO-GO", "does not apply here: it is for gpu a100."),
        ({"difference": "latency", "model": "other"}, "NO-GO", "names no model of this comparison"),
        ({"difference": "throughput"}, "NO-GO", "is not needed here"),
        ({"difference": "latency", "release": "2.52"}, "NO-GO", "does not apply here: it is for release 2.52."),
        ({"difference": "latency", "expires": "2020-01-01"}, "NO-GO", "expired on 2020-01-01"),
    ],
)
def test_a_waiver_covers_only_the_difference_that_it_names(compared, fields, answer, note):
    done = compared([Model()], [Model(seconds=0.02)], waiver(**fields))
    assert done.answer == answer and note in done.said
    assert junit()["latency[m:1]"] == ("skipped" if answer == "GO" else "failure")
    assert ("The waiver for" in done.said) == (answer != "GO")


def test_a_waiver_for_a_difference_settles_an_unknown_one_and_covers_no_failed_check(compared):
    accepted = waiver(difference="answers")
    assert compared([Model()], [Model(samples="others")], accepted).answer == "GO"
    assert compared([Model()], [Model(outputs=OTHER, verdicts={"model_answers": "failed"})], accepted).answer == "NO-GO"


def test_a_waiver_for_a_check_does_not_keep_its_outputs_from_being_compared(compared):
    failing, accepted = {"verdicts": {"model_answers": "failed"}}, waiver(check="model_answers")
    assert compared([Model(**failing)], [Model(**failing)], accepted).answer == "GO"
    assert junit()["model_answers.outputs_are_as_declared[m:1] on /models"] == "skipped"
    assert compared([Model(**failing)], [Model(outputs=OTHER, **failing)], accepted).answer == "NO-GO"


def test_the_printed_waivers_reach_go_and_are_on_the_page(compared, signoff):
    done = compared([Model(), Model("old")], [Model(outputs=OTHER, seconds=0.02)])
    assert done.paste.count("[[waivers]]") == 3 and "[[waivers]]" in Path("out/index.html").read_text()
    assert "Differences: 3 worse, " in done.output and signoff("out", policy=done.paste).answer == "NO-GO"
    assert signoff("out", policy=done.paste.replace("TODO", "ours")).answer == "GO"


def test_the_policy_leaves_out_the_timing_or_the_answers_of_one_model(compared):
    sides = [Model(), Model("b")], [Model(seconds=1, seconds_under_load=1), Model("b", outputs=OTHER)]
    names = [f"{TIMING}[m:1]", "model_answers.outputs_are_as_declared[b:1]"]
    assert [compared(*sides, f"[signoff]\nleave_out = {[name]}").answer for name in names] == ["NO-GO"] * 2
    done = compared(*sides, f"[signoff]\nleave_out = {names}")
    left_out = done.output.partition("Since the policy leaves it out:")[2].partition("\n  - ")[0]
    assert done.answer == "GO" and "answers of b" in left_out
    assert "latency; throughput; stalls; first_response of m" in left_out
    assert "leave_out names" not in done.said


def leaking(kib, verdict="failed", **fields):
    return [Model(holdings=growing(kib << 10), verdicts={"model_leaks": (verdict, fields)})]


@pytest.mark.parametrize(
    ("before", "after", "answer"),
    [
        (leaking(100), leaking(125), "GO"),
        (leaking(100), leaking(126), "NO-GO"),
        (leaking(0, "passed"), leaking(100), "NO-GO"),
        (leaking(7, "passed"), leaking(40), "NO-GO"),
        (leaking(31, "passed"), leaking(33), "GO"),
        ([Model()], leaking(100), "NO-GO"),
        (leaking(100), leaking(100, "not_run"), "GO"),
        (leaking(100), leaking(200, "not_run"), "NO-GO"),
        (leaking(100), leaking(100, "error"), "INCOMPLETE"),
        (leaking(100), leaking(100, "not_run", simulated=True), "INCOMPLETE"),
        (leaking(100), leaking(0), "NO-GO"),
        (leaking(100), leaking(100, symptom=False), "INCOMPLETE"),
    ],
)
def test_a_leak_is_inherited_only_if_it_is_about_as_fast_as_productions(compared, before, after, answer):
    done = compared(before, after)
    assert done.answer == answer and bool(done.saved["inherited"]) == (answer == "GO")


@pytest.mark.parametrize(
    ("before", "after", "answer"),
    [
        (UPSTREAM, UPSTREAM, "GO"),
        (UPSTREAM | {"symptom": False}, UPSTREAM, "NO-GO"),
        (UPSTREAM, UPSTREAM | {"symptom": False}, "NO-GO"),
        (UPSTREAM, UPSTREAM | {"symptom_blocks_failed": ["test_a.py:20"]}, "NO-GO"),
        (UPSTREAM | {"simulated": True}, UPSTREAM, "NO-GO"),
        (UPSTREAM | {"case_digest": "mine"}, UPSTREAM | {"case_digest": "mine"}, "NO-GO"),
        ({}, {}, "GO"),
    ],
)
def test_only_an_upstream_bug_with_the_same_symptom_is_inherited(compared, before, after, answer):
    done = compared([entry("a.x", "failed", **before)], [entry("a.x", "failed", **after)], **CORPUS)
    assert done.answer == answer and junit()["a.x"] == ("skipped" if answer == "GO" else "failure")


def test_runs_that_were_not_one_comparison_inherit_only_if_asked_to(compared, signoff):
    compared([entry("a.x", "failed", **UPSTREAM)], [entry("a.x", "failed", **UPSTREAM)], **CORPUS)
    runs = "out/candidate", "--baseline", "out/production"
    assert signoff(*runs).answer == "NO-GO" and signoff(*runs, "--allow-inherited").answer == "GO"


def test_a_model_that_fails_on_both_sides_could_not_be_compared(compared):
    def failing(*cases, missing=(), **fields):
        return [Model(verdicts=dict.fromkeys(cases, ("failed", UPSTREAM | fields)) | dict.fromkeys(missing))]

    done = compared(failing("model_under_load"), failing("model_under_load"))
    assert done.answer == "INCOMPLETE" and "Fails on production too" in done.said
    assert compared(failing("model_ready"), failing("model_under_load")).answer == "NO-GO"
    never_loaded = failing("model_ready", "model_answers", "model_leaks", missing=["model_under_load"])
    assert compared(never_loaded, failing("model_under_load", symptom=False)).answer == "INCOMPLETE"
    assert compared(never_loaded, failing("model_under_load")).answer == "NO-GO"
    assert (
        compared(failing("model_ready", missing=["model_leaks"]), failing("model_leaks", symptom=False)).answer
        == "NO-GO"
    )
    new_and_broken = Model("new", verdicts={"model_ready": ("failed", {"symptom": False})})
    assert compared([Model()], [Model(), new_and_broken]).answer == "NO-GO"


@pytest.mark.parametrize(
    ("there", "here", "differs"),
    [
        ({}, {}, []),
        ({}, {"targets": [NEXT_IMAGE]}, ["Triton"]),
        ({"repository_digest": "sha256:0"}, {}, ["the models' files"]),
        (
            {"repository_digest": "sha256:0", "file_marks": {"m/config.pbtxt": "a", "m/1/model.py": "b", "m/old": "c"}},
            {"file_marks": {"m/config.pbtxt": "a", "m/1/model.py": "d"}},
            ["the models' files (m/1/model.py, m/old)"],
        ),
        ({"repository_digest": "sha256:0"}, {"file_marks": {"m/config.pbtxt": "a"}}, ["the models' files"]),
        ({}, {"backends": {"python": "patch"}}, ["the backend python"]),
        ({"setup": ServerSetup(env={"A": "1"})}, {"setup": ServerSetup(env={"A": "2"})}, ["server.env.A"]),
        (*({"setup": ServerSetup(mounts=["/data"], mounted_hash=source)} for source in "ab"), ["server.mounts"]),
        ({"setup": ServerSetup(tolerances='{"m": 0.1}')}, {}, []),
    ],
)
def test_the_answer_says_what_differs_between_the_sides(compared, there, here, differs):
    done = compared([Model()], [Model()], there=there, here={"targets": [IMAGE], **here})
    assert done.answer == "GO" and done.saved["baseline"]["what_differs"] == differs
    assert ("the two sides are the same" in done.headline) == (not differs)


def test_each_side_is_held_to_its_own_table_of_todays_file(compared, signoff):
    policy = 'model = "a/b"\n[production]\nserver.ranks = 1\n[candidate]\nserver.ranks = 2\n'
    Path("tritoncheck.toml").write_text(policy)
    there, here = ({"setup": setup_of(load_settings(Path.cwd(), side))} for side in ("production", "candidate"))
    assert compared([Model()], [Model()], policy, there=there, here=here).answer == "GO"
    for edited, side in ((policy.replace("= 1", "= 4"), "production"), (policy.replace("= 2", "= 4"), "candidate")):
        assert f"out/{side}/models ran with other settings" in signoff("out", policy=edited).said
    alone = policy + '[signoff]\nrequire = []\nrepositories = ["/models"]'
    assert [signoff(f"out/{side}", policy=alone).answer for side in ("production", "candidate")] == ["GO"] * 2


def test_a_comparison_keeps_to_the_model_and_the_frontends_of_its_command(compared):
    engine, run = [entry("a.x", engine="vllm")], {"model_repository": None, "model": "org/given"}
    how = {"there": run, "here": run, "repositories": None}
    assert compared(engine, engine, 'model = "org/file"', **how).answer == "INCOMPLETE"
    assert compared(engine, engine, 'model = "org/file"', model="org/given", **how).answer == "GO"
    policy = '[signoff]\nfrontends = ["openai"]'
    assert compared(engine, engine, policy, **how).answer == "GO"
    assert compared(engine, engine, policy, frontends=None, **how).answer == "INCOMPLETE"


def test_a_comparison_is_held_to_the_folder_of_samples_that_its_command_gave(compared, signoff):
    Path("samples").mkdir()
    Path("samples/m.jsonl").write_text('{"x": [1]}')
    run = {"setup": setup_of(load_settings(Path.cwd()).with_samples(Path("samples")))}
    policy = "[tolerances]\nm = 0.1"
    assert compared([Model()], [Model()], policy, there=run, here=run, samples="samples").answer == "GO"
    Path("samples/m.jsonl").write_text('{"x": [2]}')
    assert "has now: [requests]" in signoff("out", policy=policy).said


def test_parts_are_signed_off_together_only_if_they_are_of_one_comparison(signoff):
    def part(name, done, left, **how):
        models = [Model(done), Model(left, seconds=None, verdicts=dict.fromkeys(CHECKS, "unplanned"))]
        return write_comparison(Path("parts", name), models, models, **how)

    assert signoff(part("1", "a", "b")).answer == signoff(part("2", "b", "a")).answer == "INCOMPLETE"
    assert signoff("parts").states("latency") == ["same"] * 2 and signoff("parts").answer == "GO"
    part("2", "a", "b")
    assert "are not parts of one comparison" in signoff("parts").said
    part("2", "b", "a", model="another")
    assert "are not parts of one comparison" in signoff("parts").said
    assert "run is no comparison" in signoff("parts", write_models(Path("run"), [Model()])).said


def test_the_two_sides_of_a_comparison_are_never_taken_for_plain_runs(compared, signoff):
    policy = '[signoff]\nrequire = []\nrepositories = ["/models"]'
    assert compared([Model()], [Model(outputs=OTHER)], policy).answer == "NO-GO"
    for arguments in (["--triton", NEXT_IMAGE.digest, "out"], ["--report-dir", "out", "out/candidate"]):
        assert "whose answer would be lost" in signoff(*arguments, policy=policy).said
    assert "holds two sides" in signoff("out/candidate", "--baseline", "out", policy=policy).said
    assert "holds two sides" in signoff("--triton", NEXT_IMAGE.digest, "out", "--report-dir", "x", policy=policy).said
    assert json.loads(Path("out/signoff.json").read_text())["answer"] == "NO-GO"
    assert "is a run's folder" in signoff("--report-dir", "out/candidate/models", "out").said


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("rounds.jsonl", "0.01", "0.001", "has changed since its comparison"),
        ("comparison.json", '"rounds_sha256"', '"lost"', "did not end"),
        ("comparison.json", '"format": 2', '"format": 3', "Upgrade tritoncheck"),
        ("comparison.json", '"terms"', '"lost"', "is damaged"),
        ("comparison.json", "out-candidate", "another", "holds another run"),
    ],
)
def test_a_comparison_that_has_changed_is_refused_and_loses_its_go(compared, signoff, file, old, new, said):
    assert compared([Model()], [Model()]).answer == "GO"
    Path("out", file).write_text(Path("out", file).read_text().replace(old, new))
    assert said in signoff("out").said and not Path("out/index.html").exists()


def test_a_running_server_signs_off_nothing_by_itself(signoff):
    attached = write_models(Path("attached"), [Model()], **running("http://staging"))
    assert "can only be compared with a --baseline" in signoff(attached).said
    assert "cannot be combined" in signoff(attached, write_models(Path("image"), [Model()])).said


def test_an_earlier_comparison_of_the_same_candidate_that_failed_is_told(compared, signoff):
    compared([Model()], [Model()])
    earlier = Path("out/earlier")
    write_comparison(earlier / "1", [Model()], [Model(verdicts={"model_leaks": "failed"})])
    write_comparison(earlier / "2", [Model()], [Model(verdicts={"model_ready": "failed"})], here={"targets": [IMAGE]})
    write_comparison(earlier / "3", [Model()], [Model()])
    shutil.copytree(earlier / "3", earlier / "4", ignore=lambda *_: ["run.json"])
    [note] = [note for note in signoff("out").saved["notes"] if "earlier run" in note]
    assert note.endswith("these failed: model_leaks.memory_levels_off[m:1].")


def test_values_reach_only_the_private_page_if_the_user_gave_samples(compared):
    given = {"setup": ServerSetup(requests_hash="1")}
    done = compared([Model()], [Model(outputs=OTHER)], there=given, here=given)
    public = [done.output, *(file.read_text() for file in Path("out").glob("*.*") if file.name != "rounds.jsonl")]
    assert not any("5.5 for 4" in text or ">5.5<" in text for text in public)
    private = Path("out/private/index.html").read_text()
    assert "5.5 for 4" in private and ">5.5<" in private


def test_the_page_puts_what_is_worse_first_and_draws_it(compared):
    holdings = [Holdings(requests=n, host_bytes=MIB, shared_bytes=MIB, descriptors=10 + n) for n in (0, 50)]
    rounds = turns([0.1] * 12, "production", label="z:1") + turns([0.2, 0.3] * 6, "candidate", label="z:1")
    policy = f'[signoff]\nleave_out = ["{TIMING}[a:1]"]'
    compared([Model("a"), Model("z")], [Model("a"), Model("z", holdings=holdings)], policy, rounds=rounds)
    page = Path("out/index.html").read_text()
    assert page.index("<b>z (version 1)") < page.index("<b>a (version 1)")
    assert "Latency: 2.50 times as long" in page and "The server: the number of open files" in page


@pytest.mark.parametrize(
    ("today", "answer"),
    [
        ("", "GO"),
        ('[candidate]\nmodel_repository = "new"', "GO"),
        ('[candidate]\nmodel_repository = "newer"', "INCOMPLETE"),
        ('[candidate]\nmodel_repository = ["new", "more"]', "INCOMPLETE"),
        ('[production]\ntriton = "2.46"', "INCOMPLETE"),
    ],
)
def test_a_comparison_does_not_speak_for_sides_that_the_file_has_since_been_given(compared, today, answer):
    then = {"model_repository of candidate": '["new"]'}
    assert compared([Model()], [Model()], today, in_the_file=then).answer == answer


def test_the_headline_counts_the_models_that_had_only_made_up_samples(compared):
    models = [Model(), *(Model("guessed", version, facts={"made_up": True}) for version in "12")]
    assert "; 1 of 2 models had only made-up samples" in compared(models, models).headline
    assert "made-up" not in compared([Model()], [Model()]).output


@pytest.mark.parametrize("here", [{"gpus": []}, {}])
def test_the_headline_names_a_model_that_would_have_taken_a_gpu(compared, here):
    done = compared([Model()], [Model()], here={"needs_a_gpu": {"m": False}, **here})
    assert done.answer == "GO" and ("with no GPU here, m ran on the CPU" in done.headline) == bool(here)


def test_the_gap_names_the_model_that_needs_a_gpu(compared):
    simulated = [Model(verdicts=dict.fromkeys(CHECKS, ("passed", {"simulated": True})))]
    done = compared(simulated, simulated, here={"gpus": [], "needs_a_gpu": {"m": True, "other": False}})
    assert done.answer == "INCOMPLETE" and "A GPU is needed by m. Run on" in done.said
    assert "ran on the CPU" not in done.said
