"""Writes small Python models into a project's repository. `NEW` in their code is true on Triton 2.51 alone."""

import textwrap

FLOATS = 'input { name: "x" data_type: TYPE_FP32 dims: 4 } output { name: "y" data_type: TYPE_FP32 dims: 4 }'
BATCHES = "max_batch_size: 4 dynamic_batching {}"
SEQUENCES = "max_batch_size: 4 sequence_batching {}"
_MODEL = """
import os, time
import numpy as np
import triton_python_backend_utils as pb

NEW = b"triton-2.51" in open(f"/proc/{{os.getppid()}}/cmdline", "rb").read()
kept, state = [], {{}}

def answer(x, request):
{body}

class TritonPythonModel:
    def execute(self, requests):
        answers = [answer(request.inputs()[0].as_numpy(), request) for request in requests]
        {after}
        return [pb.InferenceResponse([pb.Tensor("y", y)]) for y in answers]
"""


def write_model(project, name, body="return x * 2", config=FLOATS, *, after="pass", version=1, repository="models"):
    project.write(
        f"{repository}/{name}/config.pbtxt", f'backend: "python" instance_group {{ kind: KIND_CPU }} {config}'
    )
    code = _MODEL.format(body=textwrap.indent(textwrap.dedent(body), "    "), after=after)
    return project.write(f"{repository}/{name}/{version}/model.py", code)


def verdicts_by_model(ran, case):
    return {result["model"]: result["verdict"] for result in ran.results if result["case"] == case}
