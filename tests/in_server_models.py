"""Writes models that run on a simulated GPU, inside the server or in Python, with the same habits."""

import json

from tritoncheck.support import native

ONNX, LIBTORCH = 'platform: "onnxruntime_onnx"', 'platform: "pytorch_libtorch"'
_TENSORS = """
max_batch_size: 8
input { name: "x" data_type: TYPE_FP32 dims: 4 }
output { name: "y" data_type: TYPE_FP32 dims: 4 }
"""
_PYTHON_MODEL = """
import json, pathlib
import triton_python_backend_utils as pb
from cuda import Cuda

HABITS = json.loads(pathlib.Path(__file__).with_name("habits.json").read_text())

class TritonPythonModel:
    def initialize(self, args):
        self.gpu = (int(args["model_instance_device_id"]) + HABITS.get("wrong_gpu", 0)) % 2
        self.lazy = HABITS.get("lazy_gpu_mib", 0) << 20
        self.kept = [b"1" * (HABITS.get("host_mib", 0) << 20)]
        self.take(HABITS.get("gpu_mib", 0) << 20)

    def take(self, size):
        if size and not HABITS.get("on_the_cpu"):
            cuda = Cuda()
            cuda.select(self.gpu)
            cuda.allocate(size)

    def execute(self, requests):
        self.take(self.lazy + (HABITS.get("gpu_leak_kib", 0) << 10))
        self.lazy = 0
        return [pb.InferenceResponse([pb.Tensor("y", r.inputs()[0].as_numpy())]) for r in requests]
"""


def install_backends(project, flags=(), more=""):
    """Lays the fixture out as NVIDIA's images have ONNX Runtime's and libtorch's backends, and writes the settings."""
    library = native.library("in_server_backend", [native.SOURCES / "in_server_backend.c"])
    project.write("backends/pytorch/model.py", "raise SystemExit('Triton prefers the library beside this file')")
    for name in ("onnxruntime", "pytorch"):
        (project.folder / "backends" / name).mkdir(exist_ok=True)
        (project.folder / f"backends/{name}/libtriton_{name}.so").write_bytes(library.read_bytes())
    backends = '[backend]\nonnxruntime = "backends/onnxruntime"\npytorch = "backends/pytorch"\n'
    project.write("tritoncheck.toml", f"{backends}[server]\nflags = {json.dumps(list(flags))}\n{more}")


def in_server_model(project, name, platform, gpus, *, repository="models", **habits):
    """`gpus` is a list for KIND_GPU, or None for no instance group. The habits are those of in_server_backend.c."""
    group = "" if gpus is None else _instance_group(gpus)
    project.write(f"{repository}/{name}/config.pbtxt", platform + _TENSORS + group)
    project.write(f"{repository}/{name}/1/habits.txt", "".join(f"{key} {value}\n" for key, value in habits.items()))


def python_model(project, name, gpus, *, repository="models", **habits):
    folder = f"{repository}/{name}"
    project.write(f"{folder}/config.pbtxt", 'backend: "python"' + _TENSORS + _instance_group(gpus))
    project.write(f"{folder}/1/model.py", _PYTHON_MODEL)
    project.write(f"{folder}/1/cuda.py", (native.SOURCES / "reference_engine/cuda.py").read_text())
    project.write(f"{folder}/1/habits.json", json.dumps(habits))


def ensemble(project, name, steps, *, repository="models"):
    tensors = ["x", *(f"after_{step}" for step in steps[:-1]), "y"]
    scheduled = [
        f'step {{ model_name: "{step}" model_version: -1 '
        f'input_map {{ key: "x" value: "{given}" }} output_map {{ key: "y" value: "{made}" }} }}'
        for step, given, made in zip(steps, tensors, tensors[1:], strict=False)
    ]
    config = f'platform: "ensemble"{_TENSORS}ensemble_scheduling {{ {" ".join(scheduled)} }}'
    project.write(f"{repository}/{name}/config.pbtxt", config)
    (project.folder / repository / name / "1").mkdir(exist_ok=True)


def _instance_group(gpus):
    return f"instance_group {{ kind: KIND_GPU gpus: {gpus} }}" if gpus else "instance_group { kind: KIND_CPU }"
