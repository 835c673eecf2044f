"""Builds images that stand for NVIDIA's: real Triton 2.51, with the versions, files and bugs of a given release."""

import hashlib
import shutil
import subprocess
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import docker
import yaml
from projects import BASE_IMAGE

from tritoncheck.fixtures import reference_engine
from tritoncheck.runtimes.registry import image_runtime
from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.support.versions import in_range
from tritoncheck.targets import embedded_image, releases

SOURCE = Path(__file__).parent / "image"
# The server's version and the Python packages of each image.
IMAGES = {
    "24.08-vllm": ("2.49.0", {"vllm": "0.5.3.post1", "ray": "2.34.0"}),
    "24.10-vllm": ("2.51.0", {"vllm": "0.5.5", "ray": "2.37.0"}),
    "25.10-vllm": ("2.62.0", {"vllm": "0.10.2+nv25.10", "ray": "2.50.0", "openai": "1.107.3"}),
    "26.07-vllm": ("2.71.0", {"vllm": "0.24.0+nv26.7", "openai": "1.107.3"}),
    "24.10-trtllm": ("2.51.0", {"tensorrt_llm": "0.14.0"}),
    "25.10-trtllm": ("2.62.0", {"tensorrt_llm": "1.0.0", "openai": "1.107.3"}),
    "26.07-trtllm": ("2.71.0", {"tensorrt_llm": "1.2.1", "openai": "1.107.3"}),
    # NVIDIA has published no image with TensorRT-LLM 1.3, which has only the LLM API.
    "next-trtllm": ("2.72.0", {"tensorrt_llm": "1.3.0", "openai": "2.0.0"}),
}
_BUILT = ("__pycache__", "*.so")


@cache
def image(name):
    """Returns the image's tag. It is built only if something in it has changed."""
    server, packages = IMAGES[name]
    with tempfile.TemporaryDirectory() as folder, closing(docker.from_env()) as client:
        context = _lay_out(Path(folder), packages)
        files = [path for path in sorted(context.rglob("*")) if path.is_file()]
        contents = b"".join([f"{_base()} {server}".encode(), *(path.read_bytes() for path in files)])
        tag = f"tritoncheck-test-engines:{name}-{hashlib.sha256(contents).hexdigest()[:12]}"
        if not client.images.list(tag):
            if (context / "root/opt/backends/tensorrtllm").exists():
                _compile_backend(context)
            arguments = {"BASE": _base(), "SERVER": server}
            client.images.build(path=folder, tag=tag, buildargs=arguments, network_mode="none", forcerm=True)
    return tag


def install(name, version, folder):
    """Does what `pip install --target` would, as far as the doubles can tell."""
    (metadata := folder / f"{name}-{version}.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    if name == "openai":
        (folder / "openai.py").write_text("PartReasoningText = str\n" if in_range(version, ">=1.108.1") else "")


@cache
def _base():
    workspace = Workspace()
    try:
        return embedded_image.build_image("2.51", BASE_IMAGE, image_runtime("docker"), workspace)
    finally:
        workspace.close(jobs_are_gone=True)


def _lay_out(context, packages):
    shutil.copytree(SOURCE, context, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*_BUILT, *_absent(packages)))
    doubles = context / "root/opt/doubles"
    for source in (Path(package.__file__).parent for package in (reference_engine, yaml)):
        shutil.copytree(source, doubles / source.name, ignore=shutil.ignore_patterns(*_BUILT))
    for name, version in packages.items():
        install(name, version, doubles)
    return context


def _absent(packages):
    """Returns the names of the files and folders that an image with these packages does not have."""
    engine_builder = ["tensorrtllm", "trtllm-build"]
    if "vllm" in packages:
        return ["app", *engine_builder]
    if in_range(packages["tensorrt_llm"], ">=1.3"):
        return ["vllm", "inflight_batcher_llm", "examples", *engine_builder]
    return ["vllm", "app"] if in_range(packages["tensorrt_llm"], "<0.17") else ["vllm"]


def _compile_backend(context):
    mpi, python = (
        releases.python_prefix("3.11"),
        releases.server_tree("2.51", "3.11") / releases.HOME / "backends/python",
    )
    output = context / "root/opt/backends/tensorrtllm/libtriton_tensorrtllm.so"
    command = ["cc", "-std=gnu11", "-shared", "-fPIC", "-o", output, context / "tensorrtllm.c", f"-I{mpi}/include"]
    command += ["-Wl,--no-as-needed", f"-L{python}", "-ltriton_python", f"-L{mpi}/lib", "-l:libmpi.so.40"]
    subprocess.run([*command, "-Wl,-rpath,/opt/tritonserver/backends/python:/opt/python/lib"], check=True)


if __name__ == "__main__":
    for each in IMAGES:
        image(each)
