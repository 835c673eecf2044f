"""Every test here has a cache of its own, and a double or nothing for a daemon, since it clears them."""

import pytest

from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.support import cache

pytestmark = pytest.mark.usefixtures("no_docker")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITONCHECK_CACHE", str(tmp_path / "my data"))
    return cache.root()


def add(relative, size=1000):
    return cache.entry(relative, lambda draft: (draft / "file").write_bytes(bytes(size)))


def test_it_shows_the_place_and_the_size_of_each_part(cli, root):
    add("models/gpt2", 3_000_000), add("models/other", 1_000_000), add("native/shim", 2000)
    code, said = cli("cache")
    assert code == 0
    assert str(root) in said
    assert "models 4.0 MB" in said and "native 2.0 kB" in said and "embedded 0 bytes" in said


def test_clearing_leaves_what_is_not_ours(cli, root, tmp_path):
    ours = [add("models/gpt2"), add("wheels/triton-2.51"), add("embedded/python3.11")]
    outside = add("native/moved").rename(tmp_path / "outside")
    (root / "native/link").symlink_to(outside)
    (ours[0] / "link").symlink_to(outside)
    names = ("notes.txt", "models/org--llama/weights", "wheels/mine.whl", "pythons/3.9/bin", "models/.mine.draft/a")
    theirs = [root / name for name in names]
    for file in theirs:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")

    assert cli("cache", "clear")[0] == 0
    assert not any(entry.exists() for entry in ours)
    assert all(file.exists() for file in [*theirs, root / "native/link/file"])


def test_one_part_is_cleared_with_what_a_killed_download_left(cli, root):
    kept, killed = add("native/shim"), add("models/gpt2")
    (killed / cache.MARK).unlink()
    killed.rename(root / "models/.gpt2.draft")
    (root / "locks/models-gpt2").touch()
    assert cli("cache", "clear", "models") == (0, f"Removed 1.0 kB from {root}")
    assert kept.exists() and not any((root / "models").iterdir())


@pytest.mark.parametrize(("part", "hint"), [("model", "Did you mean 'models'?"), ("..", "Choose from")])
def test_an_unknown_part_clears_nothing(cli, part, hint):
    entry = add("native/shim")
    code, said = cli("cache", "clear", "native", part)
    assert code == 2 and hint in said and entry.exists()


def test_it_is_not_cleared_under_a_run(cli):
    entry, workspace = add("native/shim"), Workspace()
    code, said = cli("cache", "clear")
    workspace.close(jobs_are_gone=True)
    assert code == 2 and "A run is in progress" in said and entry.exists()


def test_only_our_tags_are_removed_and_never_by_force(cli, serve, monkeypatch):
    image = {"Size": 5_000_000, "RepoTags": ["tritoncheck-embedded:2.51-ab", "mine:1"]}
    address, requests = serve(lambda _, path: (200, {"ApiVersion": "1.41"} if path == "/version" else [image]))
    monkeypatch.setenv("DOCKER_HOST", f"tcp://{address}")
    assert "images 5.0 MB" in cli("cache")[1]
    assert cli("cache", "clear")[0] == 0
    [removal] = [request for request in requests if request.startswith("DELETE")]
    assert "/images/tritoncheck-embedded:2.51-ab?force=False" in removal


def test_images_that_were_asked_for_need_docker(cli):
    code, said = cli("cache", "clear", "images")
    assert code == 2 and "Cannot reach the Docker daemon" in said
