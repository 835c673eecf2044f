"""Lists the embedded releases, and downloads their files into the cache."""

import os
import platform
import subprocess
import sys
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import tomli

from tritoncheck.support import cache, progress, redaction
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.versions import in_range

MACHINE = "aarch64" if platform.machine() == "aarch64" else "x86_64"
_SUFFIX = {"x86_64": "", "aarch64": "_aarch64"}[MACHINE]  # also in the cache, which a cluster's nodes may share
WHEELS_FILE = Path(__file__).with_name(f"wheels{_SUFFIX}.toml")
_WHEELS = tomli.loads(WHEELS_FILE.read_text())
RELEASES: Mapping[str, Mapping[str, str]] = _WHEELS["triton"]
NEWEST = list(RELEASES)[-1]
HOME = "pytriton/tritonserver"
_PLATFORMS = [f"manylinux{version}_{MACHINE}" for version in ("_2_35", "_2_28", "2014")]


def pythons(release: str) -> list[str]:
    """Returns the versions of Python that can host the release's models, best first."""
    newest = ["3.11", "3.12"] if in_range(release, ">=2.44") else ["3.11"]
    return [*newest, "3.10", "3.9", "3.8"]


def server_tree(release: str, python: str) -> Path:
    """Returns the folder of the unpacked server, with the Python backend's stub for that version of Python."""
    stub = f"{HOME}/python_backend_stubs/{python}/triton_python_backend_stub"

    def destination(member: str) -> str | None:
        if member == stub:
            return f"{HOME}/backends/python/triton_python_backend_stub"
        needed = member.startswith((f"{HOME}/", "nvidia_pytriton.libs/", "nvidia_pytriton-"))
        return member if needed and "python_backend_stubs" not in member and "libpython3" not in member else None

    def fill(folder: Path) -> None:
        wheel = RELEASES[release]
        requirement = {f"nvidia-pytriton=={wheel['wheel']}": wheel["sha256"]}
        _unpack(_download(f"triton-{release}", f"Triton {release}", requirement, python), folder, destination)

    return cache.entry(f"embedded/{release}-python{python}{_SUFFIX}", fill)


def python_prefix(python: str) -> Path:
    """Returns a folder with NumPy and Open MPI, laid out as in a virtual environment."""

    def destination(member: str) -> str:
        _, is_data, below_prefix = member.partition(".data/data/")
        return below_prefix if is_data else f"lib/python{python}/site-packages/{member}"

    def fill(folder: Path) -> None:
        requirements = {**_WHEELS["python"]["any"], **_WHEELS["python"][python]}
        _unpack(_download(f"python{python}", "NumPy and Open MPI", requirements, python), folder, destination)

    return cache.entry(f"embedded/python{python}{_SUFFIX}", fill)


def _unpack(wheels: Path, folder: Path, destination: Callable[[str], str | None]) -> None:
    for wheel in wheels.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                if not member.is_dir() and (relative := destination(member.filename)):
                    path = folder / relative
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(archive.read(member))
                    path.chmod(0o755)


def _download(entry: str, what: str, hashes: Mapping[str, str], python: str) -> Path:
    """Downloads the wheels through pip, so that the user's index, proxy and certificates apply."""

    def fill(folder: Path) -> None:
        requirements = folder / "requirements.txt"
        requirements.write_text("".join(f"{name} --hash=sha256:{digest}\n" for name, digest in hashes.items()))
        command = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "--no-input", "--no-deps"]
        command += ["--only-binary=:all:", f"--python-version={python}", *(f"--platform={p}" for p in _PLATFORMS)]
        command += ["--require-hashes", "-r", str(requirements), "-d", str(folder)]
        uv_index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
        with progress.working(f"downloading {what}"):
            env = {**({"PIP_INDEX_URL": uv_index} if uv_index else {}), **os.environ}
            pip = subprocess.run(command, env=env, capture_output=True, text=True)
        if pip.returncode:
            errors = [line for line in pip.stderr.splitlines() if line.startswith("ERROR")] or [pip.stderr[-300:]]
            raise Infrastructure(
                f"Could not download {what} from the package index. pip says: {redaction.clear(errors[0]).strip()}"
            )

    return cache.entry(f"wheels/{entry}{_SUFFIX}", fill)
