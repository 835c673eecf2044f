"""Decides whether a target and this machine have what a check needs. A run and `doctor` both go by this."""

from tritoncheck.authoring.declaration import Needs
from tritoncheck.deployment.frontend import program_for
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.engines.base import Engine
from tritoncheck.gpus import numbering
from tritoncheck.gpus.pool import GpuPool, Offer
from tritoncheck.models.source import ModelSource
from tritoncheck.support.errors import Infrastructure, LacksFeature
from tritoncheck.support.versions import in_range
from tritoncheck.targets.base import PreparedTarget

VLLM_WITHOUT_UUIDS = "<0.24"  # https://github.com/vllm-project/vllm/pull/45026


def require_features(needs: Needs, target: PreparedTarget, source: ModelSource | None, frontend: str | None) -> None:
    program_for(frontend).require_fit(target, source)
    version = target.inventory.server_version
    if needs.since and in_range(version, f"<{needs.since}"):
        raise LacksFeature(f"needs Triton {needs.since} or later, and this is {version}")
    for feature in needs.features:
        if source and (reason := source.lacks(feature)):
            raise LacksFeature(reason)


def require_python(target: PreparedTarget, testbed: Testbed) -> None:
    """Raises if the target is not set up for Python models. A check could then fail, or pass, for that reason alone."""
    if (trouble := testbed.python_trouble(target)) and trouble.is_set_up:
        raise Infrastructure(trouble.text)


def find_gpus(
    needs: Needs, target: PreparedTarget, source: ModelSource | None, gpus: GpuPool
) -> tuple[Offer | None, int]:
    """Returns the devices that could serve the check, and how many of them it takes."""
    count = source.gpus_needed(needs.gpus) if source else needs.gpus
    if not count and not (source and source.uses_gpu()):
        return None, 0
    if not count and source and source.falls_back_to_the_cpu() and not gpus.devices:
        return None, 0
    if target.inventory.cpu_only and not gpus.disabled:
        raise Infrastructure(
            f"{target.target.name} is a build of Triton without GPU support. "
            "Give `--gpus none` to run only what needs no GPU."
        )
    advice = source.advice_without_gpus() if source and not needs.mig else None
    may_simulate = target.inventory.embedded
    offer = gpus.offer(count or 1, mig=needs.mig, may_simulate=may_simulate, optional=not count, advice=advice)
    if not offer:
        return None, 0
    count = count or 1
    if source and not target.runtime.hides_other_gpus:
        if source.needs_first_gpus(needs.features):
            offer = numbering.only_first(offer, count)
        vllm = target.inventory.packages.get("vllm", "")
        if source.runs_vllm() and in_range(vllm, VLLM_WITHOUT_UUIDS):
            offer = numbering.only_numbered(offer, count, f"vllm {vllm} takes no UUID in CUDA_VISIBLE_DEVICES")
    return offer, count


def stand_ins_of(source: ModelSource | None, gpus: Offer | None = None) -> list[str]:
    stand_ins = [f"the {source.name} engine"] if isinstance(source, Engine) and source.stand_in else []
    return [*stand_ins, "simulated GPUs"] if gpus and gpus.machine.simulation else stand_ins
