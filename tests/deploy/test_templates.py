"""The templates under their linters, and their shell steps run around a double of tritoncheck."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path
from string import Template

import pytest
import yaml
from projects import CHECKOUT

from tritoncheck.settings.options import OPTIONS

DEPLOY = CHECKOUT / "deploy"
TOOLS = Path(sysconfig.get_path("scripts"))
SCRIPTS = [*DEPLOY.rglob("*.sh"), *DEPLOY.rglob("*.sbatch"), *Path(__file__).parent.glob("*.sh")]
VALUES = {"RUN": "night", "SHARDS": 3, "IMAGE": "i", "GPU_RESOURCE": "g", "GPUS": 1, "CLAIM": "c", "DEADLINE": 1}


@pytest.fixture
def shell(tmp_path):
    """Runs bash with a tritoncheck that prints its arguments, one to a line, and fails."""
    double = tmp_path / "tritoncheck/bin/tritoncheck"
    double.parent.mkdir(parents=True)
    double.write_text('#!/bin/sh\nprintf "%s\\n" "$@"; exit 1\n')
    double.chmod(0o755)

    def run(*arguments, **variables):
        env = {"PATH": f"{double.parent}:{os.environ['PATH']}", **variables}
        done = subprocess.run(["bash", "-e", *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()

    return run


def shards_job():
    return yaml.safe_load(Template((DEPLOY / "kubernetes/shards.yaml").read_text()).safe_substitute(VALUES))


def test_the_scripts_pass_shellcheck():
    subprocess.run([TOOLS / "shellcheck", *SCRIPTS], check=True)


@pytest.mark.parametrize(("name", "schema"), [("github.yml", "github-workflows"), ("gitlab.yml", "gitlab-ci")])
def test_a_ci_template_fits_its_schema(name, schema):
    subprocess.run([TOOLS / "check-jsonschema", f"--builtin-schema=vendor.{schema}", DEPLOY / "ci" / name], check=True)


def test_every_option_that_a_template_gives_to_a_run_exists():
    texts = [file.read_text().replace("\\\n", "") for file in DEPLOY.rglob("*") if file.is_file()]
    runs = [line for text in texts for line in re.findall(r'tritoncheck"? run --.*', text)]
    assert len(runs) == 5
    assert {option for line in runs for option in re.findall(r" --([a-z-]+)", line)} <= set(OPTIONS)


def test_github_shows_the_summary_of_a_failed_run_and_stays_red(shell, tmp_path):
    steps = yaml.safe_load((DEPLOY / "ci/github.yml").read_text())["jobs"]["nightly"]["steps"]
    report, upload = steps[-2:]
    (tmp_path / upload["with"]["path"]).mkdir(parents=True)
    (tmp_path / upload["with"]["path"] / "summary.md").write_text("1 failed")
    assert shell("-c", report["run"], RUNNER_TEMP=str(tmp_path), GITHUB_STEP_SUMMARY="page")[0] == 1
    assert (tmp_path / "page").read_text() == "1 failed"
    assert report["if"] == upload["if"] == "always()"


def test_a_pod_counts_its_shard_from_1_and_passes_options_as_they_are(shell, tmp_path):
    options = ["-k", "mig or $(id) 'x'", "--gpus=*"]
    (tmp_path / "options").write_text("\n".join(options))
    [container] = shards_job()["spec"]["template"]["spec"]["containers"]
    code, words = shell(*container["args"][1:], JOB_COMPLETION_INDEX="2", POD="night-2-x")
    assert code == 1
    assert words[2:] == ["--report-dir=/results/night/shards/night-2-x", "--shard=3/3", *options]


def test_a_failed_pod_is_not_tried_again_and_does_not_stop_the_others():
    job = shards_job()["spec"]
    assert job["backoffLimitPerIndex"] == 0 and job["template"]["spec"]["restartPolicy"] == "Never"
    assert not {"backoffLimit", "maxFailedIndexes", "podFailurePolicy"} & set(job)


def test_a_slurm_task_runs_its_own_shard(shell):
    code, words = shell(DEPLOY / "slurm/shard.sbatch", "a night", "4", "-k", "a or b", SLURM_ARRAY_TASK_ID="2")
    assert (code, words) == (1, ["run", "--shard=2/4", "--report-dir=a night/shards/2", "-k", "a or b"])
