"""Runs that a released version stored still open whole, and still sign off the corpus."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from projects import waiver

from tritoncheck.record.reading import read_run

STORED = Path(__file__).with_name("stored_runs")


def holds_all_of(read, stored):
    if isinstance(stored, dict):
        return all(name in read and holds_all_of(read[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds_all_of, read, stored))
    return read == stored


@pytest.mark.parametrize(
    "folder", sorted(STORED.glob("*/*/")), ids=lambda folder: f"{folder.parent.name}-{folder.name}"
)
def test_every_stored_field_is_read(folder):
    assert_opens_whole(folder)


def assert_opens_whole(folder):
    recorded = read_run(folder)
    assert not recorded.problems and not recorded.lost
    assert holds_all_of(recorded.run.model_dump(mode="json"), json.loads((folder / "run.json").read_text()))
    stored = {line["id"]: line for line in map(json.loads, (folder / "results.jsonl").read_text().splitlines())}
    assert holds_all_of({result.id: result.model_dump(mode="json") for result in recorded.results}, stored)


def test_format_1_merges_and_signs_off_the_corpus_but_no_repository(project):
    shutil.copytree(STORED / "format-1", project.folder, dirs_exist_ok=True)
    assert project.command("report", "shard-1", "shard-2").code == 0
    results = [result for name in ("shard-1", "shard-2") for result in read_run(project.folder / name).results]
    simulated = sorted({result.case for result in results if result.simulated})
    waivers = "".join(waiver(result.case) for result in results if result.verdict == "known")
    project.write("tritoncheck.toml", f"[signoff]\nleave_out = {simulated}\n{waivers}")
    signed = project.command("signoff", "shard-1", "shard-2", "--baseline", "production")
    assert signed.code == 0 and "Fixed: double_content_type" in signed.output
    repository = read_run(project.folder / "own-models").run.model_repository
    project.write("tritoncheck.toml", f"[signoff]\nleave_out = {simulated}\nrepositories = ['{repository}']\n{waivers}")
    assert project.command("signoff", "shard-1", "shard-2", "own-models").code == 3


@pytest.fixture
def released(project):
    subprocess.run(["tar", "-xf", STORED / "format-1-last.tar.xz", "-C", project.folder], check=True)
    return project


def sign_off(project, repository, *runs):
    settings = (project.folder / "tritoncheck.toml").read_text()
    project.write("tritoncheck.toml", f"{settings}[signoff]\nrequire = []\nrepositories = ['{repository}']")
    ran = project.command("signoff", *runs, "--allow-inherited", "--report-dir", "again")
    return ran.code, json.loads((project.folder / "again/signoff.json").read_text())


def test_every_field_of_the_last_form_is_read(released):
    records = list(released.folder.glob("**/run.json"))
    assert len(records) == 7
    for record in records:
        assert_opens_whole(record.parent)


def worse_in(answer):
    return sorted({(each["of"]["name"], each["aspect"]) for each in answer["differences"] if each["state"] == "worse"})


@pytest.mark.parametrize(("repository", "code"), [("healthy", 0), ("worse", 1), ("unsteady", 3)])
def test_a_stored_comparison_signs_off_as_it_did(released, repository, code):
    folder = f"compare-{repository}"
    assert released.command("signoff", folder).code == code
    of_the_folder = json.loads((released.folder / folder / "signoff.json").read_text())
    of_its_runs = sign_off(released, repository, f"{folder}/candidate", "--baseline", f"{folder}/production")
    worse = [("counter", "answers"), ("larger", "memory"), ("scaled", "answers"), ("slower", "latency")]
    assert of_its_runs[0] == code and worse_in(of_the_folder) == worse_in(of_its_runs[1]) == worse * (code == 1)


def test_todays_limits_and_tolerances_judge_a_stored_comparison(released):
    settings = (released.folder / "tritoncheck.toml").read_text()
    lenient = "[tolerances]\nscaled = 0.1\n[signoff.limits]\nlatency_percent = 500\nmemory_percent = 900\n"
    released.write("tritoncheck.toml", settings + lenient)
    released.command("signoff", "compare-worse")
    answer = json.loads((released.folder / "compare-worse/signoff.json").read_text())
    assert worse_in(answer) == [("counter", "answers")] and not answer["failures"]


def test_a_stored_run_is_the_baseline_of_a_new_one(released):
    released.run("--model-repository", "healthy", "--gpus", "none", "-k", "model_answers")
    _, answer = sign_off(released, "healthy", "run", "--baseline", "own-models")
    assert [each["state"] for each in answer["differences"] if each["aspect"] == "answers"] == ["same"] * 4
