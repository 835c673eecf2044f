"""Serves the user's own model repository in place of an engine's models."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tritoncheck.models.config import vllm_config
from tritoncheck.models.features_used import has_business_logic
from tritoncheck.models.hub_cache import HubCache, hub_cache_for
from tritoncheck.models.packages import with_packages
from tritoncheck.models.private_copy import copy_repositories
from tritoncheck.models.served import ON_LOOPBACK, WITHOUT_MPIRUN, Mpi, ServedModel, mounts_for
from tritoncheck.models.source import LLM_API_IS_UNFIT, Feature, Llm, ModelSource, ServerSite
from tritoncheck.models.trtllm_engine import BuiltEngine, read_engine
from tritoncheck.models.users_configs import KIND_GPU, KIND_MODEL, UserModel, is_stray, read_models
from tritoncheck.record.labels import advice_on_gpus
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import BadInput, CouldNotAsk, NotRun
from tritoncheck.support.flags import loads_only_named_models, values_of
from tritoncheck.text.dialects import asking_how_it_ended, missing_inputs, recognise
from tritoncheck.text.prompt_files import prompts_in, says_all_to_send
from tritoncheck.text.route import Dialect, TextRoute

NO_USAGE_REPORTS = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}
VLLM_DEFAULT_BATCH = 256
# Triton makes a model of any backend KIND_GPU by default, though many a backend has no use for a GPU.
_RUN_WHERE_THEY_ARE_TOLD = ("onnxruntime", "pytorch", "tensorflow", "tensorrt")
_EXISTS = '[ ! -e "$1" ] || echo yes'


def chosen_models(settings: Settings) -> tuple[list[UserModel], list[UserModel]]:
    """Returns the repository's models that are served, and those that the user's own --load-model flags leave out."""
    models = read_models(settings.model_repository, settings.server.flags)
    named = set(values_of("--load-model", settings.server.flags))
    if not named or "*" in named:
        return models, []
    for model in reversed(models):
        named.update(model.steps if model.name in named else ())
    return [model for model in models if model.name in named], [model for model in models if model.name not in named]


def _advice_on_pinning(model: UserModel) -> list[str]:
    if model.is_trtllm and not model.parameter("gpu_device_ids") and model.pinned_by_instance_group(0):
        return [f"{model.name}: TensorRT-LLM ignores instance_group. Pin it with the parameter gpu_device_ids."]
    return []


class UsersRepository(ModelSource):
    replaces_llms = True

    @cached_property
    def models(self) -> list[UserModel]:
        """The models to serve: all of them, or those that the user's own --load-model flags name, with their steps."""
        files = self.inventory.backends
        return [replace(m, backend_files=files.get(m.backend or "", ())) for m in chosen_models(self.settings)[0]]

    @cached_property
    def built(self) -> list[BuiltEngine]:
        """The TensorRT-LLM engines that the configs name."""
        named = [Path(path) for model in self.models if (path := model.parameter("gpt_model_path"))]
        return [
            read_engine(folder)
            for folder in map(self.settings.server.on_host, named)
            if (folder / "config.json").is_file()
        ]

    @cached_property
    def ranks(self) -> int:
        if self.settings.server.env.get("TRTLLM_ORCHESTRATOR") == "1":
            return 1
        return self.settings.server.ranks or max((engine.ranks for engine in self.built), default=1)

    @property
    def has_separate_models(self) -> bool:
        return len(self.models) > 1 and not self._loads_a_stray_folder

    @property
    def _loads_a_stray_folder(self) -> bool:
        """Only a server that loads all that it finds is stopped by a stray folder, as production's would be."""
        named = values_of("--load-model", self.settings.server.flags)
        if named and "*" not in named:
            return False
        return any(is_stray(entry) for source in self.settings.model_repository for entry in source.iterdir())

    def lacks(self, feature: Feature) -> str | None:
        return f"nothing is known about {feature} in your repository"

    def why_unfit_for_the_frontend(self) -> str | None:
        engines = [model for model in self.models if model.backend == "vllm" or model.is_trtllm or model.is_llm_api]
        inputs = {tensor.name for model in engines for tensor in model.config.input}
        is_unfit = engines and all(model.is_llm_api for model in engines) and "stream" not in inputs
        return LLM_API_IS_UNFIT if is_unfit else None

    def gpus_needed(self, by_check: int) -> int:
        return max(
            [
                by_check,
                self.settings.server.gpus or 0,
                *(gpu + 1 for model in self.models for gpu in self._gpus(model, visible=1)),
            ]
        )

    def uses_gpu(self) -> bool:
        return any(model.could_use_a_gpu for model in self.models)

    def falls_back_to_the_cpu(self) -> bool:
        return not any(model.needs_a_gpu for model in self.models)

    def advice_without_gpus(self) -> str | None:
        return advice_on_gpus([model.name for model in self.models if model.needs_a_gpu])

    def needs_first_gpus(self, features: Sequence[Feature]) -> bool:
        return any(model.backend == "vllm" and self._gpus(model, visible=1) for model in self.models)

    def runs_vllm(self) -> bool:
        return any(model.backend == "vllm" for model in self.models)

    def deploy(self, llms: Sequence[Llm], site: ServerSite) -> list[ServedModel]:
        loadable = [model for model in self.models if not self._lacked_backend(model)]
        mounts = [mount for model in loadable for mount in self._mounts(model, site)]
        sources, env = self.settings.model_repository, dict[str, str]()
        if (requirements := self.settings.server.packages) and self.inventory.embedded:
            venv = site.repository.with_name("python")
            packages, env = with_packages(requirements, self.settings.server.folder, venv, site.run)
            mounts.append(packages)
        hub = hub_cache_for(loadable, self.settings.server) if site.own_files else HubCache()
        copy = copy_repositories(sources, site.repository.with_name("own"), site.can_overlay)
        at_start = self._loads_a_stray_folder
        served = [self._served_model(model, site, [*mounts, *hub.mounts, *copy.read_only]) for model in self.models]
        served[0] = replace(served[0], notes=[*served[0].notes, *hub.notes])
        return [
            replace(model, copy=copy, loads_at_start=at_start, env={**env, **hub.env, **model.env}) for model in served
        ]

    def settle(self, served: Sequence[ServedModel], read_config: Callable[[str], Any]) -> list[ServedModel]:
        """Finds the text models in the configs that the running server has completed."""
        for model in self.models:
            if model.unreadable and any(model.name == each.name for each in served):
                why = f"Triton loaded {model.name}, but tritoncheck cannot read its config: {model.unreadable}"
                raise CouldNotAsk(why)
        configs = {model.name: read_config(model.name) for model in served}
        return [self._with_text(self._as_completed(model, configs[model.name]), configs) for model in served]

    def _as_completed(self, served: ServedModel, config: Any) -> ServedModel:
        """Takes the backend and the GPUs from Triton, which puts a model on every GPU if its config names none."""
        if served.gpus or served.weights_in == "stub" or config.backend not in _RUN_WHERE_THEY_ARE_TOLD:
            return served
        groups = [group for group in config.instance_group if group.kind == KIND_GPU]
        return replace(
            served,
            backend=config.backend,
            gpus=[gpu for group in groups for gpu in group.gpus for _ in range(group.count)],
        )

    def settle_from_files(self, served: Sequence[ServedModel]) -> list[ServedModel]:
        configs = {model.name: vllm_config() if model.backend == "vllm" else model.config for model in self.models}
        return [self._with_text(model, configs) for model in served]

    def _with_text(self, model: ServedModel, configs: Mapping[str, Any]) -> ServedModel:
        config, given = configs[model.name], self.settings.requests.get(model.name, {})
        dialect = recognise(config, self.inventory.server_version)
        if (isinstance(given, Path) and not dialect) or says_all_to_send(given):
            return model
        prompts, given = prompts_in(given), {} if isinstance(given, Path) else given
        declared = [tensor.name for tensor in config.input]
        if unknown := [tensor for tensor in given if tensor not in declared]:
            raise BadInput(f"[requests]: {model.name} has no input '{unknown[0]}'. It has: {', '.join(declared)}.")
        if not dialect:
            return model
        if taken := given.keys() & dialect.inputs("", 1, stream=False).keys():
            raise BadInput(
                f"[requests]: {model.name} is a text model, so tritoncheck fills in {min(taken)} itself. "
                "Give its prompts as [[prompts]]."
            )
        dialect = asking_how_it_ended(config, dialect, given)
        is_a_step = any(model.name in other.steps for other in self.models)
        if (missing := missing_inputs(config, dialect)) and is_a_step:
            return model  # it is asked through the model that uses it
        if missing:
            why = f"{model.name} takes a prompt, but also requires {missing[0]}. Give that input under [requests]."
            return replace(model, cannot_be_prompted=why)
        return replace(model, text=replace(self._text_route(model.name, dialect, configs), given_prompts=prompts))

    def _served_model(self, model: UserModel, site: ServerSite, mounts: Sequence[Path]) -> ServedModel:
        flags = self.settings.server.flags
        loads_nothing = loads_only_named_models(flags) and not values_of("--load-model", flags)
        is_an_engine = model.backend == "vllm" or model.is_llm_api
        is_a_step = any(model.name in other.steps for other in self.models)
        gpus = self._placed_on(model, site)
        return ServedModel(
            name=model.name,
            triton_models=[model.name],
            folder=model.folder,
            gpus=gpus,
            weights_in="stub" if model.runs_in_a_stub else "server",
            may_use_a_gpu=bool(gpus) or model.could_use_a_gpu,
            backend=model.backend,
            mpi=self._mpi(),
            flags=["--load-model=*"] if loads_nothing and model is self.models[0] else [],
            env=NO_USAGE_REPORTS
            | {name: os.environ[name] for name in ("HF_TOKEN",) if name in os.environ}
            | (ON_LOOPBACK if is_an_engine and not site.own_network else {})
            | (WITHOUT_MPIRUN if model.is_llm_api and not self._mpi() else {}),
            mounts=mounts,
            # As upstream launches TensorRT-LLM: auto-complete starts a second stub, and a rank joins MPI only once.
            auto_complete=not self._is_launched_as_upstream_does,
            opens_ports=is_an_engine,
            compiles=is_an_engine,
            notes=_advice_on_pinning(model),
            cannot_load=self._lacked_backend(model),
            steps=model.steps,
            calls_models=bool(site.gpus) and has_business_logic(model),
            is_only_a_step=is_a_step and model.name not in self.settings.requests,
        )

    def _placed_on(self, model: UserModel, site: ServerSite) -> list[int]:
        gpus = self._gpus(model, len(site.gpus))
        if model.backend != "vllm":
            return gpus
        if gpus and not site.confined:
            raise NotRun(f"vLLM could move {model.name} to a GPU that is not this job's. Use the docker runtime")
        is_kind_model = any(group.kind == KIND_MODEL for group in model.config.instance_group)
        return [0] if is_kind_model and site.gpus and not gpus else gpus  # where vLLM goes by itself

    def _mpi(self) -> Mpi | None:
        if engines := [f"--load-model={model.name}" for model in self.models if model.is_trtllm]:
            return Mpi(self.ranks, ["--model-control-mode=explicit", *engines])
        return Mpi(self.ranks, []) if self.ranks > 1 or self._is_launched_as_upstream_does else None

    @cached_property
    def _is_launched_as_upstream_does(self) -> bool:
        """TensorRT-LLM's script uses mpirun and no auto-complete. That suits only a single instance of the LLM API."""
        if any(model.is_trtllm for model in self.models):
            return True
        instances = sum(model.instances for model in self.models if model.is_llm_api)
        return instances == 1 and not any(model.relies_on_auto_complete for model in self.models)

    def _gpus(self, model: UserModel, visible: int) -> list[int]:
        spans = max([self.ranks, *(engine.ranks for engine in self.built)]) if model.is_trtllm else self.ranks
        return model.gpus(spans, visible)

    def _lacked_backend(self, model: UserModel) -> str | None:
        if not model.backend or model.backend in self.inventory.backends or model.brings_its_backend:
            return None
        present = ", ".join(self.inventory.backends) or "none"
        return f"{model.name}: needs the {model.backend} backend, which the target lacks. It has: {present}."

    def _mounts(self, model: UserModel, site: ServerSite) -> list[Path]:
        """Returns the folders to mount for a model. A missing path raises now, not after a long load."""
        mounts = []
        for path in model.paths:
            if self.settings.server.on_host(path) == path and path.exists():
                mounts += mounts_for(path)
            elif not self.settings.server.on_host(path).exists() and "yes" not in site.run(
                ["sh", "-c", _EXISTS, "sh", str(path)]
            ):
                raise BadInput(
                    f"{model.name}: its config names {path}, which is neither on this machine nor in the target. "
                    f'Add "FOLDER_HERE:{path}" to server.mounts in tritoncheck.toml.'
                )
        return mounts

    def _text_route(self, name: str, dialect: Dialect, configs: Mapping[str, Any]) -> TextRoute:
        config = configs[name]
        parts = [model for model in self.models if model.name in (name, *self._steps(name))]
        sizes = [engine.batch_size for engine in self.built]
        sizes += [size for part in parts if (size := part.number("max_num_seqs") or part.number("max_batch_size"))]
        sizes += [VLLM_DEFAULT_BATCH for part in parts if part.backend == "vllm"]
        contexts = [engine.context_tokens for engine in self.built]
        contexts += [size for part in parts if (size := part.number("max_model_len") or part.number("max_seq_len"))]
        return TextRoute(
            name,
            dialect,
            streams=any(configs[part.name].model_transaction_policy.decoupled for part in parts),
            batch_size=next(iter(sizes), config.max_batch_size or None),
            context_tokens=min(contexts, default=None),
            tokens_per_number=5 if contexts and min(contexts) < 2048 else 3,  # the tokenizer is unknown
        )

    def _steps(self, name: str) -> list[str]:
        return [step for model in self.models if model.name == name for step in model.steps]
