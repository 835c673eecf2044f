"""Writes models for TensorRT-LLM's C++ backend, behind upstream's ensemble and BLS models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tritoncheck.engines import trtllm_build, trtllm_sources, weights
from tritoncheck.engines.gpu_engine import SELF_CONTAINED, GpuEngine, gpus_of, smallest_memory
from tritoncheck.engines.trtllm_build import BUILDER
from tritoncheck.engines.trtllm_releases import TrtllmRelease, release_in
from tritoncheck.engines.trtllm_templates import BLS, ENGINE, ENSEMBLE, fill
from tritoncheck.models.served import Mpi, ServedModel, mounts_for
from tritoncheck.models.source import Feature, Llm, ServerSite
from tritoncheck.models.trtllm_engine import BuiltEngine
from tritoncheck.support.errors import LacksFeature, NotRun
from tritoncheck.text.dialects import tensor_dialect
from tritoncheck.text.route import Gauge, TextRoute

# Each gauge's family, and the label that picks it out.
GAUGES: dict[Feature, tuple[str, dict[str, str]]] = {
    "in_flight_metric": ("request", {"request_type": "active"}),
    "kv_cache_metric": ("kv_cache_block", {"kv_cache_block_type": "used"}),
}

# Without these, Open MPI chooses UCX only on a machine with InfiniBand, and no other could show UCX's warnings.
UCX_ON_ANY_MACHINE = {"OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"}


class _TokenIds:
    """Asks the engine's own model. With no tokenizer, a prompt's bytes serve as ids and a reply has no text."""

    forces_length = True  # since no end token is named

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: Any) -> dict[str, Any]:
        ids = list(prompt.encode())
        return {"input_ids": ids, "input_lengths": len(ids), "request_output_len": max_tokens, "streaming": stream}

    def text(self, prompt: str, chunks: Sequence[str]) -> str:
        return ""


class Trtllm(GpuEngine):
    name = "trtllm"
    packages = ("tensorrt_llm", "tensorrt")
    paths = (BUILDER, trtllm_sources.TEMPLATES_IN_IMAGE, *trtllm_sources.CONVERTERS_IN_IMAGE)

    @cached_property
    def release(self) -> TrtllmRelease:
        return release_in(self.inventory)

    @cached_property
    def prebuilt(self) -> list[BuiltEngine]:
        folder = Path(self.settings.model or "")
        return trtllm_build.prebuilt_engines(folder) if folder.is_absolute() else []

    @cached_property
    def tokenizer(self) -> Path:
        return trtllm_build.tokenizer_beside(self.weights.folder) if self.prebuilt else self.weights.folder

    def version(self) -> str | None:
        return self.release.version if "tensorrtllm" in self.inventory.backends else None

    def lacks(self, feature: Feature) -> str | None:
        return self.release.lacks(feature)

    def fetch(self) -> None:
        if self.prebuilt:
            trtllm_build.tokenizer_beside(self.weights.folder)
        elif BUILDER not in self.inventory.paths:
            raise NotRun(
                f"the target has no {BUILDER} (images have it from 24.04 on); give --model a folder with an engine "
                f"built by TensorRT-LLM {self.release.version} and its tokenizer"
            )
        else:
            super().fetch()
            trtllm_build.require_buildable(self.weights)
            trtllm_sources.converter(self.inventory)
        trtllm_sources.downloaded_templates(self.inventory)

    def deploy(self, llms: Sequence[Llm], site: ServerSite) -> list[ServedModel]:
        self.require_gpu(site)
        if len(llms) > 1 and (reason := self.release.lacks("several_engines")):
            raise LacksFeature(reason)
        with TemporaryDirectory(dir=site.repository) as scratch:
            templates = Path(scratch) / "templates"
            trtllm_sources.copy_templates(self.inventory, site, templates)
            return [self._deploy(llm, llms, site, templates) for llm in llms]

    def _deploy(self, llm: Llm, together: Sequence[Llm], site: ServerSite, templates: Path) -> ServedModel:
        several = len(together) > 1
        values: dict[str, object] = {"kv_cache_free_gpu_mem_fraction": 0.8 / len(together)}
        if self.prebuilt:
            engine = self._prebuilt_for(llm)
        else:
            values["max_tokens_in_paged_kv_cache"] = self.budget(llm, together, smallest_memory(site)).kv_tokens
            engine = trtllm_build.build(self.weights, llm, self.context_tokens, self.inventory, site)
        values |= {
            "engine_dir": engine.folder,
            "tokenizer_dir": self.tokenizer,
            "triton_max_batch_size": engine.batch_size,
        }
        if llm.gpu is not None:
            values["gpu_device_ids"] = llm.gpu  # the backend ignores instance_group
        configs = fill(templates, site.repository, values, prefix=f"{llm.name}_" if several else "")
        worker_flags = ["--model-control-mode=explicit", f"--load-model={configs[ENGINE].name}"]
        env = SELF_CONTAINED | (UCX_ON_ANY_MACHINE if llm.ranks > 1 else {})
        return ServedModel(
            name=llm.name,
            triton_models=[config.name for config in configs.values()],
            text=self._text_route(engine, configs),
            gpus=gpus_of(llm),
            weights_in="server",
            least_gpu_bytes=engine.size_bytes // 2,
            # Several engines need the orchestrator: one server, which starts a worker for each rank of each.
            # mpirun would otherwise bind a rank and its Python models to one core.
            mpi=Mpi(1 if several else llm.ranks, worker_flags),
            env=env | ({"TRTLLM_ORCHESTRATOR": "1"} if several else {}),
            mounts=mounts_for(self.weights.folder) + ([] if self.prebuilt else [engine.folder]),
            auto_complete=False,
        )

    def _prebuilt_for(self, llm: Llm) -> BuiltEngine:
        for engine in self.prebuilt:
            if engine.ranks == llm.ranks:
                return engine
        raise NotRun(f"{self.weights.folder} holds no engine that was built for {llm.ranks} GPU(s)")

    def _text_route(self, engine: BuiltEngine, configs: dict[str, Any]) -> TextRoute:
        text = TextRoute(
            configs[ENSEMBLE].name,
            tensor_dialect(configs[ENSEMBLE], self.inventory.server_version, cumulative=False),
            batch_size=engine.batch_size,
            context_tokens=engine.context_tokens,
            tokens_per_number=weights.tokens_per_number(self.tokenizer),
            counts=self.weights.default,
            series={
                feature: Gauge(self.release.metric(family), {"model": configs[ENGINE].name, **labels})
                for feature, (family, labels) in GAUGES.items()
                if not self.lacks(feature)
            },
        )
        others = {"engine": replace(text, triton_model=configs[ENGINE].name, dialect=_TokenIds())}
        if BLS in configs:
            dialect = tensor_dialect(configs[BLS], self.inventory.server_version)
            others["bls"] = replace(text, triton_model=configs[BLS].name, dialect=dialect)
        return replace(text, other_routes=others)
