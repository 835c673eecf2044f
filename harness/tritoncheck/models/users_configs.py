"""Reads the configs of a user's model repository, before any server starts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from tritoncheck.models.config import parse_config, steps_of
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput
from tritoncheck.support.flags import last_value_of
from tritoncheck.support.grouping import grouped

MOST_CONFIG_BYTES = 10 << 20
KIND_AUTO, KIND_GPU, KIND_CPU, KIND_MODEL = range(4)
_PLATFORMS = {
    "onnxruntime_onnx": "onnxruntime",
    "pytorch_libtorch": "pytorch",
    "libtorch": "pytorch",
    "torch_aoti": "pytorch",
    "tensorrt_plan": "tensorrt",
    "tensorflow_graphdef": "tensorflow",
    "tensorflow_savedmodel": "tensorflow",
}
_PATH_PARAMETERS = ("gpt_model_path", "encoder_model_path", "tokenizer_dir", "EXECUTION_ENV_PATH")
_WEIGHTS_ARGUMENTS = ("model", "tokenizer")
_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@dataclass(frozen=True)
class UserModel:
    folder: Path
    config: Any  # an empty ModelConfig where Triton is to work it out
    engine_arguments: dict[str, Any]  # vLLM's model.json, or the LLM API's model.yaml
    unreadable: str | None = None
    backend_files: Sequence[str] = ()  # what the target has in its backend's folder

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def backend(self) -> str | None:
        return self.config.backend or _PLATFORMS.get(self.config.platform)

    @property
    def steps(self) -> list[str]:
        return steps_of(self.config)

    @property
    def versions(self) -> list[str]:
        """The versions that its policy names. With none on disk it is version 1, whose absence then shows."""
        present, policy = _versions_in(self.folder), self.config.version_policy
        if policy.HasField("specific"):
            named = sorted(set(policy.specific.versions))
        else:
            named = present if policy.HasField("all") else present[-(policy.latest.num_versions or 1) :]
        return [str(version) for version in named or [1]]

    @property
    def is_trtllm(self) -> bool:
        return self.backend == "tensorrtllm" or (self.backend == "python" and bool(self.parameter("gpt_model_path")))

    @property
    def is_llm_api(self) -> bool:
        return "triton_config" in self.engine_arguments

    @property
    def brings_its_backend(self) -> bool:
        return any(self.folder.glob(f"**/libtriton_{self.backend}.so"))

    @property
    def runs_in_a_stub(self) -> bool:
        """Tells which runtime Triton picks. It prefers a library to a `model.py`, and libtorch's backend has both."""
        if self.backend in ("python", "vllm") or self.config.runtime == "model.py":
            return True
        if not self.backend:
            return self._has_model_py() and not self.steps
        has_a_library = f"libtriton_{self.backend}.so" in self.backend_files or self.brings_its_backend
        return "model.py" in self.backend_files and not (has_a_library or self.config.runtime)

    @property
    def paths(self) -> list[Path]:
        """The absolute paths that this model will read."""
        named = [*map(self.parameter, _PATH_PARAMETERS), *map(self.engine_arguments.get, _WEIGHTS_ARGUMENTS)]
        return [Path(text) for text in named if isinstance(text, str) and text.startswith("/")]

    @property
    def hub_ids(self) -> list[str]:
        """The repositories on Hugging Face that this model will read."""
        named = [self.parameter("tokenizer_dir"), *map(self.engine_arguments.get, _WEIGHTS_ARGUMENTS)]
        return [text for text in named if isinstance(text, str) and _HUB_ID.fullmatch(text)]

    @property
    def instances(self) -> int:
        return sum(max(group.count, 1) for group in self.config.instance_group) or 1

    @property
    def relies_on_auto_complete(self) -> bool:
        """Tells whether its config lacks something that only auto-complete would fill in."""
        given = self.engine_arguments.get("triton_config")
        given = given if isinstance(given, dict) else {}  # the LLM API's, which auto-complete carries over
        lacks_streaming = given.get("decoupled") and not self.config.model_transaction_policy.decoupled
        lacks_batches = given.get("max_batch_size") and not self.config.max_batch_size
        return bool(lacks_streaming or lacks_batches) or not (self.config.input and self.config.output)

    def _has_model_py(self) -> bool:
        return any(self.folder.glob("[0-9]*/model.py"))

    def parameter(self, name: str) -> str | None:
        value: str = self.config.parameters[name].string_value if name in self.config.parameters else ""
        return value if value and not value.startswith("${") else None  # a template's placeholder means the default

    def number(self, argument: str) -> int | None:
        value = self.engine_arguments.get(argument)
        return value if isinstance(value, int) and value > 0 else None

    def pinned_by_instance_group(self, visible: int) -> list[int]:
        """Returns the GPU that `instance_group` gives each instance."""
        return [
            gpu
            for group in self.config.instance_group
            if group.kind == KIND_GPU or (group.kind == KIND_AUTO and group.gpus)
            for gpu in list(group.gpus or range(visible)) * max(group.count, 1)
        ]

    def gpus(self, ranks: int, visible: int) -> list[int]:
        """Returns the GPU of each instance or rank, or nothing for a CPU model or a config that does not say."""
        kinds = {group.kind for group in self.config.instance_group}
        listed = self.parameter("gpu_device_ids") or self.parameter("GPU_DEVICE_IDS")
        if (self.parameter("enable_multi_device") or "").lower() in ("true", "1"):  # TensorRT's
            listed = self.parameter("multi_device_gpus")
        # The LLM API reads the list only for several instances.
        if listed and not (self.is_llm_api and self.instances < 2):
            try:
                return [int(number) for number in listed.replace(";", ",").split(",")]
            except ValueError:
                raise BadInput(f"{self.folder}/config.pbtxt: '{listed}' is not a list of GPU numbers.") from None
        if self.is_trtllm:
            explicit = any(group.gpus for group in self.config.instance_group)
            return self.pinned_by_instance_group(visible) if explicit else list(range(ranks))
        if pinned := self.pinned_by_instance_group(visible):
            return pinned
        replicas = self.number("data_parallel_size_local") or self.number("data_parallel_size") or 1
        split = (self.number("tensor_parallel_size") or 1) * (self.number("pipeline_parallel_size") or 1) * replicas
        if self.is_llm_api:  # its config says KIND_CPU
            return list(range(split))
        return list(range(max(split, ranks))) if KIND_MODEL in kinds and max(split, ranks) > 1 else []

    @property
    def could_use_a_gpu(self) -> bool:
        return not self.steps and {group.kind for group in self.config.instance_group} != {KIND_CPU}

    @property
    def needs_a_gpu(self) -> bool:
        """Any other model that could use one, Triton runs on the CPU if there is none."""
        return bool(self.gpus(ranks=1, visible=1)) or (self.could_use_a_gpu and self.backend in ("vllm", "tensorrt"))


def read_models(repositories: Sequence[Path], flags: Sequence[str]) -> list[UserModel]:
    """Returns the repositories' models in an order in which they can load: an ensemble comes after its steps."""
    config_name = last_value_of("--model-config-name", flags)
    models = [_read_model(folder, config_name) for repository in repositories for folder in _model_folders(repository)]
    for first, *others in grouped(models, lambda model: model.name).values():
        if others:
            raise BadInput(f"{first.folder} and {others[0].folder} have one name. Test each in a run of its own.")
    ordered: dict[str, UserModel] = {}
    names = {model.name for model in models}
    while ready := [m for m in models if m.name not in ordered and names.intersection(m.steps) <= ordered.keys()]:
        ordered |= {model.name: model for model in ready}
    return [*ordered.values(), *(model for model in models if model.name not in ordered)]


def is_stray(folder: Path) -> bool:
    """Tells whether a folder in a repository is not meant as a model. Triton takes it for one all the same."""
    return folder.is_dir() and (folder.name.startswith(".") or folder.name in ("__pycache__", "lost+found"))


def _model_folders(repository: Path) -> list[Path]:
    if (repository / "config.pbtxt").exists():
        raise BadInput(f"{repository} is one model. --model-repository takes the folder that holds the models.")
    dangling = (path for path in repository.iterdir() if not path.exists() and not path.name.startswith("."))
    if link := next(dangling, None):
        raise BadInput(f"{link} is a link to {link.readlink()}, which does not exist. It may be a missing model.")
    if not (folders := [path for path in sorted(repository.iterdir()) if path.is_dir() and not is_stray(path)]):
        raise BadInput(f"{repository} holds no models.")
    return folders


def _versions_in(folder: Path) -> list[int]:
    return sorted(
        int(path.name) for path in folder.iterdir() if re.fullmatch(r"0|[1-9][0-9]*", path.name) and path.is_dir()
    )


def _read_model(folder: Path, config_name: str | None) -> UserModel:
    """Reads one model's config files. A faulty file raises nothing, since Triton decides whether it is fatal."""
    named = folder / "configs" / f"{config_name}.pbtxt"
    config_file = named if config_name and named.exists() else folder / "config.pbtxt"
    for file in (config_file, *folder.glob("*/model.json"), *folder.glob("*/model.yaml")):
        with suppress(OSError, ValueError):
            redaction.hide_secrets_in(_text(file))
    try:
        model = UserModel(folder, parse_config(_text(config_file)), {})
    except FileNotFoundError:
        model = UserModel(folder, parse_config(""), {})
    except (OSError, ValueError) as error:
        model = UserModel(folder, parse_config(""), {}, unreadable=str(error))
    for name, parameter in model.config.parameters.items():  # the text can spell one parameter in many ways
        redaction.hide_parameter(name, parameter.string_value)
    model.config.name = folder.name
    for name in ("model.json", "model.yaml"):
        with suppress(OSError, ValueError, yaml.YAMLError):
            content = yaml.safe_load(_text(folder / model.versions[-1] / name).expandtabs())  # YAML reads JSON too
            model = replace(model, engine_arguments=content if isinstance(content, dict) else {})
    return model


def _text(path: Path) -> str:
    if path.stat().st_size > MOST_CONFIG_BYTES:
        raise ValueError(f"{path} is larger than {MOST_CONFIG_BYTES >> 20} MiB")
    return path.read_text(encoding="utf-8-sig", errors="replace")
