"""Writes models for TensorRT-LLM's LLM API, a Python model that runs PyTorch and never loads the C++ backend."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from tritoncheck.engines.gpu_engine import SELF_CONTAINED, GpuEngine, gpus_of, smallest_memory
from tritoncheck.engines.trtllm_sources import copy_from_target
from tritoncheck.models.config import parse_config
from tritoncheck.models.served import WITHOUT_MPIRUN, Mpi, ServedModel, mounts_for
from tritoncheck.models.source import LLM_API_IS_UNFIT, Feature, Llm, ServerSite
from tritoncheck.support.versions import in_range
from tritoncheck.text.dialects import tensor_dialect

TEMPLATE = "/app/all_models/llmapi/tensorrt_llm"

LACKS: dict[Feature, str] = {
    "pinning": "the LLM API reads gpu_device_ids only for a model with several instances",
    "sampling_parameters": "the LLM API model takes no sampling_parameters",
    "token_counts": "the LLM API model is not asked to count its tokens",
    "engine_process": "the LLM API's workers are not killed by any check",
    "lora": "the LLM API model is not given an adapter",
    "token_ids": "the LLM API model takes text, with no ensemble before it",
    "ucx": "the LLM API starts its ranks itself, not as servers under mpirun",
    "in_flight_metric": "the LLM API model exports no metrics",
    "kv_cache_metric": "the LLM API model exports no metrics",
}

# The first TensorRT-LLM whose model has each feature.
FEATURES_SINCE: dict[Feature, str] = {"cancellation": "1.0", "streaming": "1.3"}

LEAST_OPENAI = "1.108.1"  # the first with a name that TensorRT-LLM 1.2 imports
OPENAI_CURE = (
    "Run `pip install -U openai` in an image derived from this one. Or run `pip install --target FOLDER -U openai`, "
    "and give that folder in `server.mounts` and as PYTHONPATH in `server.env`."
)


class LlmApi(GpuEngine):
    name = "trtllm-llmapi"
    packages = ("tensorrt_llm", "openai")
    paths = (TEMPLATE,)

    def why_unfit_for_the_frontend(self) -> str | None:
        return LLM_API_IS_UNFIT

    def version(self) -> str | None:
        return self.inventory.packages.get("tensorrt_llm", "unknown") if TEMPLATE in self.inventory.paths else None

    def lacks(self, feature: Feature) -> str | None:
        if (since := FEATURES_SINCE.get(feature)) and in_range(self.version() or "", f"<{since}"):
            return f"the LLM API model has {feature} from TensorRT-LLM {since} on"
        return LACKS.get(feature)

    def cannot_load(self) -> str | None:
        version, openai = self.version() or "", self.inventory.packages.get("openai", "unknown")
        if not (in_range(version, "==1.2.*") and in_range(openai, f"<{LEAST_OPENAI}")):
            return None
        return (
            f"{self.name} cannot load any model: TensorRT-LLM {version} needs openai {LEAST_OPENAI} or later, and the "
            f"target has {openai} (ImportError: PartReasoningText). {OPENAI_CURE}"
        )

    def deploy(self, llms: Sequence[Llm], site: ServerSite) -> list[ServedModel]:
        self.require_gpu(site)
        return [self._deploy(llm, llms, site) for llm in llms]

    def _deploy(self, llm: Llm, together: Sequence[Llm], site: ServerSite) -> ServedModel:
        kv_tokens = self.budget(llm, together, smallest_memory(site)).kv_tokens
        folder = site.repository / llm.name
        copy_from_target(TEMPLATE, site, folder)
        self._write_arguments(folder / "1" / "model.yaml", llm, kv_tokens, 0.8 / len(together))
        path = folder / "config.pbtxt"
        text = path.read_text(encoding="utf-8").replace('name: "tensorrt_llm"', f'name: "{llm.name}"')
        # Only auto-complete would carry this over from model.yaml, and upstream starts the server without it.
        text += "\nmodel_transaction_policy { decoupled: true }\n"
        path.write_text(text, encoding="utf-8")
        route = self.text_model(llm, llm.name, tensor_dialect(parse_config(text), self.inventory.server_version))
        return ServedModel(
            name=llm.name,
            triton_models=[llm.name],
            text=replace(route, streams=not self.lacks("streaming")),
            gpus=gpus_of(llm),
            least_gpu_bytes=self.least_gpu_bytes,
            # Upstream's script starts it under mpirun. There a rank can join MPI only once, so a second load fails.
            mpi=None if llm.reloaded else Mpi(1),
            env=SELF_CONTAINED | (WITHOUT_MPIRUN if llm.reloaded else {}),
            mounts=mounts_for(self.weights.folder),
            auto_complete=False,
            opens_ports=True,
            compiles=True,
        )

    def _write_arguments(self, path: Path, llm: Llm, kv_tokens: int, kv_fraction: float) -> None:
        """Sets our arguments in the template's model.yaml, and keeps the others, which differ by release."""
        arguments = yaml.safe_load(path.read_bytes()) | {
            "model": str(self.weights.folder),
            "tensor_parallel_size": llm.ranks,
            "max_batch_size": llm.batch_size,
            "max_input_len": self.context_tokens,  # by default 1,024, which is less than the long prompts
            "max_seq_len": self.context_tokens,
            "max_num_tokens": self.context_tokens,  # the only limit at which every release refuses a prompt
            "kv_cache_config": {"max_tokens": kv_tokens, "free_gpu_memory_fraction": kv_fraction},
            "triton_config": {"max_batch_size": 0, "decoupled": True},
        }
        path.write_text(yaml.safe_dump(arguments, sort_keys=False), encoding="utf-8")
