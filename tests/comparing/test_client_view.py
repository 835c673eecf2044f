"""What a client can ask, on real Triton. Each model is healthy on 2.46, and is named for its aspect that is worse."""

from comparing.comparisons import compare, states
from tensor_models import BATCHES, FLOATS, write_model

ANY_LENGTH = FLOATS.replace("dims: 4", "dims: -1")
OPTIONAL = 'input { name: "z" data_type: TYPE_FP32 dims: 1 optional: true }'
TYPES = ["BOOL", "UINT8", "UINT64", "INT16", "INT64", "FP32", "FP64", "STRING"]
EACH_TYPE = " ".join(
    f'{role} {{ name: "{t}" data_type: TYPE_{t} dims: -1 }}' for t in TYPES for role in ("input", "output")
)
ECHO = """
import triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse(request.inputs()) for request in requests]
"""
X = 'x = pb.get_input_tensor_by_name(request, "x").as_numpy()\n'
MODELS = {
    "same_with_one_row": ("return x[:1]", f"{FLOATS} max_batch_size: 4"),
    "same_though_it_refuses_short_samples": ("assert x.size > 8\nreturn x", ANY_LENGTH),
    "same_without_an_output": ("return x", FLOATS + ' output { name: "z" data_type: TYPE_FP32 dims: 1 }'),
    "batches_long": ("return x * (1 + (NEW and x.size > 128))", ANY_LENGTH),
    "batches_optional": (f"{X}assert not NEW or len(request.inputs()) == 1\nreturn x", f"{FLOATS} {OPTIONAL}"),
    "batches_of_its_own": ("return x[::-1].copy() if NEW else x", FLOATS.replace("dims: 4", "dims: [-1, 4]")),
    "ways_in_json": ("return x * (1 + (NEW and is_json))", FLOATS),
    "ways_in_nan": ("if NEW and np.isnan(x).any(): os._exit(1)\nreturn x", FLOATS),
}
IS_JSON = 'is_json = "ontent-" in (headers := request.parameters()) and "eader-" not in headers\n'
SETTINGS = """
server.flags = ["--http-header-forward-pattern=.*ontent-.ength"]
[signoff]
leave_out = ["model_leaks", "model_survives", "model_under_load", "model_under_load.is_as_fast_as_production"]
"""


def test_only_what_production_does_is_required_of_the_candidate(project):
    for name, (body, config) in MODELS.items():
        write_model(project, name, IS_JSON + body, config)
    write_model(
        project, "batches_formed", "return x", FLOATS + BATCHES, after="time.sleep(0.01); NEW and answers.reverse()"
    )
    write_model(project, "same_in_each_type", config=EACH_TYPE + BATCHES).write_text(ECHO)
    project.write("tritoncheck.toml", SETTINGS)
    answer = compare(
        project, "--model-repository", "models", "-k", "not (model_leaks or model_survives or model_under_load)"
    )
    assert answer["answer"] == "NO-GO" and not answer["gaps"] and not answer["failures"]
    for aspect in ("answers", "batches", "ways_in", "interface"):
        worse = {name for name, state in states(answer, aspect).items() if state == "worse"}
        assert worse == {name for name in (*MODELS, "batches_formed") if name.startswith(aspect)}
    of_the_server = {each["aspect"]: each["state"] for each in answer["differences"] if not each["of"]["is_a_model"]}
    assert (of_the_server["metrics"], of_the_server["stop"]) == ("changed", "same")
    assert "nv_inference_request_failure has gained the label reason" in answer["output"]
