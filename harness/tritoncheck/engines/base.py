"""Defines the base class of all engines."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from tritoncheck.models.source import ModelSource
from tritoncheck.settings.file import Settings
from tritoncheck.targets.inventory import Inventory


class Engine(ModelSource):
    name: ClassVar[str]
    # What to look for in a target: Python packages, and absolute paths or programs on PATH.
    packages: ClassVar[Sequence[str]] = ()
    paths: ClassVar[Sequence[str]] = ()

    def __init__(self, inventory: Inventory, settings: Settings, fault: str | None = None) -> None:
        super().__init__(inventory, settings)
        self.fault = fault

    @abstractmethod
    def version(self) -> str | None:
        """Returns the engine's version, or None if the target does not have this engine."""
