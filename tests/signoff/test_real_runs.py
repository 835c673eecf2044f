"""From real runs of real Triton to GO."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tritoncheck.cli import main

TOKEN = "hf_" + "s3cretT0ken" * 3
CASE = '''"""{title}"""

import os

from tritoncheck import case, symptom

pytestmark = case(reports=["https://example.org/1"])


def test_status(triton):
    status = triton.serve().http("GET", "{path}").status
    with symptom():
        assert status == 200, f"wanted 200, got {{status}} with {{os.environ['HF_TOKEN']}}"
'''
BOTH = '[signoff]\nrequire = ["ours_holds", "ours_breaks"]\n'


@pytest.fixture(scope="module")
def run(tmp_path_factory, slow):
    """Runs a command in a project with two cases of its own, and returns the run's folder."""
    project = tmp_path_factory.mktemp("project")
    (project / "tritoncheck.toml").write_text('cases = "cases"')
    (project / "cases").mkdir()
    for name, path in [("ours_holds", "/v2/health/live"), ("ours_breaks", "/v2/models/absent/ready")]:
        (project / f"cases/test_{name}.py").write_text(CASE.format(title=f"{path} answers 200.", path=path))

    def run(command):
        words = [sys.executable, "-m", *shlex.split(command)]
        done = subprocess.run(words, cwd=project, env=os.environ | {"HF_TOKEN": TOKEN}, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return (project / "reports/latest").resolve()

    return run


@pytest.fixture(scope="module")
def passing(run):
    return run("tritoncheck run -k ours_holds")


@pytest.fixture(scope="module")
def shards(run):
    return [run(f"tritoncheck run -k ours_ --shard {index}/2") for index in (1, 2)]


def test_a_narrowed_run_is_go_only_under_a_narrowed_policy(signoff, passing):
    assert signoff(passing).answer == "INCOMPLETE"
    done = signoff(passing, policy='[signoff]\nrequire = ["ours_holds"]')
    assert done.answer == "GO" and "gpu_selection" in done.saved["left_out"]


def test_the_printed_command_and_waivers_lead_from_incomplete_through_no_go_to_go(signoff, run, passing):
    first = signoff(passing, policy=BOTH)
    assert first.answer == "INCOMPLETE"
    [command] = re.findall(r"\$ (.*)", first.output)
    failing = run(command)

    second = signoff(passing, failing, policy=BOTH)
    assert second.answer == "NO-GO" and "wanted 200, got 40" in second.output
    assert signoff(passing, failing, policy=BOTH + second.paste).answer == "NO-GO"

    waived = BOTH + second.paste.replace("TODO", "ours")
    assert [signoff(alone, policy=waived).answer for alone in (passing, failing)] == ["INCOMPLETE"] * 2
    assert signoff(failing, passing, policy=waived).answer == "GO"
    assert not [path for path in failing.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_real_shards_merge_and_a_missing_one_is_noticed(shards, tmp_path):
    def report(*folders):
        return CliRunner().invoke(main, ["report", *map(str, folders), "--report-dir", str(tmp_path)]).output

    whole = report(*shards)
    assert "Failed: 1 failed, 1 passed" in whole and "Shard" not in whole
    part = report(shards[0])
    assert "Shard 2/2 is missing" in part and "1 error" in part
