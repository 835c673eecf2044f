"""What a user's configs say about how their server has to be started. No server is."""

import json
from dataclasses import replace

import pytest
from engines.targets import site
from huggingface_hub import constants

from tritoncheck.models.served import WITHOUT_MPIRUN, Mpi
from tritoncheck.models.users_repository import UsersRepository
from tritoncheck.settings.file import ServerSettings, Settings
from tritoncheck.targets.inventory import Inventory

BACKENDS = {
    "python": ["libtriton_python.so"],
    "pytorch": ["libtriton_pytorch.so", "model.py"],
    "tensorrt": ["libtriton_tensorrt.so"],
    "vllm": ["model.py"],
    "homemade": ["model.py"],
}
KIND_MODEL = " instance_group { kind: KIND_MODEL }"
LLM_API = 'backend: "python" input { name: "text_input" } output { name: "text_output" } '


@pytest.fixture
def repository(tmp_path):
    def repository(config, files=None, **server):
        (folder := tmp_path / "models/m/1").mkdir(parents=True, exist_ok=True)
        folder.with_name("config.pbtxt").write_text(config)
        for name, content in (files or {}).items():
            (folder / name).write_text(json.dumps(content))
        settings = Settings(model_repository=[tmp_path / "models"], server=ServerSettings(**server))
        return UsersRepository(Inventory("2.71.0", BACKENDS, {}, frozenset()), settings)

    return repository


def deployed(source, folder, **differences):
    (job := folder / f"job{len(list(folder.iterdir()))}").mkdir()
    return source.deploy([], replace(site(job), **differences))[0]


def parameters(**values):
    return "".join(f' parameters {{ key: "{k}" value {{ string_value: "{v}" }} }}' for k, v in values.items())


@pytest.mark.parametrize(
    ("config", "files", "weights_in"),
    [
        ('platform: "pytorch_libtorch"', {}, "server"),
        ('platform: "torch_aoti"', {}, "server"),
        ('backend: "pytorch"', {"model.py": ""}, "server"),
        ('backend: "pytorch" runtime: "model.py"', {"model.py": ""}, "stub"),
        ('backend: "homemade"', {}, "stub"),
        ('backend: "homemade"', {"libtriton_homemade.so": ""}, "server"),
        ("", {"model.py": ""}, "stub"),
        ("", {"model.onnx": ""}, "server"),
    ],
)
def test_a_model_runs_where_triton_would_run_it(repository, tmp_path, config, files, weights_in):
    served = deployed(repository(config, files), tmp_path)
    assert (served.weights_in, served.cannot_load) == (weights_in, None)


@pytest.mark.parametrize(
    ("config", "arguments", "setting", "count"),
    [
        ('backend: "tensorrt"' + parameters(enable_multi_device="True", multi_device_gpus="0, 2"), {}, None, 3),
        ('backend: "tensorrt"' + parameters(enable_multi_device="false", multi_device_gpus="0,2"), {}, None, 0),
        ('backend: "vllm"', {"tensor_parallel_size": 2, "data_parallel_size": 2}, None, 4),
        ('backend: "vllm"', {"data_parallel_size": 8, "data_parallel_size_local": 2}, None, 2),
        ('backend: "pytorch"', {}, 2, 2),
        ('backend: "vllm"', {"tensor_parallel_size": 4}, 2, 4),
    ],
)
def test_a_repository_gets_the_gpus_that_it_needs(repository, config, arguments, setting, count):
    assert repository(config + KIND_MODEL, {"model.json": arguments}, gpus=setting).gpus_needed(0) == count


@pytest.mark.parametrize(
    ("config", "decoupled", "is_under_mpirun"),
    [
        ("", False, True),
        ("model_transaction_policy { decoupled: true }", True, True),
        ("", True, False),  # only auto-complete makes it stream
        ("instance_group { kind: KIND_CPU count: 2 }", False, False),
    ],
)
def test_the_llm_api_is_started_as_upstream_does_where_that_can_work(
    repository, tmp_path, config, decoupled, is_under_mpirun
):
    source = repository(LLM_API + config, {"model.yaml": {"triton_config": {"decoupled": decoupled}}})
    served = deployed(source, tmp_path)
    assert (served.mpi, served.auto_complete) == ((Mpi(1, []), False) if is_under_mpirun else (None, True))
    assert (WITHOUT_MPIRUN.items() <= served.env.items()) != is_under_mpirun
    assert "does not have" in source.why_unfit_for_the_frontend()


def test_a_container_is_lent_the_hub_cache_once_that_has_the_weights(repository, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache := tmp_path / "hub"))
    (snapshot := cache / "models--acme--chat/snapshots/abc").mkdir(parents=True)
    (snapshot / "config.json").touch()
    model = ('backend: "vllm"', {"model.json": {"model": "acme/chat"}})
    served = deployed(repository(*model), tmp_path, own_files=True)
    assert cache not in served.mounts and "hf download acme/chat" in served.notes[0]

    (snapshot / "model.safetensors").touch()
    served = deployed(repository(*model), tmp_path, own_files=True)
    assert cache in served.mounts and not served.notes
    assert (served.env["HF_HUB_CACHE"], served.env["HF_HUB_OFFLINE"]) == (str(cache), "1")
    assert "HF_HUB_CACHE" not in deployed(repository(*model), tmp_path).env
    assert "HF_HUB_CACHE" not in deployed(repository(*model, env={"HF_HOME": "/hf"}), tmp_path, own_files=True).env
    assert repository(*model).why_unfit_for_the_frontend() is None
