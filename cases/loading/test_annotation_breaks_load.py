"""A Python model loads although a type annotation in it names `pb_utils.InferenceRequest`.

No release has been seen to pass, so the proof is one-sided and the same model without the annotation is the control.
"""

from tritoncheck import Python, case, expect, symptom

pytestmark = case(
    reports=[
        "https://github.com/triton-inference-server/server/issues/6058",
        "https://github.com/triton-inference-server/server/issues/6535",
    ],
    affects=">=2.36",
    impact="wrong_status",
    concerns=["python_models"],
)

PLAIN = """
import triton_python_backend_utils as pb_utils


def echo(request):
    return pb_utils.InferenceResponse([pb_utils.Tensor("y", request.inputs()[0].as_numpy())])


class TritonPythonModel:
    def execute(self, requests):
        return [echo(request) for request in requests]
"""
ANNOTATED = PLAIN.replace("def echo(request)", "def echo(request: pb_utils.InferenceRequest)")


def test_annotated_model_loads(triton):
    models = Python("plain", PLAIN), Python("annotated", ANNOTATED)
    server = triton.serve(*models, flags=["--model-control-mode=explicit", "--load-model=plain"])
    expect("the echo", server.infer("plain", {"x": 1})["y"], [1])
    load = server.repository.try_load("annotated")
    with symptom(match="has no attribute 'InferenceRequest'"):
        assert load.status == 200, f"wanted the model to load, but got: {load.text}"
    expect("the echo", server.infer("annotated", {"x": 1})["y"], [1])
