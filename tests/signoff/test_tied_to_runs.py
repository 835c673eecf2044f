"""GO speaks for exactly what was tested: these files, these settings, and every run that was given."""

import shutil
import tarfile
from pathlib import Path

import pytest
from differences.stored import Model, write_models
from reporting.records import IMAGE, entry, write

from tritoncheck.record.schema import ServerSetup, Shard
from tritoncheck.settings.file import load_settings
from tritoncheck.settings.recorded import setup_of
from tritoncheck.support.digests import folder_digest
from tritoncheck.targets import releases

HOLDS = "def test_it(triton): assert triton.serve().is_ready()"
POLICY = '[signoff]\nrequire = ["holds"]\n'
OWN_MODELS = '[signoff]\nrequire = []\nrepositories = ["/models"]'


def test_a_failed_run_is_found_at_any_depth(signoff):
    write(Path("runs/good"), entry("a.x"))
    write(Path("runs/downloaded/artifact/bad"), entry("a.x", "failed"))
    assert signoff("runs").answer == "NO-GO"


def test_an_archive_or_a_run_without_its_record_is_refused_by_name(signoff):
    write(Path("runs/good"), entry("a.x"))
    assert signoff("runs").answer == "GO"
    with tarfile.open("runs/bad.tar.gz", "w:gz") as archive:
        archive.add(write(Path("bad"), entry("a.x", "failed")))
    assert "bad.tar.gz is an archive" in signoff("runs").output
    Path("runs/bad.tar.gz").unlink()
    Path("runs/bad/servers").mkdir(parents=True)
    assert "runs/bad is not a run's folder" in signoff("runs").output


def test_a_lost_shard_is_a_gap_even_if_another_repetition_passed(signoff):
    def shard(index):
        verdicts = {number: "passed" if number == index else "unplanned" for number in (1, 2)}
        entries = [entry("a.x", verdict, repetition=number, shard=number) for number, verdict in verdicts.items()]
        return write(Path(f"shard{index}"), *entries, shard=Shard(index=index, count=2))

    done = signoff(shard(1))
    assert done.answer == "INCOMPLETE" and "Shard 2/2" in done.output
    assert signoff(shard(1), shard(2)).answer == "GO"


def test_a_retried_start_is_told(signoff):
    done = signoff(write(Path("run"), entry("a.x", retries=["the hub refused"])))
    assert done.answer == "GO" and "the hub refused" in done.output


def test_nothing_but_inapplicable_checks_is_not_go(signoff):
    assert signoff(write(Path("run"), entry("a.x", "not_applicable"))).answer == "INCOMPLETE"


def test_an_error_in_a_repository_that_was_given_is_a_gap(signoff):
    own = write(Path("own"), entry("a.own", "error", any_model=True), model_repository="/m", repository_digest="1")
    assert signoff(write(Path("run"), entry("a.x")), own).answer == "INCOMPLETE"


def test_a_mount_over_a_backend_does_not_count(signoff):
    done = signoff(write(Path("run"), entry("a.x"), setup=ServerSetup(mounts=["/opt/tritonserver/backends/vllm"])))
    assert done.answer == "INCOMPLETE" and "mounted over" in done.output
    assert signoff(write(Path("data"), entry("a.x"), setup=ServerSetup(mounts=["/data"]))).answer == "GO"


def test_runs_with_other_models_do_not_combine_and_a_gaps_command_keeps_the_model(signoff):
    first = write(Path("first"), entry("a.x"), entry("b.x", "unplanned"), model="org/large")
    assert "--model org/large" in signoff(first).output
    second = write(Path("second"), entry("a.x", "unplanned"), entry("b.x"), model="org/tiny")
    assert "differ in --model" in signoff(first, second).output


def test_a_workaround_is_in_the_answer_and_does_not_combine_with_a_stock_run(project):
    project.case("holds", HOLDS)
    project.write("tritoncheck.toml", POLICY)
    project.run("-k", "test_holds", "--repeat", "2", "--shard", "1/2", report="stock")
    project.write("tritoncheck.toml", f'{POLICY}[server.env]\nWORKAROUND = "1"')
    project.run("-k", "test_holds", "--repeat", "2", "--shard", "2/2", report="patched")
    project.run("-k", "test_holds", report="whole")
    signed = project.command("signoff", "whole")
    assert signed.code == 0 and "with server.env WORKAROUND" in signed.output.splitlines()[0]
    assert project.command("report", "stock", "patched").code == 1
    assert "differ in server.env.WORKAROUND" in project.command("signoff", "stock", "patched").output
    project.write("tritoncheck.toml", f'{POLICY}[server.env]\nWORKAROUND = "2"')
    assert project.command("signoff", "whole").code == 3


@pytest.fixture
def with_models(signoff):
    """Signs off a run of the corpus and one of the folder `models`, as it is now."""
    Path("models/m").mkdir(parents=True)
    Path("models/m/config.pbtxt").write_text("one")
    digest = folder_digest(Path("models"))

    def with_models(*entries, path="models", policy="", **run):
        fields = {"model_repository": str(Path(path).resolve()), "repository_digest": digest, **run}
        own = write_models(Path("own"), [Model(), *entries], **fields)
        return signoff(
            write(Path("corpus"), entry("holds.x")), own, policy=f'{POLICY}repositories = ["models"]\n{policy}'
        )

    return with_models


def test_a_repository_is_known_by_its_contents(with_models):
    moved = with_models(path="elsewhere")
    assert moved.answer == "GO" and "hashed again" not in moved.said
    assert "contents that the run did not record" in with_models(repository_digest=None).said
    Path("models/m/config.pbtxt").write_text("two")
    done = with_models()
    assert done.answer == "INCOMPLETE" and "as it was before it changed" in done.said


def test_a_repository_that_is_not_here_is_said_to_be_unchecked(with_models):
    shutil.rmtree("models")
    done = with_models()
    assert done.answer == "GO" and "could not be hashed again" in done.said


def test_a_baseline_may_have_had_other_contents_but_the_candidates_runs_may_not(with_models, signoff):
    with_models()
    older = {"model_repository": str(Path("models").resolve()), "repository_digest": "sha256:older"}
    policy = f'{POLICY}repositories = ["models"]'
    baseline = write_models(Path("old"), [Model()], **older)
    assert signoff("corpus", "own", "--baseline", baseline, policy=policy).answer == "GO"
    write_models(baseline, [Model("dropped")], **older)
    assert signoff("corpus", "own", "--baseline", baseline, policy=policy).states("interface") == ["worse", "changed"]
    assert "tested different contents" in signoff("corpus", "own", baseline, policy=policy).said


def test_a_repository_that_changes_during_its_run_is_red(project):
    project.model("m")
    project.case("edits", f'@needs(repository="only")\n{HOLDS}; open("models/m/1/model.py", "a").write("#")')
    ran = project.run("--model-repository", "models", "-k", "test_edits")
    assert ran.code == 1 and "changed during the run" in ran.output and ran.junit_is_red


@pytest.mark.parametrize(
    ("topic", "left_out", "answer"),
    [("placement", "a", "NO-GO"), ("placement", "a.x", "GO"), ("own_models", "a", "GO"), ("own_models", "b", "NO-GO")],
)
def test_leaving_out_a_case_of_the_corpus_does_not_excuse_a_broken_model(with_models, topic, left_out, answer):
    broken = entry("a.x", "failed", engine="repository", any_model=True, only_repositories=True, topic=topic)
    done = with_models(broken, policy=f'leave_out = ["{left_out}"]')
    assert done.answer == answer and done.saved["left_out"] == (["a.x on repositories"] if answer == "GO" else [])


def test_a_case_that_suits_repositories_too_can_be_left_out_of_the_corpus(signoff):
    run = write(
        Path("run"), entry("a.x"), entry("b.x", "failed", any_model=True), entry("c.x", "failed", affected=True)
    )
    done = signoff(run, policy='[signoff]\nrequire = ["a"]')
    assert (
        done.answer == "GO" and "A new failure, which does not count because the policy leaves it out: b.x" in done.said
    )
    assert "Failed, but does not count because the policy leaves it out: c.x." in done.said


def test_a_gap_in_a_repository_comes_with_the_command_for_that_repository(with_models):
    done = with_models(Model("unasked", verdicts={"model_leaks": "unplanned"}))
    assert f"--model-repository {Path('models').resolve()} -k model_leaks" in done.said


def test_runs_of_the_same_contents_at_two_paths_have_to_agree_in_their_settings(signoff):
    first = write_models(Path("first"), [Model()])
    second = write_models(Path("second"), [Model()], model_repository="/copy", setup=ServerSetup(env={"A": "1"}))
    assert "they differ in server.env.A" in signoff(first, second, policy=OWN_MODELS).said


@pytest.mark.parametrize(("kind", "answer"), [("install", "INCOMPLETE"), ("image", "GO")])
def test_an_installs_digest_does_not_cover_the_versions_of_its_engines(signoff, kind, answer):
    targets = [IMAGE.model_copy(update={"kind": kind, "engines": {"vllm": version}}) for version in ("1", "2")]
    runs = [write(Path(f"run{n}"), entry("a.x"), targets=[target]) for n, target in enumerate(targets)]
    assert signoff(*runs).answer == answer


def test_the_answer_names_the_image_rather_than_the_install_inside_it(signoff):
    inside = IMAGE.model_copy(update={"name": "/opt/tritonserver", "kind": "install"})
    pod = write(Path("pod"), entry("a.x", target=inside.name), targets=[inside])
    assert signoff(pod, write(Path("run"), entry("a.x"))).saved["target"]["name"] == IMAGE.name


@pytest.mark.parametrize(
    "result", [entry("b.x"), entry("b.x", "not_applicable", engine="vllm")], ids=["no engine", "idle"]
)
def test_the_files_model_says_nothing_about_a_run_in_which_no_engine_ran(signoff, result):
    assert signoff(write(Path("run"), entry("a.x"), result), policy='model = "org/large"').answer == "GO"


def test_a_run_with_no_side_is_held_to_neither_sides_table(signoff):
    run = write(Path("run"), entry("a.x"), setup=ServerSetup())
    assert signoff(run, policy='[candidate]\nserver.env = { A = "1" }').answer == "GO"


def test_a_pass_beside_an_injected_fault_says_so(signoff):
    assert "Ran only beside an injected fault" in signoff(write(Path("run"), entry("a.x"), fault="stall")).said


@pytest.mark.parametrize("digest", ["sha256:aaa", None])
def test_a_target_with_no_digest_is_noted(signoff, digest):
    done = signoff(write(Path("run"), entry("a.x"), targets=[IMAGE.model_copy(update={"digest": digest})]))
    assert ("The target has no digest" in done.said) == (not digest)


def test_a_missing_backend_has_its_own_remedy(signoff):
    run = write(Path("run"), entry("a.x"), entry("b.x", "not_applicable", missing_backend=True))
    assert "add the case to `leave_out`" in signoff(run).said


def test_two_runs_of_one_install_combine_until_its_files_change(project):
    tree = shutil.copytree(releases.server_tree("2.51", "3.11"), project.folder / "install")
    project.case("holds", HOLDS)
    project.write("tritoncheck.toml", f'triton = "{tree / releases.HOME}"\n{POLICY}')
    for name in ("first", "second"):
        project.run("-k", "test_holds", report=name)
    assert project.command("signoff", "first", "second").code == 0
    (tree / releases.HOME / "backends/python/patch.py").write_text("")
    project.run("-k", "test_holds", report="patched")
    assert project.command("signoff", "first", "patched").code == 2
    shutil.rmtree(tree)


def test_a_case_that_no_run_has_seen_or_that_was_edited_is_a_gap(signoff):
    Path("cases").mkdir()
    source = f'"""Holds."""\nfrom tritoncheck import case\npytestmark = case(reports=[])\n{HOLDS}'
    Path("cases/test_written_since.py").write_text(source)
    unseen = signoff(write(Path("run"), entry("a.x")))
    assert unseen.answer == "INCOMPLETE" and "Not run. written_since.it" in unseen.said
    edited = signoff(write(Path("run"), entry("a.x"), entry("written_since.it", case_digest="older")))
    assert edited.answer == "INCOMPLETE" and "The case has been edited since it ran" in edited.said
    assert signoff(write(Path("run"), entry("written_since.it", "failed", case_digest="older"))).answer == "NO-GO"


def test_an_earlier_failure_in_the_same_folder_is_told(signoff):
    write(Path("run/earlier/first"), entry("a.x", "failed"))
    done = signoff(write(Path("run"), entry("a.x")))
    assert done.answer == "GO" and "an earlier run of this target" in done.said


def test_a_run_that_did_not_finish_or_tested_nothing_is_not_go(signoff):
    assert "did not finish" in signoff(write(Path("run"), entry("a.x"), finished=None)).said
    assert "tested nothing. No plan." in signoff(write(Path("none"), targets=[], problems=["No plan."])).said


def test_a_gaps_command_keeps_the_runtime(signoff):
    release = IMAGE.model_copy(update={"name": "2.51", "kind": "embedded"})
    run = write(Path("run"), entry("a.x", "unplanned", target="2.51"), targets=[release], base_image="python:3")
    assert "--runtime docker --base-image python:3" in signoff(run).said


def test_a_frontend_counts_only_if_the_policy_requires_it(signoff):
    run = write(Path("run"), entry("a.x"), entry("a.x", "not_applicable", frontend="openai", missing_backend=True))
    assert signoff(run).answer == "GO" and signoff(run).saved["left_out"] == ["the OpenAI frontend"]
    assert "take it out of `frontends`" in signoff(run, policy='[signoff]\nfrontends = ["openai"]').said


def test_a_pass_counts_only_for_the_case_as_it_was_run(project):
    values = "@pytest.mark.parametrize('value', open('values').read().split())\n"
    project.case("holds", f"{values}{HOLDS.replace('triton)', 'triton, value)')}")
    project.write("values", "a")
    project.write("cases/lib/helper.py", "WANTED = 1\n")
    project.write("cases/golden.json", "1")
    project.write("tritoncheck.toml", POLICY)
    project.run("-k", "test_holds", report="old")
    edits = {
        "values": " b",
        "cases/lib/helper.py": "WANTED = 2",
        "cases/golden.json": "0",
        "cases/test_holds.py": " and True",
    }
    for name, more in edits.items():
        before = (file := project.folder / name).read_text()
        file.write_text(before + more)
        signed = project.command("signoff", "old")
        assert signed.code == 3 and "edited" in signed.output
        file.write_text(before.replace("\n", "\r\n"))
    assert project.command("signoff", "old").code == 0
    project.write("values", "b c")
    project.run("-k", "test_holds", report="new")
    assert project.command("signoff", "old", "new").code == 0


def test_models_that_the_flags_leave_out_are_named(project):
    project.model("used")
    project.model("broken", start="raise ValueError")
    flags = '[server]\nflags = ["--model-control-mode", "explicit", "--load-model", "used"]\n'
    project.write("tritoncheck.toml", f'{flags}[signoff]\nrequire = []\nrepositories = ["models"]')
    assert project.run("--model-repository", "models", "--gpus", "none").code == 0
    assert project.command("signoff", "run").code == 0
    for report in ("signoff.md", "summary.md"):
        assert "names them: broken" in (project.folder / "run" / report).read_text()
    policy = '[signoff]\nrequire = []\nrepositories = ["models"]'
    project.write("tritoncheck.toml", policy)
    assert "--load-model left out broken" in project.command("signoff", "run").output
    project.write("tritoncheck.toml", f'model_repository = "models"\n{policy}')
    assert "has now: server.flags" in project.command("signoff", "run").output


def test_what_did_not_apply_is_listed_with_its_reason(signoff):
    done = signoff(write(Path("run"), entry("a.x"), entry("b.x", "not_applicable", message="needs Triton 2.60")))
    assert done.answer == "GO" and "b.x\n    needs Triton 2.60" in done.output


@pytest.mark.parametrize(
    ("setup", "why"),
    [
        (ServerSetup(flags=["--model-config-name", "small"]), "configs/small.pbtxt"),
        (ServerSetup(tolerances='{"m": {"y": "ignore"}}'), "ignored outputs of m"),
    ],
)
def test_other_settings_that_test_less_have_to_be_in_the_file(signoff, setup, why):
    done = signoff(write(Path("run"), entry("a.x"), setup=setup, model_repository="/models"))
    assert done.answer == "INCOMPLETE" and why in done.output


def test_the_files_model_and_its_chat_template_are_held_to_the_run(signoff):
    tiny = write(Path("tiny"), entry("a.x", engine="vllm"), model="org/tiny")
    assert [signoff(tiny, policy=f'model = "org/{name}"').answer for name in ("tiny", "large")] == ["GO", "INCOMPLETE"]

    file = '[server]\nflags = ["--chat-template=chat.jinja"]'
    Path("tritoncheck.toml").write_text(file)
    Path("chat.jinja").write_text("one")
    run = write(Path("run"), entry("a.x"), setup=setup_of(load_settings(Path.cwd())))
    assert signoff(run, policy=file).answer == "GO"
    Path("chat.jinja").write_text("two")
    assert "the file of --chat-template" in signoff(run, policy=file).output
