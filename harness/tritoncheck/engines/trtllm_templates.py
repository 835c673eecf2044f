"""Fills in upstream's templates, of any release. A placeholder that a release lacks is simply not used."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from tritoncheck.models.config import parse_config
from tritoncheck.support.errors import Infrastructure

ENGINE, ENSEMBLE, BLS = "tensorrt_llm", "ensemble", "tensorrt_llm_bls"
LOAD_ORDER = ("preprocessing", "postprocessing", ENGINE, ENSEMBLE, BLS)

# A quoted placeholder that is left in place means the backend's default. An unquoted one would not parse.
VALUES: dict[str, object] = {
    "triton_backend": "tensorrtllm",
    "batching_strategy": "inflight_fused_batching",
    "decoupled_mode": "true",
    "exclude_input_in_output": "true",
    "max_beam_width": 1,
    "max_queue_delay_microseconds": 0,
    "max_queue_size": 0,
    "multi_block_mode": "true",
    "max_num_sequences": 64,  # to 0.7; as in the report of repeated tokens
    "tokenizer_type": "auto",
    "add_special_tokens": "true",
    "preprocessing_instance_count": 1,
    "postprocessing_instance_count": 1,
    "bls_instance_count": 1,
    "accumulate_tokens": "true",
    "tensorrt_llm_model_name": ENGINE,  # 0.9 has no default
    "logits_datatype": "TYPE_FP32",
    "encoder_input_features_data_type": "TYPE_FP16",
    "prompt_embedding_table_data_type": "TYPE_FP16",
}


def fill(templates: Path, repository: Path, values: Mapping[str, object], prefix: str = "") -> dict[str, Any]:
    """Writes the models, and returns each one's `ModelConfig` by its template's name, in the order that they load.

    `prefix` goes before their names, so that one repository can hold several sets.
    """
    escaped = {name: json.dumps(str(value), ensure_ascii=False)[1:-1] for name, value in {**VALUES, **values}.items()}
    configs = {}
    for name in LOAD_ORDER:
        # The BLS model began in 0.7, and its code calls the others by their plain names.
        if name == BLS and (prefix or not (templates / BLS).exists()):
            continue
        folder = Path(shutil.copytree(templates / name, repository / f"{prefix}{name}"))
        (folder / "1").mkdir(exist_ok=True)
        text = (folder / "config.pbtxt").read_text(encoding="utf-8")
        for other in LOAD_ORDER:
            text = text.replace(f'name: "{other}"', f'name: "{prefix}{other}"')
        text = Template(text).safe_substitute(escaped)
        (folder / "config.pbtxt").write_text(text, encoding="utf-8")
        try:
            configs[name] = parse_config(text)
        except ValueError as error:
            raise Infrastructure(f"tritoncheck cannot fill in this release's template for {name}: {error}") from error
    return configs
