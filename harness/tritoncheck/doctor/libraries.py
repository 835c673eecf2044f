"""Builds in advance the native libraries that a run would compile on first use."""

from tritoncheck.doctor.remarks import Remark, lacking
from tritoncheck.gpus import simulated
from tritoncheck.support import native
from tritoncheck.support.errors import Infrastructure


def build_libraries() -> None:
    """Builds the loopback shim and the simulated driver, unless they are cached. deploy/Dockerfile calls this too."""
    native.loopback_shim()
    simulated.driver_library()


def examine_compiler(*, needed: bool) -> Remark:
    try:
        build_libraries()
    except (Infrastructure, OSError) as problem:
        use = "Simulated GPUs need this, and so do mpirun and vLLM outside Docker."
        return Remark(lacking(needed), "Compiler", f"{problem}\n{use}")
    return Remark("ok", "Compiler", "the simulated driver and the loopback shim are built")
