"""The vLLM backend from 24.03 on, over the image's vLLM. `pinning.py` decides which GPU a pinned model gets."""

import ctypes
import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb
from doubles import SERVER, Generator, Reply, length_of, text_tensor, value, version_of
from pinning import pin
from reference_engine.cuda import Cuda

VLLM = version_of("vllm")
IS_V1 = SERVER >= (2, 62)  # its engine is a process of its own
METRICS_SWITCH = None if SERVER < (2, 49) else "yes" if SERVER < (2, 53) else "true"
KNOWN_ARGUMENTS = {
    *("model", "dtype", "max_model_len", "max_num_seqs", "tensor_parallel_size", "gpu_memory_utilization"),
    *("enforce_eager", "enable_prefix_caching", "distributed_executor_backend", "enable_lora"),
    *(["disable_log_requests"] if VLLM < (0, 10) else []),
    *(["swap_space"] if VLLM < (0, 11) else []),
    *(["compilation_config"] if VLLM >= (0, 6, 5) else []),
}
INPUTS = {"stream": "BOOL", "sampling_parameters": "STRING", "exclude_input_in_output": "BOOL"}
OUTPUTS = {"text_output": "STRING"}
if SERVER >= (2, 53):
    INPUTS |= {"return_finish_reason": "BOOL", "return_num_output_tokens": "BOOL"}
    OUTPUTS |= {"finish_reason": "STRING", "num_output_tokens": "UINT32"}

_WORKER = """
import sys
from reference_engine.cuda import Cuda
cuda = Cuda()
cuda.select(int(sys.argv[1]))
cuda.allocate(int(sys.argv[2]))
print(flush=True)
sys.stdin.read()
"""


def gpu_bytes():
    driver, size = ctypes.CDLL("libcuda.so.1"), ctypes.c_size_t()
    assert driver.cuInit(0) == driver.cuDeviceTotalMem_v2(ctypes.byref(size), 0) == 0, "there is no GPU"
    return size.value


def start_worker(device, size, title):
    """Starts a child process that holds memory on a GPU for as long as this one lives."""
    command = [sys.executable, "-c", _WORKER, str(device), str(size), title]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert worker.stdout.readline(), f"the worker for GPU {device} did not start"
    return worker


class TritonPythonModel(Generator):
    merges = IS_V1

    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "text_input", "data_type": "TYPE_STRING", "dims": [1]})
        for name, kind in INPUTS.items():
            config.add_input({"name": name, "data_type": f"TYPE_{kind}", "dims": [1], "optional": True})
        for name, kind in OUTPUTS.items():
            config.add_output({"name": name, "data_type": f"TYPE_{kind}", "dims": [-1]})
        config.set_model_transaction_policy({"decoupled": True})
        config.set_max_batch_size(0)
        return config

    def initialize(self, args):
        arguments = json.loads(Path(pb.get_model_dir(), "model.json").read_text())
        assert arguments.keys() <= KNOWN_ARGUMENTS, f"unexpected keyword arguments {arguments.keys() - KNOWN_ARGUMENTS}"
        assert Path(arguments["model"], "config.json").exists(), "the model is not mounted"
        if arguments.get("distributed_executor_backend") == "ray":
            metadata.version("ray")  # raises if it is not installed
        ranks, self.context = arguments["tensor_parallel_size"], arguments["max_model_len"]
        if args["model_instance_kind"] == "GPU":
            assert ranks == 1, "KIND_GPU is for single-GPU models"
            pb.Logger.log_info(f"explicitly setting GPU device={args['model_instance_device_id']}")
            pin(int(args["model_instance_device_id"]))
        # vLLM gives each rank the device of that number, whichever was selected before.
        size = int(arguments["gpu_memory_utilization"] * gpu_bytes())
        if not IS_V1:
            cuda = Cuda()
            cuda.select(0)
            cuda.allocate(size)
        self.workers = [
            start_worker(rank, size, "VLLM::Worker" if rank else "VLLM::EngineCore")
            for rank in range(0 if IS_V1 else 1, ranks)
        ]
        self.counter = None
        self.name, parameters = args["model_name"], json.loads(args["model_config"]).get("parameters", {})
        self.checks_health = parameters.get("ENABLE_VLLM_HEALTH_CHECK") == {"string_value": "true"}
        self.adapters = {}
        if arguments.get("enable_lora"):
            self.adapters = json.loads(Path(pb.get_model_dir(), "multi_lora.json").read_text())
        switch = parameters.get("REPORT_CUSTOM_METRICS")
        if switch and switch["string_value"] == METRICS_SWITCH:
            name = "vllm:generation_tokens_total"
            self.family = pb.MetricFamily(name=name, description=name, kind=pb.MetricFamily.COUNTER)
            self.counter = self.family.Metric(labels={"model": args["model_name"], "version": "1"})
        self.start(arguments["max_num_seqs"])

    def execute(self, requests):
        is_dead = IS_V1 and self.workers[0].poll() is not None
        if is_dead and self.checks_health:
            pb.unload_model(self.name)
        for request in requests:
            if is_dead:
                Reply(request, False, None).refuse("Error generating stream: EngineCore encountered an issue.")
            else:
                self._generate(request)

    def finalize(self):
        super().finalize()
        self.counter = None  # a metric has to go before its family
        for worker in self.workers:
            worker.communicate()

    def _has_adapter(self, name):
        return name in self.adapters and Path(self.adapters[name], "adapter_model.safetensors").exists()

    def _generate(self, request):
        prompt, stream = value(request, "text_input").decode(), value(request, "stream", False)
        sampling = json.loads(value(request, "sampling_parameters"))
        echo = "" if value(request, "exclude_input_in_output", stream) else prompt
        with_reason, with_count = value(request, "return_finish_reason"), value(request, "return_num_output_tokens")

        def outputs(reply, new):
            tensors = [text_tensor(echo + reply.text(new.start, new.stop))]
            if with_reason:
                tensors.append(text_tensor(reply.finish_reason if reply.finished else "None", "finish_reason"))
            if with_count:
                tensors.append(pb.Tensor("num_output_tokens", np.array([new.stop - new.start], np.uint32)))
            if reply.finished and self.counter:
                self.counter.increment(new.stop)
            return tensors

        reply, room = Reply(request, stream, outputs), self.context - length_of(prompt)
        if (temperature := sampling.get("temperature", 1)) < 0 and SERVER >= (2, 54):
            reply.refuse("Error generating stream: 'NoneType' object has no attribute 'lora_name'")
        elif (adapter := sampling.get("lora_name")) and not self._has_adapter(adapter):
            reply.refuse(f"LoRA {adapter} is not supported")
        elif room > 0:
            tokens = min(sampling.get("max_tokens", 16), room)
            self.submit(reply, prompt, tokens, temperature, sampling.get("stop", ()), bool(adapter))
        elif VLLM <= (0, 8, 1):  # its scheduler ignores the request
            reply.respond(0, last=True)
        else:
            reply.refuse(f"Error generating stream: the prompt is longer than the maximum length of {self.context}")
