"""Prepares a target that is a container image, such as NVIDIA's."""

from dataclasses import dataclass

from tritoncheck.runtimes.registry import image_runtime
from tritoncheck.runtimes.workspace import Workspace
from tritoncheck.targets.base import PreparedTarget, Target, require_linux

HOME = "/opt/tritonserver"


@dataclass(frozen=True)
class Image(Target):
    kind = "image"

    @property
    def image(self) -> str:
        return self.name

    def prepare(self, workspace: Workspace) -> PreparedTarget:
        require_linux()
        runtime = image_runtime(self.runtime)
        image = runtime.images.pull(self.name)
        return PreparedTarget(self, workspace, runtime(image.id), HOME, image.digest)
