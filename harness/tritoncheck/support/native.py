"""Compiles small C libraries on first use, so that installing needs no compiler."""

import hashlib
import os
import platform
import shlex
import subprocess
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from tritoncheck.support import cache
from tritoncheck.support.errors import Infrastructure

SOURCES = Path(str(files("tritoncheck.fixtures")))

# The libraries are also mounted into containers with glibc 2.35. Under a C standard later than this one, newer
# glibc headers swap strtol and scanf for versions that 2.35 lacks.
FLAGS = ("-std=gnu11", "-O2", "-Wall", "-shared", "-fPIC", "-pthread")

ADVICE = "Install a C compiler (`apt install gcc libc6-dev` or `dnf install gcc`), or name one in $CC."


def library(name: str, sources: Sequence[Path], aliases: Sequence[str] = ()) -> Path:
    """Builds lib<name>.so once, with a link for each alias, and returns its path. `sources` includes the headers."""

    def fill(folder: Path) -> None:
        _compile(name, [source for source in sources if source.suffix == ".c"], folder / filename)
        for alias in aliases:
            (folder / alias).symlink_to(filename)

    filename = f"lib{name}.so"
    recipe = (platform.machine(), FLAGS, tuple(aliases), [source.read_bytes() for source in sources])
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    return cache.entry(f"native/{name}-{digest}", fill) / filename


def loopback_shim() -> Path:
    """Returns a library for LD_PRELOAD that keeps a program's listening sockets on the loopback interface."""
    return library("loopback", [SOURCES / "loopback.c"])


def _compile(name: str, sources: Sequence[Path], output: Path) -> None:
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    command = [*compiler, *FLAGS, "-o", str(output), *map(str, sources), "-ldl"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise Infrastructure(f"Cannot run `{compiler[0]}` to build lib{name}.so: {error.strerror}. {ADVICE}") from None
    if done.returncode or not output.exists():
        raise Infrastructure(f"`{shlex.join(compiler)}` could not build lib{name}.so. {ADVICE}\n{done.stderr}".strip())
