"""When a config is refused because a tensor has no `dims`, the error names that tensor."""

from tritoncheck import Echo, case, expect, symptom

pytestmark = case(
    reports=["https://github.com/triton-inference-server/core/pull/353"],
    affects="<2.48",
    impact="wrong_status",
)


def test_error_names_the_tensor(triton):
    server = triton.serve(Echo(), flags=["--model-control-mode=explicit", "--load-model=echo"])
    expect("the echo", server.infer("echo", {"x": 1})["y"], [1])
    config = server.about("echo", "/config")
    config["output"].append({"name": "scores", "data_type": "TYPE_FP32"})
    refusal = server.repository.try_load("echo", config=config)
    assert refusal.status >= 400, f"wanted the config to be refused, but got {refusal}"
    server.wait_for_log("must specify 'dims'")
    error = next(line for line in server.log.splitlines() if "must specify 'dims'" in line)
    with symptom():
        assert "scores" in error, f"wanted the name of the tensor, scores, but got: {error}"
