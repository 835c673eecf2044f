"""Writes models for the stand-in engine. The code that runs inside Triton is in `fixtures/reference_engine`."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tritoncheck.engines.base import Engine
from tritoncheck.fixtures import reference_engine
from tritoncheck.fixtures.reference_engine import engine, faults
from tritoncheck.models.config import write_config
from tritoncheck.models.served import Mpi, ServedModel
from tritoncheck.models.source import Feature, Llm, ServerSite
from tritoncheck.support.errors import NotRun
from tritoncheck.support.versions import in_range
from tritoncheck.text.dialects import ASKS_HOW_IT_ENDED, VllmDialect, WithInputs
from tritoncheck.text.route import Gauge, TextRoute

SOURCE = Path(reference_engine.__file__).parent

# Open MPI would not choose UCX without InfiniBand, nor report leaked requests.
UCX_OVER_SHARED_MEMORY = {
    "UCX_TLS": "self,sm",
    "UCX_NET_DEVICES": "lo",
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "OMPI_MCA_pml_ucx_request_leak_check": "true",
}


class _Accumulating(VllmDialect):
    """Stands for TensorRT-LLM's BLS model with `accumulate_tokens`."""

    def inputs(self, prompt: str, max_tokens: int, *, stream: bool, **sampling: float) -> dict[str, Any]:
        return super().inputs(prompt, max_tokens, stream=stream, accumulate_tokens=True, **sampling)


class Reference(Engine):
    name = "reference"
    stand_in = True
    packages = ("mpi4py",)
    paths = ("mpirun",)

    def version(self) -> str | None:
        return engine.HealthyEngine.version if "python" in self.inventory.backends else None

    def lacks(self, feature: Feature) -> str | None:
        if feature == "cancellation" and in_range(self.inventory.server_version, "<2.39"):
            return "Triton cancels requests from 2.39 on"
        return None

    def deploy(self, llms: Sequence[Llm], site: ServerSite) -> list[ServedModel]:
        return [self._deploy(llm, site) for llm in llms]

    def _deploy(self, llm: Llm, site: ServerSite) -> ServedModel:
        if llm.ranks > 1 and not ("mpi4py" in self.inventory.packages and "mpirun" in self.inventory.paths):
            raise NotRun("the reference engine needs mpirun and mpi4py in the target to span ranks")
        folder = faults.engine_class(self.fault).folder(site.repository) / llm.name
        write_config(folder, self._config(llm, site))
        shutil.copytree(SOURCE, folder / "1" / SOURCE.name, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "1" / "model.py").write_text(f"from {SOURCE.name}.model import TritonPythonModel\n")
        labels = {"model": llm.name}
        text = TextRoute(
            llm.name,
            WithInputs(VllmDialect(), dict.fromkeys(ASKS_HOW_IT_ENDED, True)),
            batch_size=llm.batch_size,
            context_tokens=engine.CONTEXT_TOKENS,
            counts=True,
            stall_seconds=10,
            series={
                "in_flight_metric": Gauge(engine.IN_FLIGHT_GAUGE, labels),
                "kv_cache_metric": Gauge(engine.KV_CACHE_GAUGE, labels),
            },
        )
        other_routes = {"bls": replace(text, dialect=_Accumulating(cumulative=True)), "engine": text}
        return ServedModel(
            name=llm.name,
            triton_models=[llm.name],
            text=replace(text, other_routes=other_routes),
            gpus=[llm.gpu] if llm.gpu is not None else range(llm.ranks if site.gpus else 0),
            least_gpu_bytes=engine.WEIGHT_BYTES // 2,
            mpi=Mpi(llm.ranks) if llm.ranks > 1 else None,
            env=UCX_OVER_SHARED_MEMORY if llm.ranks > 1 else {},
            auto_complete=False,
            start_seconds=60,
        )

    def _config(self, llm: Llm, site: ServerSite) -> dict[str, Any]:
        if llm.gpu is not None:
            group: dict[str, Any] = {"kind": "KIND_GPU", "gpus": [llm.gpu]}
        else:
            group = {"kind": "KIND_MODEL" if site.gpus else "KIND_CPU"}
        further = {"finish_reason": "STRING", "logprobs": "STRING"}
        further |= {"num_input_tokens": "UINT32", "num_output_tokens": "UINT32"}
        asked = ["exclude_input_in_output", *(f"return_{name}" for name in further)]
        optional = {"stream": "TYPE_BOOL", "sampling_parameters": "TYPE_STRING", **dict.fromkeys(asked, "TYPE_BOOL")}
        return {
            "backend": "python",
            "model_transaction_policy": {"decoupled": True},
            "input": [
                {"name": "text_input", "data_type": "TYPE_STRING", "dims": [1]},
                *({"name": name, "data_type": kind, "dims": [1], "optional": True} for name, kind in optional.items()),
            ],
            "output": [
                {"name": name, "data_type": f"TYPE_{kind}", "dims": [-1]}
                for name, kind in {"text_output": "STRING", **further}.items()
            ],
            "instance_group": [{"count": 1, **group}],
            "parameters": {
                "slots": llm.batch_size,
                "ranks": llm.ranks,
                "fault": self.fault or "",
                "has_core": "true" if llm.killed else "",
                "health_check": "true" if llm.health_check else "",
                "adapter": llm.adapter or "",
            },
        }
