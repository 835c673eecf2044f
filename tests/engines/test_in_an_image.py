"""The real engines' code, driven as a user would, on real Triton in images laid out like NVIDIA's."""

import re
from pathlib import Path

import pytest
from engines.images import image, install

HERE = Path(__file__).parent


@pytest.fixture
def run(project, stocked_cache):
    def run(name, selection, *options):
        return project.run("--triton", image(name), "--gpus", "sim:2", "-k", selection, *options, env=stocked_cache)

    return run


def test_vllm_24_10_passes_with_the_fix_of_25_04_laid_over_it(run):
    assert run("24.10-vllm", "their_own_gpus", "--backend", f"vllm={HERE / 'vllm_fix'}").only["verdict"] == "passed"


def test_an_early_vllm_image_is_not_blamed_for_having_no_ensembles(run):
    result = run("24.08-vllm", "ensemble_output_subset").only
    assert (result["verdict"], result["missing_backend"]) == ("not_applicable", False)


def test_an_old_openai_is_one_known_failure_with_its_cure_and_takes_no_gpu(run):
    ran = run("26.07-trtllm", "engine_cannot_load or repeated_tokens", "--engine", "trtllm-llmapi")
    failure = ran.by_check["model_loads_and_answers"]
    assert sorted(ran.verdicts.values()) == ["failed", "not_run", "not_run"]
    assert failure["symptom"] and re.search(r"(?s)pip install -U openai.*known bug", failure["message"])
    assert not any(result["gpus"] or result["evidence"] for result in ran.results)


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_newer_openai_on_the_python_path_gets_the_engine_really_tested(run, project, is_whole):
    install("openai", "2.0.0", packages := project.folder / "packages")
    if not is_whole:  # only a real start can show this
        (packages / "openai.py").unlink()
    project.write("tritoncheck.toml", f'[server]\nmounts = ["{packages}"]\nenv = {{ PYTHONPATH = "{packages}" }}\n')
    result = run("26.07-trtllm", "engine_cannot_load", "--engine", "trtllm-llmapi").only
    assert result["evidence"]
    assert (result["verdict"], result["symptom"]) == (("passed", False) if is_whole else ("failed", True))


def test_the_llm_api_streams_from_1_3_on(run):
    ran = run("next-trtllm", "streamed_in_one_piece or chunks_add_up")
    assert [(result["engine"], result["verdict"]) for result in ran.results] == [("trtllm-llmapi", "passed")] * 2


def test_a_dead_vllm_stays_ready_unless_its_health_check_is_on(run):
    ran = run("25.10-vllm", "dead_engine_ready")
    assert ran.verdicts == {"without_the_health_check": "failed", "with_the_health_check": "passed"}
    assert re.search(r"(?s)still ready.*known bug", ran.by_check["without_the_health_check"]["message"])
