"""Installs the Python packages that the user's models need on an embedded release, which has only NumPy."""

import json
import subprocess
import sys
from pathlib import Path

from tritoncheck.models.source import Tool
from tritoncheck.support import cache, progress, redaction
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.requirements_files import requirements_digest

_NUMPY = "numpy<2"  # with NumPy 2, the Python backend of these releases sends empty tensors
_DESCRIBE = """
import json, os, sys, sysconfig
version, executable = "%d.%d" % sys.version_info[:2], os.path.realpath(sys.executable)
print(json.dumps([version, executable, sysconfig.get_path("purelib"), os.environ["PATH"]]))
"""


def with_packages(
    requirements: Path, working_folder: Path, venv: Path, run_in_the_target: Tool
) -> tuple[Path, dict[str, str]]:
    """Returns the folder to mount and the variables to set, for a server whose Python models have these packages.

    The stub of these releases ignores PYTHONPATH, and takes its packages from the first python3 on PATH. So that
    becomes a virtual environment at `venv`, with the new packages before the release's own.
    """
    python, executable, own_packages, path = json.loads(
        run_in_the_target(["python3", "-c", _DESCRIBE]).splitlines()[-1]
    )
    packages = _installed(requirements, working_folder, python)
    (site := venv / f"lib/python{python}/site-packages").mkdir(parents=True)
    (site / "packages.pth").write_text(f"{packages}\n{own_packages}\n")
    (venv / "bin").mkdir()
    (venv / "bin/python3").symlink_to(executable)
    (venv / "pyvenv.cfg").write_text(f"home = {Path(executable).parent}\ninclude-system-site-packages = false\n")
    return packages, {"PATH": f"{venv / 'bin'}:{path}"}


def _installed(requirements: Path, working_folder: Path, python: str) -> Path:
    def install(folder: Path) -> None:
        options = ["--quiet", "--target", str(folder), "--python-version", python, "--only-binary", ":all:"]
        with progress.working(f"installing {requirements.name} for Python {python}"):
            command = [sys.executable, "-m", "pip", "install", *options, "-r", str(requirements), _NUMPY]
            done = subprocess.run(command, cwd=working_folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Infrastructure(f"pip could not install {requirements}: {redaction.clear(done.stderr).strip()[-600:]}")

    return cache.entry(f"packages/{python}-{requirements_digest(requirements, working_folder)[:16]}", install)
