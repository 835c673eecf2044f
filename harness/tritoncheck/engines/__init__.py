"""Lists the engines, which generate text. Engines know nothing of containers."""

from tritoncheck.engines.base import Engine
from tritoncheck.engines.llmapi import LlmApi
from tritoncheck.engines.reference import Reference
from tritoncheck.engines.trtllm import Trtllm
from tritoncheck.engines.vllm import Vllm
from tritoncheck.settings.file import Settings
from tritoncheck.targets.inventory import Inventory

ENGINES: dict[str, type[Engine]] = {engine.name: engine for engine in (Vllm, Trtllm, LlmApi, Reference)}


def engine_versions(inventory: Inventory, settings: Settings) -> dict[str, str]:
    """Returns each engine that the target has, with its version."""
    versions = {name: engine(inventory, settings).version() for name, engine in ENGINES.items()}
    return {name: version for name, version in versions.items() if version is not None}
