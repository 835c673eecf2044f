"""Writes a LoRA adapter of random numbers, in PEFT's layout, that fits a model's weights."""

import json
from pathlib import Path
from typing import Any

from tritoncheck.engines.weights import Weights
from tritoncheck.support.errors import NotRun

# These name their layers alike. vLLM skips a layer of any other name in silence, which would look like its own bug.
MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "phi3")
LAYER = "base_model.model.model.layers.{}.self_attn.o_proj"
RANK = 8
GAIN = 16  # what a layer adds is about this many times its input, which drowns the model's own output


def write_adapter(weights: Weights, folder: Path) -> None:
    import numpy as np  # which is slow to import

    if weights.config.get("model_type") not in MODEL_TYPES or "text_config" in weights.config:
        raise NotRun(f"an adapter can be made only for text models of the types {', '.join(MODEL_TYPES)}")
    inputs, random, tensors = weights.heads * weights.head_size, np.random.default_rng(0), {}
    for layer in map(LAYER.format, range(weights.layers)):
        tensors[f"{layer}.lora_A.weight"] = random.normal(0, inputs**-0.5, (RANK, inputs))
        tensors[f"{layer}.lora_B.weight"] = random.normal(0, GAIN * RANK**-0.5, (weights.hidden_size, RANK))
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": ["o_proj"]}
    folder.mkdir()
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2))
    (folder / "adapter_model.safetensors").write_bytes(_as_safetensors(tensors))


def _as_safetensors(tensors: dict[str, Any]) -> bytes:
    entries, data = {}, bytearray()
    for name, array in tensors.items():
        start = len(data)
        data += array.astype("<f2").tobytes()
        entries[name] = {"dtype": "F16", "shape": array.shape, "data_offsets": [start, len(data)]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + data
