import json
import re
from importlib.metadata import PathDistribution

import pytest
import yaml
from click.testing import CliRunner

from tritoncheck.cli import main, new_project
from tritoncheck.planning.request import RunRequest
from tritoncheck.settings.file import load_settings


def init(*arguments):
    done = CliRunner().invoke(main, ["init", *map(str, arguments)])
    assert done.exit_code == 0, done.output
    return done.output


def test_a_new_project_has_models_and_each_commented_key_is_valid(tmp_path, monkeypatch):
    init(folder := tmp_path / "new" / "demo")
    monkeypatch.chdir(folder)
    assert [model.name for model in RunRequest.from_options({}).own_models] == ["embed", "running_total"]
    file = folder / "tritoncheck.toml"
    file.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", file.read_text()))
    settings = load_settings(folder)
    assert settings.samples and settings.candidate.triton and settings.server.flags and settings.tolerances


def test_nothing_is_overwritten_and_no_example_joins_the_users_models(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "tritoncheck.toml").symlink_to("elsewhere")
    (tmp_path / ".gitlab-ci.yml").write_text("mine")
    assert init(tmp_path, "--ci", "gitlab").count("Left") == 3
    assert not any((tmp_path / "models").iterdir()) and not (tmp_path / "elsewhere").exists()
    assert (tmp_path / ".gitlab-ci.yml").read_text() == "mine"
    assert yaml.safe_load((tmp_path / "deploy/ci/gitlab.yml").read_text())["tritoncheck"]["script"]


@pytest.mark.parametrize("ci", new_project.CI_TEMPLATES)
@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (None, "tritoncheck==1.0"),
        ({"url": "https://example.com/t", "vcs_info": {"vcs": "git", "commit_id": "c"}}, "git+https://example.com/t@c"),
        ({"url": "file://HERE/t-1.0-py3-none-any.whl"}, "deploy/ci/t-1.0-py3-none-any.whl"),
        ({"url": "file://HERE"}, "."),
        ({"url": "https://example.com/'$(id).whl"}, "."),
    ],
)
def test_a_job_installs_tritoncheck_as_this_machine_did(tmp_path, monkeypatch, ci, origin, source):
    (tmp_path / "METADATA").write_text("Name: tritoncheck\nVersion: 1.0\n")
    (tmp_path / "t-1.0-py3-none-any.whl").write_text("wheel")
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin).replace("HERE", str(tmp_path)))
    monkeypatch.setattr(new_project, "distribution", lambda _: PathDistribution(tmp_path))
    said = init(tmp_path / "p", "--ci", ci)
    template = (tmp_path / "p" / new_project.CI_TEMPLATES[ci][1]).read_text()
    assert len(re.findall(rf"""TRITONCHECK_SOURCE.*['"]{re.escape(source)}['"]""", template)) == 1
    assert ("TRITONCHECK_SOURCE" in said) == (source == ".") and (tmp_path / "p/deploy/ci/nightly.sh").exists()
    assert (tmp_path / "p" / source).is_file() == source.endswith(".whl")
