import json
from pathlib import Path

import pytest
from engines.targets import GIB, config_of, engine, site

from tritoncheck.models.source import Llm
from tritoncheck.support.errors import BadInput, NotRun

pytestmark = pytest.mark.usefixtures("cache")

PINNED = [Llm("a", gpu=0), Llm("b", gpu=1)]


def vllm(server="2.51.0", version="0.5.5", **settings):
    return engine("vllm", server, {"vllm": version}, **settings)


def arguments(where, model="llm"):
    return json.loads((where.repository / model / "1" / "model.json").read_text())


@pytest.mark.parametrize(
    ("server", "version", "optional", "declares_tensors", "cumulative", "metrics"),
    [
        ("2.39.0", "0.2.0", {"disable_log_requests", "swap_space"}, True, True, ""),
        ("2.43.0", "0.3.0", {"disable_log_requests", "swap_space"}, False, True, ""),
        ("2.51.0", "0.5.5", {"disable_log_requests", "swap_space"}, False, False, "yes"),
        (
            "2.57.0",
            "0.8.1+5f4af9e0.nv25.4",
            {"disable_log_requests", "swap_space"},
            False,
            False,
            "true",
        ),
        ("2.72.0", "0.27.1", set(), False, False, "true"),
        ("3.0.0", "unknown", set(), False, False, "true"),
    ],
)
def test_each_release_gets_what_it_takes(tmp_path, server, version, optional, declares_tensors, cumulative, metrics):
    where = site(tmp_path)
    (deployed,) = vllm(server, version).deploy([Llm()], where)
    always = {"model", "dtype", "max_model_len", "max_num_seqs", "tensor_parallel_size", "gpu_memory_utilization"}
    assert arguments(where).keys() == always | optional
    config = config_of(where, "llm")
    assert bool(config.input) == config.model_transaction_policy.decoupled == declares_tensors
    assert config.parameters["REPORT_CUSTOM_METRICS"].string_value == metrics
    assert deployed.text.dialect.cumulative == cumulative
    assert deployed.text.counts


@pytest.mark.parametrize("gib", [15, 24, 80, 141])
def test_two_misplaced_models_still_fit_on_one_gpu(tmp_path, gib):
    where = site(tmp_path, gib=gib)
    vllm().deploy(PINNED, where)
    sizes = [arguments(where, name)["gpu_memory_utilization"] * gib * GIB for name in "ab"]
    assert min(sizes) > 3.6e9 + GIB
    assert sum(sizes) + 3 * 0.65 * GIB < gib * GIB


def test_vllm_0_3_counts_the_first_model_against_the_second(tmp_path):
    where = site(tmp_path)
    vllm("2.43.0", "0.3.0").deploy(PINNED, where)
    assert arguments(where, "b")["gpu_memory_utilization"] == 2 * arguments(where, "a")["gpu_memory_utilization"]


def test_the_default_model_fits_a_10_gb_slice_but_not_a_5_gb_one(tmp_path):
    assert vllm().deploy([Llm()], site(tmp_path, gpus=1, gib=9.5))
    with pytest.raises(NotRun, match=r"needs 5\.\d GiB.*smaller --model"):
        vllm().deploy([Llm()], site(tmp_path, gpus=1, gib=4.75))


def test_a_backend_that_could_take_a_strangers_gpu_is_not_pinned(tmp_path):
    for risky in (vllm("2.57.0", "0.8.1"), vllm(backend={"vllm": tmp_path})):
        with pytest.raises(NotRun, match="overwrites CUDA_VISIBLE_DEVICES"):
            risky.deploy(PINNED, site(tmp_path, confined=False))
        assert risky.deploy([Llm()], site(tmp_path, confined=False))
    assert vllm().deploy(PINNED, site(tmp_path, confined=False))


def test_a_release_that_cannot_keep_to_loopback_is_not_run_as_a_process(tmp_path):
    for version, llm in [("0.3.0", Llm()), ("0.4.3", Llm(ranks=2))]:
        with pytest.raises(NotRun, match="test an image"):
            vllm(version=version).deploy([llm], site(tmp_path, own_network=False))
    assert vllm().deploy([Llm(ranks=2)], site(tmp_path, own_network=False))


def test_only_a_cpu_build_runs_without_a_gpu(tmp_path):
    where = site(tmp_path, gpus=0)
    with pytest.raises(NotRun, match="needs a GPU"):
        vllm().deploy([Llm()], where)
    vllm(version="0.9.2+cpu").deploy([Llm()], where)
    assert arguments(where)["dtype"] == "float32"


def test_a_users_model_keeps_its_own_limits(tmp_path, write_model):
    folder = write_model(
        tmp_path / "my model", num_attention_heads=9, num_key_value_heads=3, max_position_embeddings=512
    )
    where = site(tmp_path)
    (deployed,) = vllm(model=str(folder)).deploy([Llm()], where)
    assert (deployed.text.counts, deployed.text.context_tokens, deployed.mounts) == (False, 512, [folder])
    assert arguments(where)["dtype"] == "auto"
    with pytest.raises(NotRun, match="9 attention heads do not split over 2 ranks"):
        vllm(model=str(folder)).deploy([Llm(ranks=2)], site(tmp_path))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "Cannot read .*config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot read .*config.json"),
        (lambda folder: (folder / "config.json").write_text("{}"), "does not describe a text model"),
        (lambda folder: (folder / "model.safetensors").unlink(), "lacks the model's weights"),
    ],
)
def test_a_broken_model_folder_is_reported_before_a_gpu_is_taken(tmp_path, write_model, spoil, message):
    folder = write_model(tmp_path / "model")
    spoil(folder)
    with pytest.raises(BadInput, match=message):
        vllm(model=str(folder)).fetch()


def test_ranks_use_ray_where_it_can_be_kept_off_the_network(tmp_path):
    with_ray = engine("vllm", "2.62.0", {"vllm": "0.10.2", "ray": "2.49"})
    for source, llm, own_network, executor, notes in [
        (with_ray, Llm(ranks=2), True, "ray", 0),
        (with_ray, Llm(ranks=2), False, None, 1),
        (with_ray, Llm(), True, None, 0),
        (vllm("2.70.0", "0.22.1"), Llm(ranks=2), True, None, 0),
    ]:
        (deployed,) = source.deploy([llm], where := site(tmp_path, own_network=own_network))
        assert (arguments(where).get("distributed_executor_backend"), len(deployed.notes)) == (executor, notes)


def test_a_new_vllm_in_an_old_server_is_taken_to_have_a_new_backend(tmp_path):
    mixed, where = vllm("2.51.0", "0.20.2"), site(tmp_path)
    (deployed,) = mixed.deploy([Llm()], where)
    assert config_of(where, "llm").parameters["REPORT_CUSTOM_METRICS"].string_value == "true"
    assert deployed.text.dialect.cumulative is None and mixed.needs_first_gpus(["pinning"])


def test_the_health_check_is_on_only_if_asked_for(tmp_path):
    where = site(tmp_path)
    vllm("2.62.0", "0.10.2").deploy([Llm("on", health_check=True), Llm("off")], where)
    assert config_of(where, "on").parameters["ENABLE_VLLM_HEALTH_CHECK"].string_value == "true"
    assert set(config_of(where, "off").parameters) == {"REPORT_CUSTOM_METRICS"}


@pytest.mark.parametrize(
    ("server", "version", "has"),
    [
        ("2.45.0", "0.4.0.post1", set()),
        ("2.46.0", "0.4.0.post1", {"lora"}),
        ("2.61.0", "0.10.1.1", {"lora"}),
        ("2.62.0", "0.10.2", {"lora", "engine_process"}),
        ("2.51.0", "0.20.2", {"lora", "engine_process"}),
    ],
)
def test_a_feature_comes_with_the_newer_of_server_and_vllm(server, version, has):
    assert {feature for feature in ("lora", "engine_process") if not vllm(server, version).lacks(feature)} == has


def test_an_adapter_fits_the_models_layers(tmp_path, write_model):
    model, where = write_model(tmp_path / "model", head_dim=128, num_hidden_layers=2), site(tmp_path)
    vllm(model=str(model)).deploy([Llm(adapter="mine")], where)
    folder = Path(json.loads((where.repository / "llm/1/multi_lora.json").read_text())["mine"])
    content = (folder / "adapter_model.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = json.loads(content[8:start])
    assert arguments(where)["enable_lora"]
    assert {name: tensor["shape"] for name, tensor in tensors.items()} == {
        f"base_model.model.model.layers.{layer}.self_attn.o_proj.lora_{half}.weight": shape
        for layer in (0, 1)
        for half, shape in {"A": [8, 4096], "B": [2048, 8]}.items()
    }
    assert max(tensor["data_offsets"][1] for tensor in tensors.values()) == len(content) - start


def test_no_adapter_is_made_for_layers_of_other_names(tmp_path, write_model):
    model = write_model(tmp_path / "model", model_type="gpt2")
    with pytest.raises(NotRun, match="adapter can be made only for"):
        vllm(model=str(model)).deploy([Llm(adapter="mine")], site(tmp_path))
