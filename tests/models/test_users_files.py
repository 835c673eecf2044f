"""Nothing of the user's is changed, removed or shown to others."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from projects import RUNTIMES

from tritoncheck.models import private_copy
from tritoncheck.support.errors import Infrastructure

OWN_MODELS = ("--model-repository", "models", "-k", "configs_say")
HOLDS = "def test_it(triton): assert triton.serve().is_ready()"
REWRITES = """
def rewrite():
    print("overlaid:", f" {HERE.parent} overlay " in open("/proc/mounts").read(), flush=True)
    for name in ("small", "medium", "large", "linked", "folder/inner"):
        assert (HERE / name).stat().st_size > 7
        (HERE / name).write_text("changed")
        assert (HERE / name).read_text() == "changed"
    (HERE / "made/deep").mkdir(parents=True)
    (HERE / "made/deep/file").write_text("new")
    (HERE / "removed").unlink()
    assert (HERE / "private").stat().st_mode & 0o777 == 0o600
    try:
        (HERE / "dangling").write_text("through the link")
    except OSError:
        pass
"""


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_models_writes_succeed_and_reach_nothing_of_the_users(project, runtime):
    model = project.model("a model, too", repository="own/models", start="pass")
    model = model.parents[1].rename(model.parents[2] / "m") / "1/model.py"
    model.write_text(model.read_text().replace("        pass", "        rewrite()", 1) + REWRITES)
    sizes = {"small": 100, "medium": 2 << 20, "large": 20 << 20, "removed": 20 << 20, "private": 10}
    for name, size in sizes.items():
        (model.parent / name).write_bytes(b"w" * size)
    (model.parent / "private").chmod(0o600)
    project.write("own/elsewhere/inner", "w" * (20 << 20))
    project.write("own/beside", "w" * (20 << 20))
    for name, target in {"linked": "beside", "folder": "elsewhere", "dangling": "elsewhere/none"}.items():
        (model.parent / name).symlink_to(project.folder / "own" / target)
    before = contents(project.folder / "own")
    ran = project.run("--model-repository", "own/models", "-k", "configs_say", *RUNTIMES[runtime])
    assert ran.only["verdict"] == "passed"
    assert contents(project.folder / "own") == before
    assert project.is_clean_within(20)


def test_no_room_for_a_copy_is_said_before_copying(tmp_path):
    (tmp_path / "m").mkdir()
    with (tmp_path / "m/weights").open("wb") as sparse:
        sparse.truncate(shutil.disk_usage(tmp_path).free + (1 << 30))
    (copies := tmp_path / "a/b/own").parent.mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Infrastructure, match="no room"):
        patch.setattr(private_copy, "_reflink", lambda *_: False)
        private_copy.copy_repositories([tmp_path / "m"], copies, can_overlay=lambda _: False)
    assert not list(copies.rglob("weights"))


def test_no_other_user_can_reach_the_copy(project):
    project.model("m")
    check = "def test_it(triton):\n open('where', 'w').write(str(triton.serve().repository.folder('m')))\n"
    check += " folder = __import__('pathlib').Path(open('where').read())\n"
    check += " assert any(not parent.stat().st_mode & 0o011 for parent in folder.parents)"
    project.case("private", f'@needs(repository="only", engine=True)\n{check}')
    assert project.run("--model-repository", "models", "-k", "test_private").only["verdict"] == "passed"


@pytest.mark.parametrize("name", ["index.html", "run.json", "results.jsonl", "servers/list.txt", "notes.txt"])
def test_a_folder_with_someone_elses_files_is_refused(project, name):
    project.write(f"run/{name}", "mine")
    before = contents(project.folder / "run")
    ran = project.run("-k", "float_parameter")
    assert ran.code != 0 and name.partition("/")[0] in ran.output
    assert contents(project.folder / "run") == before


def test_a_sign_off_moves_with_its_run_and_other_commands_spare_strangers_too(project):
    project.case("holds", HOLDS)
    project.write("tritoncheck.toml", '[signoff]\nrequire = ["holds"]')
    project.write("run/job.log", "the job's own")
    project.run("-k", "test_holds")
    assert project.command("signoff", "run").code == 0
    signed = (project.folder / "run/signoff.json").read_bytes()
    project.run("-k", "test_holds")
    (earlier,) = project.folder.glob("run/earlier/*")
    assert (earlier / "signoff.json").read_bytes() == signed and (earlier / "index.html").exists()
    for command, name in (("report", "index.html"), ("signoff", "signoff.md")):
        mine = project.write(f"site/{name}", "mine")
        assert project.command(command, "run", "--report-dir", "site").code == 2 and mine.read_text() == "mine"


def test_a_run_does_not_write_into_the_repository(project):
    project.model("m")
    before = contents(project.folder / "models")
    assert project.run(*OWN_MODELS, report="models/out").code != 0
    assert contents(project.folder / "models") == before


REGISTERS = """
@pytest.mark.parametrize("prefix", ["client_", "psm_"])
def test_it(triton, prefix):
    server, name = triton.serve(), prefix + os.environ["REGION"]
    open(f"/dev/shm/{name}", "wb").write(bytes(64))
    region = {"key": f"/{name}", "offset": 0, "byte_size": 64}
    assert server.http("POST", "/v2/systemsharedmemory/region/mine/register", region).status == 200
"""


def test_a_clients_own_region_stays(project):
    project.case("registers", REGISTERS)
    regions = [Path("/dev/shm", prefix + project.scratch.name) for prefix in ("client_", "psm_")]
    try:
        assert project.run("-k", "test_registers", env={"REGION": project.scratch.name}).code == 0
        assert all(stat.S_ISREG(region.stat().st_mode) for region in regions)
    finally:
        for region in regions:
            region.unlink(missing_ok=True)


def test_the_cache_is_not_cleared_under_a_run_with_another_tmpdir(project, tmp_path_factory):
    from tritoncheck.support import cache
    from tritoncheck.support.waiting import poll

    own_cache = tmp_path_factory.mktemp("cache")
    for part in ("embedded", "wheels"):
        (own_cache / part).symlink_to(cache.root() / part)
    project.env["TRITONCHECK_CACHE"] = str(own_cache)
    project.case("waits", f"{HOLDS}; open('holding', 'w'); time.sleep(600)")
    process = project.start("-k", "test_waits")
    try:
        assert poll((project.folder / "holding").exists, 200)
        cleared = project.command("cache", "clear", "models", env={"TMPDIR": os.fspath(own_cache)})
        assert cleared.code == 2 and "A run is in progress" in cleared.output
    finally:
        process.terminate()
        project.finish(process)
