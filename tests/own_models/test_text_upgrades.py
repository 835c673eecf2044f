"""Text models on a real Triton, compared with no samples. Each has one fault, which only the replay can show."""

from tritoncheck.engines.reference import Reference
from tritoncheck.models.source import Llm, ServerSite
from tritoncheck.settings.file import Settings

WORSE_IN = {
    "healthy": set(),
    "ignores_stop": {"built-in stop"},
    "ignores_seed": {"sampling"},
    "ignores_penalties": {"penalties"},
    "coarse_weights": {"log-probabilities"},
    "forgets_the_start": {"built-in prompts of 2,000 tokens", "built-in prompts of 4,000 tokens", "log-probabilities"},
}
EMBEDDER = """
import json

import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            if given := pb.get_input_tensor_by_name(request, "embedding_request"):
                text = json.loads(given.as_numpy()[0])["input"]
                vector = np.random.default_rng(len(text)).normal(size=32) * SCALE
                output = np.array([json.dumps(list(vector))], object)
                response = pb.InferenceResponse([pb.Tensor("text_output", output)])
            else:
                error = "Error generating stream: Model m does not support 'generate' request"
                response = pb.InferenceResponse([], error=pb.TritonError(error))
            request.get_response_sender().send(response, flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
"""
EMBEDDING_INPUT = 'input { name: "embedding_request" data_type: TYPE_STRING dims: 1 optional: true }'
SCALES = {"rounded": 1.0001, "flipped": -1}


def write_models(folder, *, is_upgraded):
    site = ServerSite(folder, [], True, None)
    for name in WORSE_IN:
        engine = Reference(None, Settings())
        engine.fault = name if is_upgraded and name != "healthy" else None
        engine.deploy([Llm(name)], site)
    for name, scale in SCALES.items():
        Reference(None, Settings()).deploy([Llm(name)], site)
        (folder / name / "1/model.py").write_text(f"SCALE = {scale if is_upgraded else 1}\n{EMBEDDER}")
        with (folder / name / "config.pbtxt").open("a") as config:
            config.write(EMBEDDING_INPUT)


def test_each_fault_is_worse_in_its_own_part_and_an_embedding_is_compared_as_floats(project, signoff):
    runs = []
    for name in ("old", "new"):
        write_models(project.folder / name, is_upgraded=name == "new")
        runs.append(project.run("--model-repository", name, "--gpus=none", "-k", "model_answers", report=f"run-{name}"))
        assert runs[-1].code == 0
    saved = signoff(runs[1].folder, "--baseline", runs[0].folder).saved
    found = [each for each in saved["differences"] if each["aspect"] == "answers"]
    worse = {name: set() for name in (*WORSE_IN, *SCALES)}
    for each in (each for each in found if each["state"] != "same"):
        worse[each["of"]["name"]].add(each["part"])
    assert worse == {**WORSE_IN, "rounded": set(), "flipped": {"text_output"}}
    sent = project.command("send", "ignores_stop", "built-in stop, 1", "--model-repository=new", "--gpus=none")
    assert sent.code == 0 and '"text": "' in sent.output
