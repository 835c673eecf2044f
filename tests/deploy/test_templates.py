"""The templates under their linters, and their shell steps run around a double of tritoncheck."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from string import Template

import pytest
import yaml
from differences.stored import Model, write_comparison
from projects import CHECKOUT

from tritoncheck.gpus.grant import granted
from tritoncheck.gpus.machine import Device
from tritoncheck.settings.options import OPTIONS

DEPLOY = CHECKOUT / "deploy"
TOOLS = Path(sysconfig.get_path("scripts"))
SCRIPTS = [*DEPLOY.rglob("*.sh"), *DEPLOY.rglob("*.sbatch"), *Path(__file__).parent.glob("*.sh")]
NIGHTLY = DEPLOY / "ci/nightly.sh"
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


def shards_job(**values):
    template = Template((DEPLOY / "kubernetes/shards.yaml").read_text())
    return yaml.safe_load(template.safe_substitute({**VALUES, "RUNTIME_CLASS": "", **values}))


def test_the_scripts_pass_shellcheck():
    subprocess.run([TOOLS / "shellcheck", *SCRIPTS], check=True)


@pytest.mark.parametrize(("name", "schema"), [("github.yml", "github-workflows"), ("gitlab.yml", "gitlab-ci")])
def test_a_ci_template_fits_its_schema(name, schema):
    subprocess.run([TOOLS / "check-jsonschema", f"--builtin-schema=vendor.{schema}", DEPLOY / "ci" / name], check=True)


def test_every_option_that_a_template_gives_to_a_run_exists():
    texts = [file.read_text().replace("\\\n", "") for file in DEPLOY.rglob("*") if file.is_file()]
    runs = [line for text in texts for line in re.findall(r'tritoncheck"? run --.*', text)]
    assert len(runs) == 3
    assert {option for line in runs for option in re.findall(r" --([a-z-]+)", line)} <= set(OPTIONS)


def test_github_shows_the_summary_of_a_failed_run_and_stays_red(shell, tmp_path):
    steps = yaml.safe_load((DEPLOY / "ci/github.yml").read_text())["jobs"]["nightly"]["steps"]
    report, upload = steps[-2:]
    (tmp_path / "deploy").symlink_to(DEPLOY)
    uploaded, excluded = upload["with"]["path"].split()
    assert excluded == f"!{uploaded}/**/private/**"
    (tmp_path / uploaded).mkdir(parents=True)
    (tmp_path / uploaded / "summary.md").write_text("1 failed")
    assert shell("-c", report["run"], RUNNER_TEMP=str(tmp_path), GITHUB_STEP_SUMMARY="page")[0] == 1
    assert (tmp_path / "page").read_text() == "1 failed"
    assert report["if"] == upload["if"] == "always()"


@pytest.mark.parametrize("name", ["github.yml", "gitlab.yml", "Jenkinsfile"])
def test_a_ci_template_has_both_steps(name):
    assert re.findall(r"bash deploy/ci/nightly.sh (\w+)", (DEPLOY / "ci" / name).read_text()) == ["run", "report"]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"TRITON": "new"}, ["run", "--triton", "new"]),
        ({"TRITON": "new", "TRITON_PRODUCTION": ""}, ["run", "--triton", "new"]),
        ({"TRITON": "new", "TRITON_PRODUCTION": "old"}, ["compare", "old", "new"]),
    ],
)
def test_the_job_compares_only_if_production_is_named(shell, variables, words):
    assert shell(NIGHTLY, "run", **variables) == (1, [*words, "-n", "auto", "--report-dir", "reports/nightly"])


@pytest.mark.parametrize("variables", [{}, {"TRITON": ""}, {"TRITON_PRODUCTION": "old"}])
def test_a_job_with_no_image_is_red_and_drops_the_last_answer(shell, tmp_path, variables):
    (tmp_path / "reports/nightly").mkdir(parents=True)
    (tmp_path / "reports/nightly/signoff.md").write_text("# GO: new")
    assert shell(NIGHTLY, "run", **variables) == (1, [])
    assert shell(NIGHTLY, "report", **variables)[0] == 1


@pytest.fixture
def report_night(shell, signoff, tmp_path):
    """Makes up what a comparison leaves, and runs the report step on it with the real tritoncheck."""
    (tmp_path / "tritoncheck/bin/tritoncheck").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tritoncheck "$@"\n')
    out = tmp_path / "reports/nightly"
    variables = {"TRITON_PRODUCTION": "old", "HOME": str(tmp_path), "PYTHONPATH": str(CHECKOUT / "harness")}

    def run(night, candidate, *, is_killed=False):
        write_comparison(out, [Model()], [candidate], night=night)
        if is_killed:
            shutil.rmtree(out / "candidate")
        else:
            signoff(out)
        return shell(NIGHTLY, "report", **variables)[0], (out / "summary.md").read_text()

    return run


def test_the_answer_decides_the_job_and_its_night_in_the_history(report_night, tmp_path):
    code, summary = report_night(0, Model())
    assert code == 0 and summary.startswith("# GO: ") and "History" not in summary
    code, summary = report_night(1, Model(outputs=[{"y": [1.0, 2.0]}, {"y": [3.0, 5.0]}]))
    assert code == 1 and re.search(r"answers\\\[m:1\\\] \| newly failing", summary)
    assert re.search(r"2026-03-02 \| NO-GO .*\n.*2026-03-01 \| GO", summary) and "speed and memory" in summary
    assert "<h1>NO-GO</h1>" in (tmp_path / "reports/nightly/history/index.html").read_text()
    assert not list(tmp_path.glob(".local/**/private"))


def test_a_comparison_that_was_killed_is_red_and_still_has_reports(report_night, tmp_path):
    code, summary = report_night(0, Model(), is_killed=True)
    assert code == 1 and "No answer" in summary
    assert all((tmp_path / "reports/nightly" / name).exists() for name in ("junit.xml", "index.html"))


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


def test_a_pod_may_use_its_gpus_whichever_plugin_gave_them():
    [container] = shards_job(GPUS=2)["spec"]["template"]["spec"]["containers"]
    own = {variable["name"]: variable.get("value", "") for variable in container["env"]}
    assert "NVIDIA_VISIBLE_DEVICES" not in own  # it would replace the plugin's
    gpus = [Device(f"GPU-{number}", "", number, None, None) for number in range(2)]
    for left_by_the_plugin in ("all", "void", "GPU-0,GPU-1"):
        env = {"KUBERNETES_SERVICE_HOST": "x", "NVIDIA_VISIBLE_DEVICES": left_by_the_plugin, **own}
        assert granted(gpus, env) == gpus


@pytest.mark.parametrize(("given", "named"), [("nvidia", "nvidia"), ("", None)])
def test_a_pod_has_a_runtime_class_only_if_one_is_given(given, named):
    assert shards_job(RUNTIME_CLASS=given)["spec"]["template"]["spec"]["runtimeClassName"] == named


def test_every_variable_of_the_manifests_is_filled_in():
    script = (DEPLOY / "kubernetes/run.sh").read_text()
    manifests = "".join(file.read_text() for file in DEPLOY.glob("kubernetes/*.yaml"))
    used = set(re.findall(r"\$\{(\w+)\}", manifests)) - {"VARIABLES"}
    assert used == set(re.findall(r"envsubst '(.*)'", script)[0].replace("$", "").split())
    assert used <= set(re.findall(r"^export (\w+)", script, re.MULTILINE))


def test_a_slurm_task_runs_its_own_shard(shell):
    code, words = shell(DEPLOY / "slurm/shard.sbatch", "a night", "4", "-k", "a or b", SLURM_ARRAY_TASK_ID="2")
    assert (code, words) == (1, ["run", "--shard=2/4", "--report-dir=a night/shards/2", "-k", "a or b"])
