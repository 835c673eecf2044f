"""Works out which of Triton's features a user's model repositories use, without starting a server."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tritoncheck.models.users_configs import KIND_MODEL, UserModel, read_models
from tritoncheck.settings.file import Settings, project_folder
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flags import is_switched_on, read_flags, values_of
from tritoncheck.support.folders import walk

_MOST_SOURCE_BYTES = 1 << 20
_NOT_THE_MODELS_CODE = (".git", ".venv", "site-packages", "__pycache__")
# What a Python model's source gives away: the calls that it makes, and what its `auto_complete_config` may switch on.
_IN_SOURCE = {
    "bls": r"\bInferenceRequest\b",
    "decoupled": r"\bset_model_transaction_policy\b",
    "dynamic_batching": r"\bset_dynamic_batching\b",
    "model_control": r"\b(un)?load_model\b",
}
# These backends switch the dynamic batcher on by themselves, for a model that can batch and names no scheduler.
_BATCH_UNASKED = ("onnxruntime", "tensorflow", "tensorrt", "openvino", None)


def repositories_in(settings: Settings) -> list[Path]:
    """Returns the repositories that are being tested, and those of `[signoff] repositories`."""
    required = [project_folder(Path.cwd()) / Path(path).expanduser() for path in settings.signoff.repositories]
    return list(dict.fromkeys([*settings.model_repository, *(path.resolve() for path in required)]))


def features_to_record(settings: Settings) -> list[str] | None:
    """Returns None if there is no repository, or if one cannot be read, since part of the answer would mislead."""
    with suppress(BadInput, OSError):
        if repositories := repositories_in(settings):
            return sorted(features_used(repositories, settings.server.flags))
    return None


def features_used(repositories: Sequence[Path], flags: Sequence[str]) -> set[str]:
    """Returns the features that the repositories and the server's flags use. It errs towards saying that one is used.

    The answer is among `SHOWN_BY_A_REPOSITORY`. Whether the other features are used depends on the clients.
    """
    models = [model for repository in repositories for model in read_models([repository], flags)]
    for model in models:
        if not any(any(model.folder.glob(pattern)) for pattern in ("config.pbtxt", "configs", "[0-9]*")):
            raise BadInput(f"{model.folder} is no model: it has no config and no version. Is the repository inside it?")
    return {*_of_flags(flags), *(feature for model in models for feature in _of_model(model))}


def _of_flags(flags: Sequence[str]) -> Iterator[str]:
    def is_given(name: str, but_for: str = "") -> bool:
        return any(value.lower() != but_for for value in values_of(name, flags))

    used = {
        "model_control": is_given("--model-control-mode", but_for="none"),
        "namespaces": is_switched_on("--model-namespacing", flags),
        "rate_limiter": is_given("--rate-limit", but_for="off"),
        "tracing": any(flag.name.startswith("--trace-") for flag in read_flags(flags)),
        "header_forwarding": is_given("--http-header-forward-pattern") or is_given("--grpc-header-forward-pattern"),
        "response_cache": is_given("--cache-config") or is_given("--response-cache-byte-size", but_for="0"),
    }
    return (feature for feature, is_used in used.items() if is_used)


def _of_model(model: UserModel) -> Iterator[str]:
    if model.unreadable:
        raise BadInput(f"Cannot read the config of {model.folder}: {model.unreadable}")
    config = model.config
    batcher, is_vllm = config.dynamic_batching, model.backend == "vllm"
    may_batch = config.max_batch_size > 0 or not config.input
    used = {
        "python_models": model.runs_in_a_stub,
        "decoupled": config.model_transaction_policy.decoupled or is_vllm or model.is_llm_api,
        "ensembles": config.HasField("ensemble_scheduling"),
        "sequences": config.HasField("sequence_batching"),
        "dynamic_batching": config.HasField("dynamic_batching")
        or config.sequence_batching.HasField("oldest")  # which hands its requests to a dynamic batcher
        or (
            model.backend in _BATCH_UNASKED
            and may_batch
            and not (config.WhichOneof("scheduling_choice") or model.runs_in_a_stub)
        ),
        "queue_policy": batcher.HasField("default_queue_policy") or bool(batcher.priority_queue_policy),
        "response_cache": config.response_cache.enable,
        "warmup": bool(config.model_warmup),
        "llm_engines": is_vllm or model.is_trtllm or model.is_llm_api,
        "several_gpus": _chooses_gpus(model),
        "rate_limiter": any(group.HasField("rate_limiter") for group in config.instance_group),
    }
    yield from (feature for feature, is_used in used.items() if is_used)
    for source in _sources(model) if model.runs_in_a_stub else ():
        yield from (feature for feature, pattern in _IN_SOURCE.items() if re.search(pattern, source))


def has_business_logic(model: UserModel) -> bool:
    return model.runs_in_a_stub and any(re.search(_IN_SOURCE["bls"], source) for source in _sources(model))


def _chooses_gpus(model: UserModel) -> bool:
    pinned = model.parameter("gpu_device_ids") or model.parameter("GPU_DEVICE_IDS")
    split = any((model.number(f"{kind}_parallel_size") or 1) > 1 for kind in ("tensor", "pipeline"))
    by_group = any(group.gpus or group.kind == KIND_MODEL for group in model.config.instance_group)
    return bool(pinned) or split or by_group or model.is_trtllm  # whose ranks are in its engine, not in its config


def _sources(model: UserModel) -> Iterator[str]:
    for file in walk(model.folder, _NOT_THE_MODELS_CODE):
        if file.suffix == ".py" and file.is_file():
            with file.open(encoding="utf-8", errors="replace") as source:
                yield source.read(_MOST_SOURCE_BYTES)
