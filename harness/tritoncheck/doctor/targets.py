"""Examines a target without pulling an image."""

from collections.abc import Iterator

from tritoncheck.deployment.inspection import idle_server_of
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.doctor.remarks import Remark, lacking
from tritoncheck.engines import ENGINES, engine_versions
from tritoncheck.gpus.lease import Lease, is_busy
from tritoncheck.runtimes.registry import image_runtime
from tritoncheck.settings.file import Settings
from tritoncheck.support.deadline import OutOfTime, deadline
from tritoncheck.support.errors import Infrastructure
from tritoncheck.targets.base import PreparedTarget, Target

LEASE_SECONDS = 10  # another run may hold a GPU that looks idle
PYTHON_FIX = "The cases need the python backend, with the Python and the NumPy that its stub was built for."
CPU_ONLY_FIX = "Checks that need a GPU will be `error`. `--gpus none` runs only the others."
REGISTRY_FIX = "Check the name, the network and `docker login`. With no network, use `docker load`."


def missing_image(target: Target) -> str | None:
    """Returns the image that preparing the target would pull, if there is one."""
    if target.image and not image_runtime(target.runtime).images.find(target.image):
        return target.image
    return None


def examine_registry(target: Target, reference: str) -> Remark:
    """Asks only for the image's manifest, which shows that the name and the credentials are right."""
    images = image_runtime(target.runtime).images
    fix = "Run `tritoncheck fetch` with the same options, then doctor again."
    try:
        if not images.can_ask_registries():
            return Remark("note", "Target", f"{reference} is not here, so it was not examined.", fix)
        images.require_in_registry(reference)
    except Infrastructure as problem:
        return Remark("problem", "Target", str(problem), REGISTRY_FIX)
    return Remark("note", "Target", f"{reference} is in its registry but not here, so it was not examined.", fix)


def examine_running(target: Target, testbed: Testbed) -> Remark:
    if isinstance(prepared := testbed.prepare(target), Infrastructure):
        return Remark("problem", "Target", str(prepared))
    found = prepared.inventory
    if absent := [name for name, model in found.served.items() if not model.is_there]:
        return Remark("problem", "Target", f"{target.name} does not serve: {', '.join(absent)}", "Check server.models.")
    version = f" is Triton {found.server_version}, and" if found.server_version != "unknown" else ""
    return Remark("ok", "Target", f"{target.name}{version} serves: {', '.join(found.served)}")


def examine_prepared(prepared: PreparedTarget, testbed: Testbed) -> Iterator[Remark]:
    yield Remark("ok", "Target", described(prepared, testbed.settings))
    runs_the_corpus = not testbed.settings.model_repository  # the user's models may need no Python, or bring one
    try:
        if trouble := testbed.python_trouble(prepared):
            yield Remark(lacking(runs_the_corpus), "Target", trouble.text, PYTHON_FIX if trouble.is_set_up else "")
    except Infrastructure as problem:
        yield Remark("problem", "Target", str(problem))
    for name in engine_versions(prepared.inventory, testbed.settings):
        if reason := ENGINES[name](prepared.inventory, testbed.settings).cannot_load():
            yield Remark("note", "Target", f"The {name} engine's checks will not run: {reason}")
    if prepared.inventory.cpu_only:
        text = f"{prepared.target.name} is a build of Triton without GPU support."
        yield Remark("note", "Target", text, "" if testbed.gpus.disabled else CPU_ONLY_FIX)
        return
    try:
        devices = testbed.gpus.devices
    except Infrastructure:
        return  # the remark on the driver says why
    if devices:
        yield _try_a_gpu(prepared, testbed)


def described(prepared: PreparedTarget, settings: Settings) -> str:
    inventory, target = prepared.inventory, prepared.target
    engines = [f"{name} {v}" for name, v in engine_versions(inventory, settings).items() if not ENGINES[name].stand_in]
    facts = [f"Triton {inventory.server_version}", *engines, f"backends: {', '.join(inventory.backends) or 'none'}"]
    digest = f"\ndigest {inventory.digest}" if inventory.digest and not inventory.embedded else ""
    return f"{target.name} starts with the {target.runtime} runtime ({'; '.join(facts)}){digest}"


def _try_a_gpu(prepared: PreparedTarget, testbed: Testbed) -> Remark:
    """Starts the target on an idle GPU, which alone shows that the toolkit works and the driver is new enough."""
    machine, name = testbed.gpus.machine, prepared.target.name
    try:
        usage = machine.sample()
        idle = [device for device in testbed.gpus.devices if not is_busy(usage[device.uuid])]
        with deadline(LEASE_SECONDS):
            lease = Lease(machine, idle, 1, busy_seconds=0) if idle else None
    except (Infrastructure, OutOfTime):
        lease = None
    if not lease:
        return Remark("note", "Target", f"No GPU is free, so {name} was not tried on one.")
    try:
        idle_server_of(prepared, testbed.settings, lease)
    except Infrastructure as problem:
        in_docker = prepared.target.runtime == "docker"
        fix = "`docker run --rm --gpus all IMAGE nvidia-smi` has to work. " if in_docker else ""
        return Remark("problem", "Target", str(problem), f"{fix}Triton's release notes name the driver that it needs.")
    finally:
        lease.release()
    return Remark(
        "ok", "Target", f"{name} starts on {lease.devices[0].uuid}{' (simulated)' if machine.simulation else ''}"
    )
