"""GO speaks for exactly what was tested: these files, these settings, and every run that was given."""

import shutil
import tarfile
from pathlib import Path

import pytest
from reporting.records import entry, write

from tritoncheck.authoring.catalog import PACKAGED
from tritoncheck.record.schema import ServerSetup, Shard
from tritoncheck.settings.file import load_settings
from tritoncheck.settings.recorded import setup_of
from tritoncheck.targets import releases

HOLDS = "def test_it(triton): assert triton.serve().is_ready()"
POLICY = '[signoff]\nrequire = ["holds"]\n'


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
def corpus_and_repository(project):
    project.case("holds", HOLDS)
    project.model("m")
    project.write("tritoncheck.toml", f'{POLICY}repositories = ["models"]')
    project.run("-k", "test_holds", report="corpus")
    return lambda: project.command("signoff", "corpus", "own")


def test_a_repository_is_known_by_its_contents(project, corpus_and_repository):
    shutil.copytree(project.folder / "models", project.folder / "elsewhere")
    project.run("--model-repository", "elsewhere", report="own")
    project.write("models/m/1/__pycache__/model.pyc", "")
    assert corpus_and_repository().code == 0
    project.model("m", "raise ValueError")
    assert corpus_and_repository().code == 3


def test_a_repository_that_is_not_here_is_said_to_be_unchecked(project, corpus_and_repository):
    project.run("--model-repository", "models", report="own")
    shutil.rmtree(project.folder / "models")
    signed = corpus_and_repository()
    assert signed.code == 0 and "could not be hashed again" in " ".join(signed.output.split())


def test_a_repository_that_changes_during_its_run_is_red(project):
    project.model("m")
    project.case("edits", f'@needs(repository="only")\n{HOLDS}; open("models/m/1/model.py", "a").write("#")')
    ran = project.run("--model-repository", "models", "-k", "test_edits")
    assert ran.code == 1 and "changed during the run" in ran.output and ran.junit_is_red


def test_leaving_out_a_case_does_not_excuse_a_broken_model(project, corpus_and_repository):
    project.model("m", "raise ValueError")
    project.case("mine", f'@needs(repository="only", engine=True)\n{HOLDS}')
    settings = '[requests.m]\nx = [1]\n[signoff]\nrequire = ["holds", "mine"]\nrepositories = ["models"]\nleave_out = '
    project.write("tritoncheck.toml", f'{settings}["gpu_selection"]')
    project.run("--model-repository", "models", report="own")
    assert corpus_and_repository().code == 1
    own_cases = '"model_answers", "model_leaks", "model_survives", "model_under_load"'
    project.write("tritoncheck.toml", f'{settings}["gpu_selection", {own_cases}]')
    assert corpus_and_repository().code == 1
    project.write("tritoncheck.toml", f'{settings}["gpu_selection.models_are_where_their_configs_say", {own_cases}]')
    assert corpus_and_repository().code == 0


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


def test_a_case_that_no_run_has_seen_is_a_gap_and_an_earlier_failure_is_told(project):
    project.case("holds", f"{HOLDS} and os.path.exists('fixed')")
    project.write("tritoncheck.toml", POLICY)
    project.run("-k", "test_holds")
    project.write("fixed", "")
    project.run("-k", "test_holds")
    signed = project.command("signoff", "run")
    assert signed.code == 0 and "an earlier run of this target" in " ".join(signed.output.split())
    project.case("holds", f"{HOLDS}\ndef test_added_later(triton): assert False")
    signed = project.command("signoff", "run")
    assert signed.code == 3 and "holds.added_later" in signed.output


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


def test_what_did_not_apply_is_listed_with_its_reason(signoff):
    done = signoff(write(Path("run"), entry("a.x"), entry("b.x", "not_applicable", message="needs Triton 2.60")))
    assert done.answer == "GO" and "b.x\n    needs Triton 2.60" in done.output


def test_a_policy_alone_signs_off_only_runs_that_loaded_every_model(project):
    def signed_off(*loaded, today=""):
        flags = ["--model-control-mode=explicit", *(f"--load-model={name}" for name in loaded)]
        project.write("tritoncheck.toml", f"[server]\nflags = {flags}")
        project.run("--model-repository=models", "--gpus=none", "-k", "model_ready")
        project.write("tritoncheck.toml", today + policy)
        return project.command("signoff", "run")

    others = ["gpu_selection.models_are_where_their_configs_say", "repeated_tokens.replies_stay_right_under_load"]
    others += [file.stem.removeprefix("test_") for file in PACKAGED.glob("own_models/test_*.py")]
    others.remove("model_ready")
    policy = f'[signoff]\nrequire = []\nrepositories = ["models"]\nleave_out = {others}'
    project.model("good")
    project.model("other")
    narrow = signed_off("good")
    assert narrow.code == 3 and "--load-model left out other" in narrow.output
    assert signed_off("good", "other").code == 0
    assert "has now: server.flags" in signed_off("good", "other", today='model_repository = "models"\n').output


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
