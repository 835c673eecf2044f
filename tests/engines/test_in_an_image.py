"""The real engines' code, driven as a user would, on real Triton in an image laid out like NVIDIA's."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

import docker
import pytest
import yaml
from projects import BASE_IMAGE

from tritoncheck.fixtures import reference_engine
from tritoncheck.runtimes.registry import image_runtime
from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.targets import embedded_image, releases

HERE = Path(__file__).parent
PACKAGES = {"vllm": "0.5.5", "tensorrt_llm": "1.0.0"}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    workspace = Workspace()
    try:
        base = embedded_image.build_image("2.51", BASE_IMAGE, image_runtime("docker"), workspace)
    finally:
        workspace.close(jobs_are_gone=True)
    context = tmp_path_factory.mktemp("image")
    no_bytecode = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(HERE / "image", context, dirs_exist_ok=True, ignore=no_bytecode)
    for package in (reference_engine, yaml):
        source = Path(package.__file__).parent
        shutil.copytree(source, context / "root/opt/doubles" / source.name, ignore=no_bytecode)
    for name, version in PACKAGES.items():
        metadata = context / "root/opt/doubles" / f"{name}-{version}.dist-info" / "METADATA"
        metadata.parent.mkdir()
        metadata.write_text(f"Name: {name}\nVersion: {version}\n")
    contents = [base.encode(), *(path.read_bytes() for path in sorted(context.rglob("*")) if path.is_file())]
    tag = f"tritoncheck-test-engines:{hashlib.sha256(b''.join(contents)).hexdigest()[:12]}"
    client = docker.from_env()
    if not client.images.list(tag):
        compile_backend(context)
        client.images.build(path=str(context), tag=tag, buildargs={"BASE": base}, network_mode="none", forcerm=True)
    client.close()
    return tag


def compile_backend(context):
    mpi, python = (
        releases.python_prefix("3.11"),
        releases.server_tree("2.51", "3.11") / releases.HOME / "backends/python",
    )
    output = context / "root/opt/backends/tensorrtllm/libtriton_tensorrtllm.so"
    command = ["cc", "-std=gnu11", "-shared", "-fPIC", "-o", output, context / "tensorrtllm.c", f"-I{mpi}/include"]
    command += ["-Wl,--no-as-needed", f"-L{python}", "-ltriton_python", f"-L{mpi}/lib", "-l:libmpi.so.40"]
    subprocess.run([*command, "-Wl,-rpath,/opt/tritonserver/backends/python:/opt/python/lib"], check=True)


@pytest.fixture
def run(image, cache, project):
    def run(engine, selection, *options):
        target = ["--triton", image, "--engine", engine, "--gpus", "sim:2"]
        return project.run(*target, "-k", selection, *options, env={"TRITONCHECK_CACHE": str(cache)})

    return run


def verdicts(ran):
    return list(ran.verdicts.values())


def test_vllm_24_10_puts_a_pinned_model_on_gpu_0(run):
    result = run("vllm", "their_own_gpus").only
    assert (result["verdict"], result["symptom"]) == ("failed", True)
    assert re.match(r"b: wanted GPU 1, but .* is on GPU 0", result["message"])


def test_vllm_passes_with_the_fix_of_25_04_laid_over_it(run):
    selection = "their_own_gpus or two_ranks_load or without_ucx_warnings"
    results = run("vllm", selection, "--backend", f"vllm={HERE / 'vllm_fix'}")
    assert sorted(verdicts(results)) == ["not_applicable", "passed", "passed"]


def test_trtllm_is_built_once_for_each_number_of_ranks_and_stops_cleanly(run, cache):
    assert verdicts(run("trtllm", "their_own_gpus or two_ranks_load or without_ucx_warnings")) == ["passed"] * 3
    built = sorted(sorted(path.name for path in engine.glob("[!.]*")) for engine in cache.glob("trtllm/engine-*"))
    assert built == [["config.json", "rank0.engine"], ["config.json", "rank0.engine", "rank1.engine"]]


def test_llmapi_spans_ranks_and_cannot_pin(run):
    assert sorted(verdicts(run("trtllm-llmapi", "two_ranks_load or lands_on_gpu_1"))) == ["not_applicable", "passed"]
