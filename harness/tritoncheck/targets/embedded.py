"""Prepares an embedded release: NVIDIA's real binary from its wheel, as a process or built into an image."""

import os
import platform
from dataclasses import dataclass
from pathlib import Path

from tritoncheck.runtimes.base import prepend
from tritoncheck.runtimes.registry import host_runtime, image_runtime, runs_images
from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.versions import in_range
from tritoncheck.targets import host_python, releases
from tritoncheck.targets.base import PreparedTarget, Target, require_linux
from tritoncheck.targets.embedded_image import build_image
from tritoncheck.targets.image import HOME

OLDEST_GLIBC = "2.35"


@dataclass(frozen=True)
class Embedded(Target):
    kind = "embedded"
    base_image: str

    @property
    def image(self) -> str | None:
        return self.base_image if runs_images(self.runtime) else None

    def prepare(self, workspace: Workspace) -> PreparedTarget:
        require_linux()
        if platform.machine() != releases.MACHINE:
            raise Infrastructure(
                f"Embedded Triton is built for x86-64 and 64-bit Arm, and this is {platform.machine()}. "
                "Test an image instead: --triton nvcr.io/nvidia/tritonserver:25.04-py3"
            )
        digest = f"sha256:{releases.RELEASES[self.name]['sha256']}"
        if self.image:
            runtime = image_runtime(self.runtime)
            tag = build_image(self.name, self.base_image, runtime, workspace)
            return PreparedTarget(self, workspace, runtime(tag), HOME, digest)
        _require_glibc()
        python = host_python.find(tuple(releases.pythons(self.name)))
        # Through a link, since the cache's path may have spaces, which the Python backend does not quote.
        tree = workspace.folder / f"triton-{self.name}"
        tree.symlink_to(releases.server_tree(self.name, python.version))
        on_the_host = host_runtime(self.runtime)(_environment(python, workspace.folder))
        return PreparedTarget(self, workspace, on_the_host, str(tree / releases.HOME), digest)


def _environment(python: host_python.HostPython, scratch: Path) -> dict[str, str]:
    """Returns the server's environment, with a virtual environment for the stub first on PATH.

    The stub takes its packages from the first python3 there.
    """
    prefix, venv = releases.python_prefix(python.version), scratch / f"python{python.version}"
    if not venv.exists():
        links = {
            "bin/python3": python.executable,
            "lib": prefix / "lib",
            "tools": prefix / "bin",
            f"shared/{python.library.name}": python.library,
        }
        for name, target in links.items():
            (venv / name).parent.mkdir(parents=True, exist_ok=True)
            (venv / name).symlink_to(target)
        (venv / "pyvenv.cfg").write_text(f"home = {python.executable.parent}\ninclude-system-site-packages = false\n")
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    prepend(env, "PATH", venv / "tools")
    prepend(env, "PATH", venv / "bin")
    prepend(env, "LD_LIBRARY_PATH", venv / "shared")
    return env


def _require_glibc() -> None:
    name, version = platform.libc_ver()
    if name != "glibc" or in_range(version, f"<{OLDEST_GLIBC}"):
        raise Infrastructure(
            f"Embedded Triton needs glibc {OLDEST_GLIBC} or later, and this machine has {version or 'none'}. "
            "Use --runtime docker."
        )
