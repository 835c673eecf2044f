"""Downloads in advance everything that a run would download."""

from collections.abc import Iterator, Sequence

from tritoncheck.deployment.testbed import Testbed
from tritoncheck.doctor.libraries import examine_compiler
from tritoncheck.doctor.remarks import Remark
from tritoncheck.doctor.targets import described
from tritoncheck.engines import ENGINES, weights
from tritoncheck.engines.gpu_engine import GpuEngine
from tritoncheck.planning import plan
from tritoncheck.planning.request import RunRequest
from tritoncheck.runtimes.registry import image_runtime
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import BadInput, Infrastructure, NotApplicable, NotRun
from tritoncheck.targets import releases
from tritoncheck.targets.base import PreparedTarget, Target
from tritoncheck.targets.embedded import Embedded
from tritoncheck.targets.embedded_image import build_image


def fetch(request: RunRequest, testbed: Testbed, pythons: Sequence[str]) -> Iterator[Remark]:
    """Fetches each target, Python and model, and yields a remark on each. A failure does not stop the rest."""
    request.settings.refuse_addresses("A running server needs nothing to be fetched.")
    yield examine_compiler(needed=False)
    for target in request.targets:
        prepared = testbed.prepare(target)
        if isinstance(prepared, Infrastructure):
            yield Remark("problem", "Target", f"{target.name}: {prepared}")
            continue
        yield Remark("ok", "Target", described(prepared, request.settings))
        if isinstance(target, Embedded):
            yield from (_for_python(target, python) for python in pythons)
        if not request.settings.model_repository:
            names = request.settings.engine or plan.engine_names(target, testbed)
            yield from (_for_engine(name, prepared, request.settings) for name in names if not ENGINES[name].stand_in)
    # A node that runs the image itself is often filled from a machine that does not have it.
    if request.settings.model or any(issubclass(ENGINES[name], GpuEngine) for name in request.settings.engine):
        yield _model(request.settings.model)


def require_supported(pythons: Sequence[str]) -> None:
    supported = releases.pythons(releases.NEWEST)
    for python in pythons:
        if python not in supported:
            raise BadInput(f"--python: embedded Triton cannot use '{python}'. Choose from: {', '.join(supported)}.")


def images_of(targets: Sequence[Target], testbed: Testbed) -> list[str]:
    """Returns the images that Docker holds for these targets, which are therefore not in the cache."""
    names = []
    for target in targets:
        if target.image and isinstance(testbed.prepare(target), PreparedTarget):
            names.append(target.image)
            if isinstance(target, Embedded):
                names.append(build_image(target.name, target.image, image_runtime(target.runtime), testbed.workspace))
    return list(dict.fromkeys(names))


def _for_python(target: Embedded, python: str) -> Remark:
    if python not in releases.pythons(target.name):
        return Remark("note", "Python", f"Triton {target.name} cannot use Python {python}.")
    try:
        releases.server_tree(target.name, python)
        releases.python_prefix(python)
    except Infrastructure as problem:
        return Remark("problem", "Python", str(problem))
    return Remark("ok", "Python", f"{target.name} for Python {python}")


def _for_engine(name: str, prepared: PreparedTarget, settings: Settings) -> Remark:
    what = f"{name} in {prepared.target.name}"
    try:
        plan.make_engine(name, prepared.inventory, settings).fetch()
    except (NotRun, NotApplicable) as reason:
        return Remark("note", "Engine", f"{what} will not run: {reason}")
    except Infrastructure as problem:
        return Remark("problem", "Engine", f"{what}: {problem}")
    return Remark("ok", "Engine", f"{what} has its model")


def _model(name: str | None) -> Remark:
    try:
        return Remark("ok", "Model", str(weights.find(name).folder))
    except Infrastructure as problem:
        return Remark("problem", "Model", str(problem))
