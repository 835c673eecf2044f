"""Finds a Python on this machine that Triton's stub can embed."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tritoncheck.support import cache, progress
from tritoncheck.support.errors import Infrastructure

# Prints the version, then the interpreter and its shared library if it has one.
DESCRIBE = """
import os, sys, sysconfig
version = "%d.%d" % sys.version_info[:2]
name = "libpython%s.so.1.0" % version
folder = sysconfig.get_config_var("LIBDIR") or ""
folders = [os.path.join(sys.base_prefix, "lib"), folder, os.path.join(folder, os.uname().machine + "-linux-gnu")]
libraries = [os.path.join(f, name) for f in folders if os.path.exists(os.path.join(f, name))]
print(version, os.path.realpath(getattr(sys, "_base_executable", sys.executable)), *libraries[:1], sep="\\n")
"""


@dataclass(frozen=True)
class HostPython:
    version: str
    executable: Path
    library: Path


@functools.cache
def find(versions: tuple[str, ...]) -> HostPython:
    for candidate in _candidates(versions):
        if (python := _describe(candidate)) and python.version in versions:
            return python
    raise Infrastructure(_how_to_get(versions))


def _candidates(versions: tuple[str, ...]) -> Iterator[str]:
    yield sys.executable
    for version in versions:
        for folder in os.get_exec_path():
            if program := shutil.which(f"python{version}", path=folder):
                yield program
    yield _uv("find", "--managed-python", "--system", "--no-project", versions[0])

    def download(folder: Path) -> None:
        progress.say(f"no Python here can host Triton's models, so uv is downloading Python {versions[0]} (once)")
        _uv("install", "--no-bin", "--install-dir", str(folder), versions[0])
        if not any(folder.glob("*/bin/python3")):
            raise Infrastructure(_how_to_get(versions))

    yield from map(str, cache.entry(f"pythons/{versions[0]}", download).glob("*/bin/python3"))


def _how_to_get(versions: tuple[str, ...]) -> str:
    return (
        f"Embedded Triton needs a Python with its shared library ({', '.join(versions)}), and uv could not download "
        f"one. Install one (on Debian: apt-get install python{versions[0]} libpython{versions[0]}), "
        "or use --runtime docker."
    )


def _uv(*arguments: str) -> str:
    command = [sys.executable, "-m", "uv", "python", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@functools.cache
def _describe(program: str) -> HostPython | None:
    if not program:
        return None
    lines = subprocess.run([program, "-IS", "-c", DESCRIBE], capture_output=True, text=True).stdout.splitlines()
    return HostPython(lines[0], Path(lines[1]), Path(lines[2])) if len(lines) == 3 else None
