"""What the doubles share. Their text comes from the reference engine."""

import subprocess
import sys

import numpy as np
import triton_python_backend_utils as pb
from reference_engine.engine import Decoding, HealthyEngine

GPU_BYTES = 80 << 30

_WORKER = """
import sys
from reference_engine.cuda import Cuda
cuda = Cuda()
cuda.select(int(sys.argv[1]))
cuda.allocate(int(sys.argv[2]))
print(flush=True)
sys.stdin.read()
"""


def value(request, name, default=None):
    tensor = pb.get_input_tensor_by_name(request, name)
    return default if tensor is None else tensor.as_numpy().item()


def text_tensor(text):
    return pb.Tensor("text_output", np.array([text.encode()], dtype=object))


def start_worker(device, size):
    """A child process that holds memory on a GPU for as long as this one lives."""
    command = [sys.executable, "-c", _WORKER, str(device), str(size)]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert worker.stdout.readline(), f"the worker for GPU {device} did not start"
    return worker


class Generator:
    """A Python model that batches. A subclass calls `start`, and has an `execute` that calls `submit`."""

    def start(self, slots, report=lambda gauge, value: None):
        self.engine = HealthyEngine(slots, 1, report)
        self.engine.start(None)

    def submit(self, request, prompt, max_tokens, temperature, stream, output):
        """`output(new, whole)` makes a response's tensor from the new text and all the text so far."""
        self.engine.submit(Decoding(prompt, max_tokens, temperature, _Client(request, stream, output)))

    def finalize(self):
        self.engine.stop()


class _Client:
    def __init__(self, request, stream, output):
        self.sender, self.stream, self.output, self.whole = request.get_response_sender(), stream, output, ""

    def send(self, text, *, last):
        self.whole += text
        if last or (self.stream and text):
            response = pb.InferenceResponse([self.output(text if self.stream else self.whole, self.whole)])
            self.sender.send(response, flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL if last else 0)

    def refuse(self, reason):
        response = pb.InferenceResponse([], error=pb.TritonError(reason))
        self.sender.send(response, flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def is_gone(self):
        return self.sender.is_cancelled()
