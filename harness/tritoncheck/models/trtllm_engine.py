"""Reads the limits of a built TensorRT-LLM engine from its folder."""

from dataclasses import dataclass
from pathlib import Path

from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import read_json


@dataclass(frozen=True)
class BuiltEngine:
    folder: Path
    ranks: int
    batch_size: int
    context_tokens: int

    @property
    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("*.engine"))


def read_engine(folder: Path) -> BuiltEngine:
    config = read_json(folder / "config.json")
    try:
        if "builder_config" in config:  # from an example's own build.py, to 0.7
            limits = config["builder_config"]
            ranks = limits["tensor_parallel"] * limits.get("pipeline_parallel", 1)
        else:
            limits = config["build_config"]
            ranks = config["pretrained_config"]["mapping"]["world_size"]
        context = limits.get("max_seq_len") or limits["max_input_len"]
        return BuiltEngine(
            folder, ranks, limits["max_batch_size"], min(context, limits.get("max_num_tokens") or context)
        )
    except (KeyError, TypeError) as error:
        raise BadInput(f"{folder / 'config.json'} is not a TensorRT-LLM engine's: it lacks {error}.") from error
