"""Finds the model that a real engine serves: a folder, or a cached download from Hugging Face."""

import json
import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tritoncheck.support import cache, redaction
from tritoncheck.support.errors import BadInput, Infrastructure
from tritoncheck.support.folders import read_json
from tritoncheck.support.progress import say

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_REVISION = "31b70e2e869a7173562077fd711b654946d38674"  # the one whose answers were verified

SMALL_FILES = ["*.json", "*.model", "*.txt", "*.tiktoken"]
OTHER_FORMATS = ["*/*", "consolidated*", "training_args.bin"]


@dataclass(frozen=True)
class Weights:
    """A decoder model in Hugging Face's layout."""

    folder: Path
    default: bool = False

    @cached_property
    def config(self) -> dict[str, Any]:
        config = read_json(self.folder / "config.json")
        return {**config, **config.get("text_config", {})}

    @property
    def files(self) -> list[Path]:
        found = sorted(self.folder.glob("*.safetensors")) or sorted(self.folder.glob("*.bin"))
        if not found or not all(path.exists() for path in found):
            raise BadInput(f"{self.folder} lacks the model's weights (*.safetensors or *.bin).")
        return found

    @property
    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files)

    @property
    def context_tokens(self) -> int:
        return self._number("max_position_embeddings", "n_positions", "seq_length", "max_seq_len")

    @property
    def heads(self) -> int:
        return self._number("num_attention_heads", "n_head")

    @property
    def kv_heads(self) -> int:
        return self.config.get("num_key_value_heads") or self.heads

    @property
    def hidden_size(self) -> int:
        return self._number("hidden_size", "n_embd")

    @property
    def head_size(self) -> int:
        return self.config.get("head_dim") or self.hidden_size // self.heads

    @property
    def layers(self) -> int:
        return self._number("num_hidden_layers", "n_layer")

    def kv_bytes_per_token(self, ranks: int) -> int:
        """Returns the KV cache that a token takes on one rank: a 16-bit key and value per head and layer."""
        return 4 * self.head_size * max(1, self.kv_heads // ranks) * self.layers

    def splits_over(self, ranks: int) -> bool:
        return self.heads % ranks == 0 and (self.kv_heads % ranks == 0 or ranks % self.kv_heads == 0)

    def _number(self, *names: str) -> int:
        for name in names:
            if isinstance(value := self.config.get(name), int) and value > 0:
                return value
        raise BadInput(f"{self.folder / 'config.json'} does not describe a text model: it has no {names[0]}.")


def find(model: str | None) -> Weights:
    """Returns the weights at an absolute path, or of a name on Hugging Face, which is downloaded unless cached."""
    name = model or DEFAULT_MODEL
    if Path(name).is_absolute():
        if not Path(name).is_dir():
            raise BadInput(f"The model {name} is not a folder.")
        return Weights(Path(name))
    default = name == DEFAULT_MODEL
    return Weights(cache.entry(f"models/{_folder_name(name)}", lambda draft: _download(name, draft)), default)


def tokens_per_number(tokenizer_folder: Path) -> int:
    """Returns the most tokens that " 412," takes. Most tokenizers take digits singly; Llama 3's takes three."""
    path = tokenizer_folder / "tokenizer.json"
    vocabulary = read_json(path).get("model", {}).get("vocab") if path.exists() else None
    whole = isinstance(vocabulary, dict) and all(str(number) in vocabulary for number in range(100, 1000))
    return 3 if whole else 5


def untie(folder: Path) -> None:
    """Stores the output layer of a one-file model that shares it with the embeddings, as a second shard.

    vLLM up to 0.4.0 (Triton 24.05) leaves a shared output layer unloaded, and then generates noise.
    """
    first, second = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
    with (folder / "model.safetensors").rename(folder / first).open("rb") as source:
        tensors = json.loads(source.read(int.from_bytes(source.read(8), "little")))
        embeddings = tensors["model.embed_tokens.weight"]
        start, end = embeddings["data_offsets"]
        source.seek(start, os.SEEK_CUR)
        data = source.read(end - start)
    metadata = tensors.pop("__metadata__", {})
    header = json.dumps({"__metadata__": metadata, "lm_head.weight": {**embeddings, "data_offsets": [0, len(data)]}})
    header += " " * (-len(header) % 8)
    with (folder / second).open("wb") as shard:
        shard.writelines([len(header).to_bytes(8, "little"), header.encode(), data])
    size = max(tensor["data_offsets"][1] for tensor in tensors.values()) + len(data)
    index = {"metadata": {"total_size": size}, "weight_map": dict.fromkeys(tensors, first) | {"lm_head.weight": second}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    config = read_json(folder / "config.json") | {"tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config, indent=2))


def _folder_name(name: str) -> str:
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    try:
        validate_repo_id(name)
    except ValueError:
        raise BadInput(f"The model '{name}' is neither a folder nor a name such as {DEFAULT_MODEL}.") from None
    return name.replace("/", "--")


def _download(name: str, folder: Path) -> None:
    from huggingface_hub import get_token, snapshot_download

    say(f"Downloading the model {name}")
    revision = DEFAULT_REVISION if name == DEFAULT_MODEL else None
    try:
        for pattern in ("*.safetensors", "*.bin"):
            wanted = [*SMALL_FILES, pattern]
            snapshot_download(
                name, revision=revision, local_dir=folder, allow_patterns=wanted, ignore_patterns=OTHER_FORMATS
            )
            if any(folder.glob(pattern)):
                break
        else:
            raise FileNotFoundError("it has no weights")
        if name == DEFAULT_MODEL:
            untie(folder)
    except Exception as error:  # the hub's client, its HTTP library and the disk share no base class
        redaction.hide_secret_variables({"HF_TOKEN": get_token() or ""})
        cause = redaction.clear(" ".join(str(error).split()))
        hint = "A gated model needs HF_TOKEN; --model also takes a folder."
        raise Infrastructure(f"Could not download the model {name}: {cause} {hint}") from None
    shutil.rmtree(folder / ".cache", ignore_errors=True)
