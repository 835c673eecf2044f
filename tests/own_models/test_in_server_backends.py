"""Placement, memory and leaks of models that run inside the server, beside Python models, under real Triton."""

import re

import pytest
from comparing.comparisons import WIDE_LIMITS, compare
from in_server_models import LIBTORCH, ONNX, ensemble, in_server_model, install_backends, python_model

MIB = 1 << 20
USUAL_FLAGS = [
    "--model-control-mode=explicit",
    "--load-model=*",
    "--strict-readiness=true",
    "--cuda-memory-pool-byte-size=0:1073741824",
    "--pinned-memory-pool-byte-size=536870912",
]
ON_THE_CPU = "it holds no GPU memory, so it runs on the CPU"


def run(project, gpus, checks, **options):
    return project.run("--triton=2.51", "--model-repository=models", f"--gpus=sim:{gpus}", "-k", checks, **options)


def by_model(ran, case):
    return {result["model"]: result for result in ran.results if result["case"] == case}


@pytest.mark.parametrize("gpus", [1, 2])
def test_an_ordinary_repository_passes_and_its_memory_is_counted(project, gpus):
    last = gpus - 1
    install_backends(project, USUAL_FLAGS)
    in_server_model(project, "ranker", ONNX, [last], gpu_mib=40, host_mib=100)
    in_server_model(project, "vision", LIBTORCH, [0], lazy_gpu_mib=4000)
    in_server_model(project, "everywhere", ONNX, None, gpu_mib=10)
    in_server_model(project, "network", ONNX, [last], lazy_gpu_mib=3000)
    python_model(project, "prepare", [0], gpu_mib=1000)
    in_server_model(project, "head", ONNX, [0], gpu_mib=10, lazy_gpu_mib=500)
    ensemble(project, "pipeline", ["prepare", "network", "head"])
    ran = run(project, gpus, "gpu_selection or model_answers")
    placed = by_model(ran, "gpu_selection")
    assert {result["verdict"] for result in ran.results} == {"passed"} and len(placed) == 7 and ran.code == 0
    held = {
        name: {int(gpu): size // MIB for gpu, size in placement["net_bytes"].items() if size}
        for name, result in placed.items()
        for placement in result["measurements"]["placements"]
    }
    assert held == {
        "ranker": {last: 40},
        "vision": {0: 4000},
        "everywhere": dict.fromkeys(range(gpus), 10),
        "network": {last: 3000},
        "head": {0: 510},
        "prepare": {0: 1000 - 64},
    }
    answers = [result["measurements"]["model"]["answers"] for result in by_model(ran, "model_answers").values()]
    assert {each["gpu_bytes"] for each in answers} == {each["host_bytes"] for each in answers} == {None}
    assert max(each["server_gpu_bytes"] for each in answers) == (40 + 4000 + 10 * gpus + 3510 + 1000 + 518) * MIB
    assert 100 * MIB < answers[-1]["server_host_bytes"] < 200 * MIB


@pytest.mark.parametrize(("mode", "processes"), [("explicit", "listed"), ("poll", "foreign")])
def test_a_model_on_the_wrong_gpu_or_on_the_cpu_fails_alone(project, mode, processes):
    install_backends(project, USUAL_FLAGS if mode == "explicit" else ["--model-control-mode=poll"])
    in_server_model(project, "healthy", ONNX, [0], gpu_mib=800)
    in_server_model(project, "onnx_astray", ONNX, [1], gpu_mib=20, wrong_gpu=1)
    in_server_model(project, "torch_astray", LIBTORCH, [0], lazy_gpu_mib=20, wrong_gpu=1)
    in_server_model(project, "onnx_fallen", ONNX, None, gpu_mib=20, on_the_cpu=1)
    in_server_model(project, "torch_fallen", LIBTORCH, [0], gpu_mib=20, on_the_cpu=1)
    python_model(project, "python_astray", [1], gpu_mib=1000, wrong_gpu=1)
    python_model(project, "python_fallen", [1], gpu_mib=1000, on_the_cpu=1)
    ensemble(project, "pipeline", ["python_astray", "torch_fallen"])
    for name, gpu in (("swapped_a", 0), ("swapped_b", 1)):  # together they take what they should, on each GPU
        in_server_model(project, name, ONNX, [gpu], lazy_gpu_mib=900, wrong_gpu=1)
    ensemble(project, "inner", ["swapped_b"])
    ensemble(project, "outer", ["healthy", "swapped_a", "inner"])
    ran = run(project, 2, "gpu_selection or (model_answers and outer)", env={"SIMGPU_PROCESSES": processes})
    failed = {
        name: each["message"] for name, each in by_model(ran, "gpu_selection").items() if each["verdict"] != "passed"
    }
    assert {result["verdict"] for result in ran.results} == {"passed", "failed"} and ran.code == 1
    assert "wanted GPU 1, but 20 MiB of 20 MiB is on GPU 0" in failed.pop("onnx_astray")
    assert "wanted GPU 0, but 20 MiB of 20 MiB is on GPU 1" in failed.pop("torch_astray")
    assert "wanted GPU 0, but 900 MiB of 900 MiB is on GPU 1" in failed.pop("swapped_a")
    assert "wanted GPU 1, but 900 MiB of 900 MiB is on GPU 0" in failed.pop("swapped_b")
    assert "wanted GPU 1, but 936 MiB of 936 MiB is on GPU 0" in failed.pop("python_astray")
    assert {name for name in failed if ON_THE_CPU in failed[name]} == failed.keys()
    assert failed.keys() == {"onnx_fallen", "torch_fallen", "python_fallen"}


def test_leaks_inside_the_server_are_found(project):
    install_backends(project)
    in_server_model(project, "gpu", ONNX, [0], gpu_mib=100, gpu_leak_kib=64)
    in_server_model(project, "host", LIBTORCH, [], host_leak_kib=64)
    in_server_model(project, "lazy", LIBTORCH, [0], lazy_gpu_mib=4000)
    found = by_model(run(project, 1, "model_leaks"), "model_leaks")
    assert re.search(r"GPU memory grows by 6\d KiB a request", found["gpu"]["message"])
    assert re.search(r"host memory grows by 6\d KiB a request", found["host"]["message"])
    assert [found[name]["verdict"] for name in ("gpu", "host", "lazy")] == ["failed", "failed", "passed"]


def test_an_ensemble_holds_what_its_python_steps_and_the_server_hold_together(project):
    install_backends(project)
    in_server_model(project, "on_the_cpu", ONNX, [], host_mib=100)
    in_server_model(project, "network", LIBTORCH, [0], lazy_gpu_mib=3000)
    python_model(project, "prepare", [0], gpu_mib=1000)
    ensemble(project, "pipeline", ["prepare", "network"])
    found = by_model(run(project, 1, "model_answers"), "model_answers")
    held = {name: result["measurements"]["model"]["answers"]["gpu_bytes"] for name, result in found.items()}
    assert held == {"on_the_cpu": 0, "pipeline": (3000 + 1000 + 518) * MIB}


def test_compare_blocks_a_step_inside_the_server_that_takes_more_memory(project):
    install_backends(project, USUAL_FLAGS)
    for repository, size in (("models", 100), ("new", 300)):
        in_server_model(project, "network", ONNX, [], repository=repository, host_mib=size)
        python_model(project, "prepare", [], repository=repository)
        ensemble(project, "pipeline", ["prepare", "network"], repository=repository)
    settings = project.folder / "tritoncheck.toml"
    settings.write_text(f"{settings.read_text()}\n{WIDE_LIMITS}")
    repositories = "--model-repository=models", "--candidate-repository=new"
    answer = compare(project, *repositories, "-k", "model_answers", targets=("2.51", "2.51"))
    worse = [each for each in answer["differences"] if (each["aspect"], each["state"]) == ("memory", "worse")]
    assert answer["answer"] == "NO-GO" and worse
    for figures in (each["figures"] for each in worse):  # Triton gives ONNX Runtime two instances on the CPU
        assert figures["after"] - figures["before"] == pytest.approx(2 * 200, abs=30)
