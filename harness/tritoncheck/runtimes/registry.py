"""Lists the runtimes by name. To add one, write its class and give it a line here."""

import pkgutil

from tritoncheck.runtimes.base import HostRuntime, ImageRuntime, Runtime
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest

# Each is imported only when it is used, since Docker's client alone takes a tenth of a second.
RUNTIMES = {
    "docker": "tritoncheck.runtimes.docker:DockerRuntime",
    "process": "tritoncheck.runtimes.process:ProcessRuntime",
}


def runtime_class(name: str) -> type[Runtime]:
    if name not in RUNTIMES:
        raise BadInput(f"--runtime: unknown runtime '{name}'. {nearest(name, RUNTIMES)}")
    found: type[Runtime] = pkgutil.resolve_name(RUNTIMES[name])
    return found


def runs_images(name: str) -> bool:
    return issubclass(runtime_class(name), ImageRuntime)


def image_runtime(name: str) -> type[ImageRuntime]:
    found = runtime_class(name)
    assert issubclass(found, ImageRuntime)
    return found


def host_runtime(name: str) -> type[HostRuntime]:
    found = runtime_class(name)
    assert issubclass(found, HostRuntime)
    return found
