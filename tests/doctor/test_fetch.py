import sys

from projects import BASE_IMAGE

from tritoncheck.support import cache

FETCH = (sys.executable, "-m", "tritoncheck", "fetch")


def test_a_fetched_cache_serves_a_run_after_a_move_with_no_index_and_no_compiler(cli, project):
    assert cli("fetch", "--gpus", "7")[0] == 0  # another machine's GPU
    first, moved = project.folder / "first", project.folder / "on the node"
    wheels = " ".join(folder.as_uri() for folder in (cache.root() / "wheels").iterdir())
    offline = {"PIP_NO_INDEX": "1", "HF_HUB_OFFLINE": "1"}

    env = offline | {"TRITONCHECK_CACHE": str(first), "PIP_FIND_LINKS": wheels}
    project.write("vllm/model.py", "")
    fetched = project.run("--backend", "vllm=vllm", report=None, program=FETCH, env=env)
    assert fetched.code == 2  # the engine's model cannot be had, which does not stop the rest
    assert "Could not download the model" in fetched.output and "Not everything was fetched" in fetched.output

    first.rename(moved)
    env = offline | {"TRITONCHECK_CACHE": str(moved), "PIP_FIND_LINKS": "", "CC": "false"}
    ran = project.run("-k", "ucx_mpool and exit_with_zero", "--gpus", "sim:4", env=env)
    assert ran.only["verdict"] == "passed"


def test_it_says_which_images_have_to_travel_with_the_cache(cli):
    code, said = cli("fetch", "--runtime", "docker", "--base-image", BASE_IMAGE)
    assert code == 0 and f"docker save --output images.tar {BASE_IMAGE} tritoncheck-embedded:2.51-" in said


def test_a_python_that_triton_cannot_use_is_refused(cli):
    code, said = cli("fetch", "--python", "3.13")
    assert code == 2 and "Choose from: 3.11" in said
