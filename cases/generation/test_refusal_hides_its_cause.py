"""The error for a bad sampling parameter names that parameter."""

from tritoncheck import Fault, Llm, assert_right, case, needs, require, symptom

pytestmark = case(
    reports=[],
    affects={"vllm": ">=2.54"},
    proof=Fault("vague_refusal"),
    shares_server="last",
    impact="wrong_status",
    concerns=["llm_engines"],
    history=["https://github.com/triton-inference-server/vllm_backend/pull/80"],  # which only logs the cause
)


@needs(features=["sampling_parameters"])
def test_error_names_the_temperature(triton):
    server = triton.serve(Llm())
    assert_right(server.ask())
    error = server.llm().complete("Hello", 8, temperature=-1.0).error
    require(error, "the engine did not refuse a negative temperature")
    with symptom():
        assert "temperature" in error, f"wanted an error that names the temperature, but got: {error}"
