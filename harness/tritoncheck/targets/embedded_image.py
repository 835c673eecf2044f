"""Builds an embedded release into an image."""

import hashlib
import tarfile
import tempfile
from pathlib import Path

from tritoncheck import fixtures
from tritoncheck.runtimes.base import ImageRuntime, Launch, Runtime
from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.support import cache, progress
from tritoncheck.support.errors import Infrastructure
from tritoncheck.targets import host_python, releases

DOCKERFILE = Path(fixtures.__file__).with_name("Dockerfile")


def build_image(release: str, base_image: str, runtime: type[ImageRuntime], workspace: Workspace) -> str:
    """Returns the tag of the release's image. It is built only if the base, the recipe or the wheels have changed."""
    base = runtime.images.pull(base_image).id
    recipe = hashlib.sha256(base.encode() + DOCKERFILE.read_bytes() + releases.WHEELS_FILE.read_bytes())
    tag = f"tritoncheck-embedded:{release}-{recipe.hexdigest()[:12]}"
    with cache.lock(tag):
        if runtime.images.find(tag):
            return tag
        python = _python_of(runtime(base), base_image, release, workspace)
        parts = {
            "Dockerfile": DOCKERFILE,
            "triton": releases.server_tree(release, python),
            "python": releases.python_prefix(python),
        }
        with progress.working(f"building {tag} on {base_image}"), tempfile.TemporaryFile() as context:
            with tarfile.open(fileobj=context, mode="w") as archive:
                for name, path in parts.items():
                    archive.add(path, name)
            context.seek(0)
            runtime.images.build(tag, context, base)
    return tag


def _python_of(runtime: Runtime, base_image: str, release: str, workspace: Workspace) -> str:
    _, output = runtime.run(Launch(*workspace.new_job(), ["python3", "-c", host_python.DESCRIBE]), 120)
    runtime.close()
    version, _, library = ([""] * 3 + output.splitlines())[-3:]
    supported = releases.pythons(release)
    if version not in supported or "libpython" not in library:
        raise Infrastructure(
            f"Triton {release} needs a base image whose python3 is {' or '.join(supported)} with its shared library. "
            f"{base_image} has: {' '.join(output.split())[-200:]}"
        )
    return version
