"""Writes models for Triton's vLLM backend."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tritoncheck.engines.adapter import write_adapter
from tritoncheck.engines.gpu_engine import SELF_CONTAINED, GpuEngine, gpus_of, smallest_memory
from tritoncheck.models.config import write_config
from tritoncheck.models.served import ServedModel, mounts_for
from tritoncheck.models.source import Feature, Llm, ServerSite
from tritoncheck.support.errors import NotRun
from tritoncheck.support.failures import NotReady
from tritoncheck.support.versions import in_range
from tritoncheck.text.dialects import VllmDialect, asking_how_it_ended
from tritoncheck.text.route import TextRoute


@dataclass(frozen=True)
class VllmBackend:
    """Describes one release of the vLLM backend. The defaults describe 23.10, the first release."""

    completes_config: bool = False
    streams_deltas: bool = False
    metrics_switch: str | None = None  # the value of REPORT_CUSTOM_METRICS; any other is silently ignored
    overwrites_visible_devices: bool = False  # for a pinned model, with Triton's number for its GPU


# What changed in each server version, and the first vLLM that NVIDIA shipped only with that change.
BACKEND_CHANGES: list[tuple[str, str, dict[str, Any]]] = [
    ("2.40", "0.2.1", {"completes_config": True}),  # 23.11
    ("2.44", "0.4", {"streams_deltas": True}),  # 24.03
    ("2.49", "0.5.3", {"metrics_switch": "yes"}),  # 24.08
    ("2.53", "0.6", {"metrics_switch": "true"}),  # 24.12
    ("2.57", "0.8", {"overwrites_visible_devices": True}),  # 25.04
]

# An argument that vLLM does not know fails the load, so each has the range of versions that get it.
ENGINE_ARGUMENTS: list[tuple[str, Any, str]] = [
    ("disable_log_requests", True, "<0.10"),
    ("swap_space", 1, "<0.11"),  # otherwise 4 GiB of pinned host memory a rank
]

# These count what others hold on a GPU against a model's own share.
SHARE_INCLUDES_OTHERS = ("==0.3.*", "==0.6.4.*", "==0.6.5.*")

LACKS: dict[Feature, str] = {
    "token_ids": "the vLLM backend takes text, with no ensemble before it",
    "ucx": "vLLM starts its ranks itself, with neither mpirun nor UCX",
    "in_flight_metric": "no release of the vLLM backend exports the number of running requests",
    "kv_cache_metric": "no release of the vLLM backend exports the use of the KV cache",
}

# The first server version with each feature, the first vLLM that NVIDIA shipped only with it, and what to say before.
FEATURES_SINCE: dict[Feature, tuple[str, str, str]] = {
    "lora": ("2.46", "0.4.3", "the vLLM backend serves LoRA adapters from 24.05 on"),
    "token_counts": ("2.53", "0.6", "the vLLM backend counts a reply's tokens from 24.12 on"),
    "engine_process": ("2.62", "0.11", "vLLM's engine is always a process of its own from 25.10 on"),
}

WITHOUT_RAY = "The ranks ran without Ray, which cannot be kept off the network outside Docker."
ENVIRONMENT = {**SELF_CONTAINED, "VLLM_NO_USAGE_STATS": "1", "RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0"}


def backend_of(server_version: str, vllm_version: str = "0.0") -> VllmBackend:
    """Goes by the newer of the two, since an install may have a newer vLLM, and so backend, than its server's own."""
    backend = VllmBackend()
    for server, vllm, changes in BACKEND_CHANGES:
        if in_range(server_version, f">={server}") or in_range(vllm_version, f">={vllm}"):
            backend = replace(backend, **changes)
    return backend


class Vllm(GpuEngine):
    name = "vllm"
    packages = ("vllm", "ray", "torch")

    @cached_property
    def backend(self) -> VllmBackend:
        return backend_of(self.inventory.server_version, self.inventory.packages.get("vllm", "0.0"))

    def version(self) -> str | None:
        return self.inventory.packages.get("vllm", "unknown") if "vllm" in self.inventory.backends else None

    def lacks(self, feature: Feature) -> str | None:
        if feature in FEATURES_SINCE:
            server, vllm, reason = FEATURES_SINCE[feature]
            if in_range(self.inventory.server_version, f"<{server}") and in_range(self.version() or "", f"<{vllm}"):
                return reason
        return LACKS.get(feature)

    def uses_gpu(self) -> bool:
        return "cpu" not in (self.version() or "")  # as vLLM itself decides

    def needs_first_gpus(self, features: Sequence[Feature]) -> bool:
        return "pinning" in features and (self.backend.overwrites_visible_devices or self._patched)

    def runs_vllm(self) -> bool:
        return True

    def deploy(self, llms: Sequence[Llm], site: ServerSite) -> list[ServedModel]:
        if self.uses_gpu():
            self.require_gpu(site)
        elif site.gpus:
            raise NotRun("this build of vllm runs on the CPU only")
        if self.needs_first_gpus(["pinning"]) and not site.confined and any(llm.gpu is not None for llm in llms):
            raise NotRun(
                "this backend overwrites CUDA_VISIBLE_DEVICES, so a pinned model could take a GPU that is not this "
                "job's; test an image, or give the job the machine's first GPUs"
            )
        if not site.own_network and any(self._ignores_loopback(llm) for llm in llms):
            raise NotRun(f"vllm {self.version()} has to listen at the machine's own address here; test an image")
        return [self._deploy(llm, llms, site) for llm in llms]

    def settle(self, served: Sequence[ServedModel], read_config: Callable[[str], Any]) -> list[ServedModel]:
        def with_counts(route: TextRoute) -> TextRoute:
            with suppress(NotReady):  # the case may load it later
                return replace(route, dialect=asking_how_it_ended(read_config(route.triton_model), route.dialect, {}))
            return route

        return [replace(model, text=with_counts(model.text)) if model.text else model for model in served]

    def _ignores_loopback(self, llm: Llm) -> bool:
        """Tells whether vLLM cannot be kept on loopback. That is so in 0.3, and for Ray's ranks before 0.5."""
        return in_range(self.version() or "", "<0.5" if llm.ranks > 1 else "==0.3.*")

    @property
    def _patched(self) -> bool:
        """Tells whether the user laid a backend over the target's, in which case its release is unknown."""
        return "vllm" in self.settings.backend

    def _deploy(self, llm: Llm, together: Sequence[Llm], site: ServerSite) -> ServedModel:
        folder = site.repository / llm.name
        arguments = self._engine_arguments(llm, together, site)
        write_config(folder, self._config(llm))
        (folder / "1").mkdir()
        (folder / "1" / "model.json").write_text(json.dumps(arguments, indent=2))
        if llm.adapter:
            write_adapter(self.weights, adapter := folder / "1" / "adapter")
            (folder / "1" / "multi_lora.json").write_text(json.dumps({llm.adapter: str(adapter)}))
        is_stock = not self._patched and self.backend == backend_of(self.inventory.server_version)
        dialect = VllmDialect(cumulative=not self.backend.streams_deltas if is_stock else None)
        return ServedModel(
            name=llm.name,
            triton_models=[llm.name],
            text=self.text_model(llm, llm.name, dialect),
            gpus=gpus_of(llm) if site.gpus else (),
            least_gpu_bytes=self.least_gpu_bytes,
            env=ENVIRONMENT,
            mounts=mounts_for(self.weights.folder),
            auto_complete=not llm.reloaded,  # which imports vLLM once more for each load
            opens_ports=True,
            compiles=True,
            notes=[WITHOUT_RAY] if self._has_ray_for(llm) and not site.own_network else [],
        )

    def _has_ray_for(self, llm: Llm) -> bool:
        """Tells whether to spread the ranks with Ray, which is all that NVIDIA tests. Before 0.4.3 nothing else can."""
        return llm.ranks > 1 and "ray" in self.inventory.packages and in_range(self.version() or "", ">=0.4.3")

    def _config(self, llm: Llm) -> dict[str, Any]:
        # Only KIND_MODEL may span GPUs, and it leaves CUDA_VISIBLE_DEVICES alone.
        group = {"kind": "KIND_MODEL"} if llm.gpu is None else {"kind": "KIND_GPU", "gpus": [llm.gpu]}
        config: dict[str, Any] = {"backend": "vllm", "instance_group": [{"count": 1, **group}]}
        # Metrics move the engine into another process on some releases. A pinned model stays as it was reported.
        if self.backend.metrics_switch and llm.gpu is None:
            config["parameters"] = {"REPORT_CUSTOM_METRICS": self.backend.metrics_switch}
        if llm.health_check:
            config.setdefault("parameters", {})["ENABLE_VLLM_HEALTH_CHECK"] = "true"
        if llm.reloaded or not self.backend.completes_config:
            inputs = {"text_input": "TYPE_STRING", "stream": "TYPE_BOOL", "sampling_parameters": "TYPE_STRING"}
            config["input"] = [{"name": name, "data_type": kind, "dims": [1]} for name, kind in inputs.items()]
            config["output"] = [{"name": "text_output", "data_type": "TYPE_STRING", "dims": [-1]}]
            config["model_transaction_policy"] = {"decoupled": True}
        return config

    def _engine_arguments(self, llm: Llm, together: Sequence[Llm], site: ServerSite) -> dict[str, Any]:
        version = self.version() or ""
        share = self.budget(llm, together, smallest_memory(site)).share
        if in_range(version, *SHARE_INCLUDES_OTHERS):
            share *= together.index(llm) + 1
        # The default model is stored as bfloat16, which a V100 or T4 cannot compute.
        on_gpu = {"dtype": "float16" if self.weights.default else "auto", "gpu_memory_utilization": share}
        on_cpu = {"dtype": "float32", "enforce_eager": True}  # there are no CUDA graphs, and compiling takes minutes
        return {
            "model": str(self.weights.folder),
            "max_model_len": self.context_tokens,
            "max_num_seqs": llm.batch_size,
            "tensor_parallel_size": llm.ranks,
            **({"enable_lora": True} if llm.adapter else {}),
            **(on_gpu if site.gpus else on_cpu),
            **({"distributed_executor_backend": "ray"} if self._has_ray_for(llm) and site.own_network else {}),
            **{name: value for name, value, versions in ENGINE_ARGUMENTS if in_range(version, versions)},
        }
