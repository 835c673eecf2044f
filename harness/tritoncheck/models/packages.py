"""Installs the Python packages that the user's models need on an embedded release, which has only NumPy."""

import subprocess
import sys
from pathlib import Path

from tritoncheck.models.source import Tool
from tritoncheck.support import cache, progress, redaction
from tritoncheck.support.digests import file_digest
from tritoncheck.support.errors import Infrastructure

_NUMPY = "numpy<2"  # with NumPy 2, the Python backend of these releases sends empty tensors
_VERSION = "import sys; print('%d.%d' % sys.version_info[:2])"


def installed_packages(requirements: Path, run_in_the_target: Tool) -> Path:
    """Returns a folder for PYTHONPATH. It is cached by the file's contents and the server's Python."""
    python = run_in_the_target(["python3", "-c", _VERSION]).split()[-1]

    def install(folder: Path) -> None:
        options = ["--quiet", "--target", str(folder), "--python-version", python, "--only-binary", ":all:"]
        with progress.working(f"installing {requirements.name} for Python {python} (once)"):
            command = [sys.executable, "-m", "pip", "install", *options, "-r", str(requirements), _NUMPY]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Infrastructure(f"pip could not install {requirements}: {redaction.clear(done.stderr).strip()[-600:]}")

    return cache.entry(f"packages/{python}-{file_digest(requirements)[:16]}", install)
