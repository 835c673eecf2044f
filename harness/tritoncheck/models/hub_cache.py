"""Lends a container this machine's Hugging Face cache, so that it does not download the weights at every start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tritoncheck.models.users_configs import UserModel
from tritoncheck.settings.file import ServerSettings

_CACHE_VARIABLES = {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}
_WEIGHTS = (".safetensors", ".bin", ".pt", ".gguf")


@dataclass(frozen=True)
class HubCache:
    mounts: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


def hub_cache_for(models: Sequence[UserModel], server: ServerSettings) -> HubCache:
    """The cache is lent only if it has all that the configs name, and the user has not arranged for another."""
    named = sorted({name for model in models for name in model.hub_ids})
    is_arranged = _CACHE_VARIABLES & server.env.keys() or any("huggingface" in m.inside.parts for m in server.mounts)
    if not named or is_arranged:
        return HubCache()
    from huggingface_hub.constants import HF_HUB_CACHE  # which is slow to import

    cache = Path(HF_HUB_CACHE).resolve()
    weights = [model.engine_arguments.get("model") for model in models]
    if absent := [name for name in named if not _has(cache, name, with_weights=name in weights)]:
        return HubCache(
            notes=[
                f"{name} is not in this machine's Hugging Face cache, so each container downloads it, unless the image "
                f"has it. Run `hf download {name}` first."
                for name in absent
            ]
        )
    # Online, a newer revision would be written to the cache, which is read-only.
    return HubCache([cache], {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"})


def _has(cache: Path, name: str, *, with_weights: bool) -> bool:
    files = (cache / f"models--{name.replace('/', '--')}" / "snapshots").glob("*/*")
    return any(file.exists() and (file.suffix in _WEIGHTS or not with_weights) for file in files)
