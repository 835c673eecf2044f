"""Simulates GPUs with a folder that the library in fixtures/simulated_driver presents as NVIDIA's driver."""

import os
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tritoncheck.support import native
from tritoncheck.support.errors import BadInput, Infrastructure

MAX_GPUS = 16
GPU_NAME = "Simulated H100 80GB"
GPU_MIB = 80 * 1024
SLICES = 3
SLICE_NAME = f"{GPU_NAME} MIG 2g.20gb"
SLICE_MIB = 19_968  # A slice holds a little less than its label says.

DRIVER_NAMES = ("libcuda.so", "libcuda.so.1", "libnvidia-ml.so", "libnvidia-ml.so.1")


@dataclass(frozen=True)
class SimulatedMachine:
    """A machine of simulated GPUs.

    A server runs on it with LD_PRELOAD=library, library_dir in LD_LIBRARY_PATH and SIMGPU_DIR=folder.
    """

    folder: Path
    library: Path

    @classmethod
    def create(cls, spec: str, folder: Path) -> "SimulatedMachine":
        """Returns the machine in `folder`, made if it is not there yet. `spec` is a number of GPUs, or "mig"."""
        folder = folder.absolute()
        devices = _device_list(spec, folder.resolve())
        library = driver_library()
        try:
            if not (folder / "devices").exists():
                _publish(folder, devices)
            found = (folder / "devices").read_text()
        except OSError as error:
            raise Infrastructure(f"Cannot keep simulated GPUs in {folder}: {error.strerror}.") from None
        if found != devices:
            raise BadInput(f"{folder} already holds simulated GPUs other than sim:{spec}.")
        return cls(folder, library)

    @property
    def library_dir(self) -> Path:
        return self.library.parent

    def nvml_env(self) -> dict[str, str]:
        """Returns the variables to add to a child's environment so that pynvml reads this machine."""
        search_path = filter(None, [str(self.library_dir), os.environ.get("LD_LIBRARY_PATH")])
        return {"LD_LIBRARY_PATH": os.pathsep.join(search_path), "SIMGPU_DIR": str(self.folder)}


def driver_library() -> Path:
    return native.library("simgpu", sorted((native.SOURCES / "simulated_driver").glob("*.[ch]")), DRIVER_NAMES)


def _device_list(spec: str, folder: Path) -> str:
    """Returns the list of devices in the form that machine.c reads."""
    gpu = ("GPU", GPU_MIB, GPU_NAME)
    machines = {str(count): [gpu] * count for count in range(1, MAX_GPUS + 1)}
    machines["mig"] = [gpu] + [("MIG", SLICE_MIB, SLICE_NAME)] * SLICES
    if spec not in machines:
        raise BadInput(f"Cannot simulate 'sim:{spec}'. Use sim:1 to sim:{MAX_GPUS}, or sim:mig.")
    return "".join(
        f"{kind}-{uuid.uuid5(uuid.NAMESPACE_URL, f'{folder.as_uri()}#{spec}-{line}')} {mib} {name}\n"
        for line, (kind, mib, name) in enumerate(machines[spec])
    )


def _publish(folder: Path, devices: str) -> None:
    """Makes the folder appear whole and usable by any user. When several try at once, the first one's stays."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
        draft = Path(scratch, "machine")
        draft.mkdir()
        draft.chmod(0o755)
        files = (("ledger", "", 0o666), ("devices", devices, 0o644))
        for name, text, mode in files:
            (draft / name).write_text(text)
            (draft / name).chmod(mode)
        try:
            draft.rename(folder)
        except OSError:  # The folder has something in it. Unlike a rename, a link never replaces a ledger in use.
            for name, _, _ in files:
                with suppress(FileExistsError):
                    os.link(draft / name, folder / name)
