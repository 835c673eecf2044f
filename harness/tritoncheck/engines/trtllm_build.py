"""Builds TensorRT engines inside the target and caches them, or finds those that the user built."""

import hashlib
import json
import shutil
from pathlib import Path

from tritoncheck.engines import trtllm_sources
from tritoncheck.engines.trtllm_releases import release_in
from tritoncheck.engines.weights import Weights
from tritoncheck.models.served import mounts_for
from tritoncheck.models.source import Llm, ServerSite
from tritoncheck.models.trtllm_engine import BuiltEngine, read_engine
from tritoncheck.support import cache
from tritoncheck.support.errors import BadInput, NotRun
from tritoncheck.support.progress import say
from tritoncheck.targets.inventory import Inventory

BUILDER = "trtllm-build"
CONVERTIBLE = ("llama", "mistral", "mixtral")  # what upstream's Llama converter takes


def prebuilt_engines(folder: Path) -> list[BuiltEngine]:
    """Returns the built engines in or below the folder. There is one for each number of ranks."""
    return [read_engine(parent) for parent in sorted({path.parent for path in folder.rglob("*.engine")})]


def tokenizer_beside(folder: Path) -> Path:
    found = sorted(folder.rglob("tokenizer_config.json"), key=lambda path: (len(path.parts), path))
    if not found:
        raise BadInput(f"{folder} holds a built engine but no tokenizer. Copy the model's tokenizer files into it.")
    return found[0].parent


def require_buildable(weights: Weights) -> None:
    kind = weights.config.get("model_type")
    if kind not in CONVERTIBLE:
        raise NotRun(f"tritoncheck builds engines of Llama models, and this is {kind}; give --model a built engine")


def build(weights: Weights, llm: Llm, context_tokens: int, inventory: Inventory, site: ServerSite) -> BuiltEngine:
    """Builds an engine or takes it from the cache. It runs only on the kind of GPU and the release that built it."""
    kinds = {(gpu.name, gpu.memory_bytes) for gpu in site.gpus}
    if len({name for name, _ in kinds}) > 1:
        raise NotRun("an engine is built for one kind of GPU, and this check's differ; choose some with --gpus")
    stored_as = weights.config.get("torch_dtype") or weights.config.get("dtype")
    # The default model is stored as bfloat16, which a V100 or T4 cannot compute.
    dtype = "bfloat16" if stored_as == "bfloat16" and not weights.default else "float16"
    conversion = ["--dtype", dtype, "--tp_size", str(llm.ranks)]
    options = [
        *("--gpt_attention_plugin", dtype, "--gemm_plugin", dtype),
        *("--max_batch_size", str(llm.batch_size), "--max_num_tokens", str(2 * context_tokens)),
        *release_in(inventory).build_flags(context_tokens),
    ]

    def convert_and_build(draft: Path) -> None:
        say(f"Building a TensorRT-LLM engine for {llm.ranks} x {site.gpus[0].name}, which takes minutes")
        converter, mounts = trtllm_sources.converter(inventory)
        scratch = draft / "checkpoint"
        site.run(
            ["python3", converter, "--model_dir", str(weights.folder), "--output_dir", str(scratch), *conversion],
            env={"HF_HUB_OFFLINE": "1"},
            read_only=[*mounts_for(weights.folder), *mounts],
            writable=[draft],
        )
        timings = ["--output_timing_cache", str(scratch / "timings")]  # by default in a folder that is not ours
        output = site.run(
            [BUILDER, "--checkpoint_dir", str(scratch), "--output_dir", str(draft), *timings, *options],
            writable=[draft],
        )
        shutil.rmtree(scratch)
        if len(list(draft.glob("*.engine"))) != llm.ranks:
            raise AssertionError(f"{BUILDER} exited with 0, but wrote no engine for every rank.\n{output[-2000:]}")

    target = inventory.digest or [inventory.server_version, dict(inventory.packages)]
    identity = json.dumps([target, _fingerprint(weights), sorted(kinds, key=str), conversion, options], sort_keys=True)
    key = hashlib.sha256(identity.encode()).hexdigest()[:24]
    return read_engine(cache.entry(f"trtllm/engine-{key}", convert_and_build))


def _fingerprint(weights: Weights) -> list[object]:
    """Identifies the weights without reading them, which would take minutes.

    Downloads never change; a user's files are told apart by their modification times.
    """
    downloaded = weights.folder.resolve().is_relative_to(cache.root().resolve())
    files = [(path.name, path.stat().st_size, downloaded or path.stat().st_mtime_ns) for path in weights.files]
    return [weights.folder.name if downloaded else str(weights.folder), weights.config, files]
