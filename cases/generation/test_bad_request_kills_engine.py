"""A bad request fails alone: those beside it and after it are still answered."""

from tritoncheck import Fault, Llm, NoAnswer, Refused, assert_right, case, needs, require, symptom

pytestmark = case(
    reports=[
        "https://github.com/NVIDIA/TensorRT-LLM/issues/427",
        "https://github.com/triton-inference-server/tensorrtllm_backend/issues/381",
    ],
    proof=Fault("fragile"),
    shares_server="last",
    impact="crash",
    concerns=["llm_engines"],
)


def assert_harms_no_other(server, prompt, **sampling):
    """Returns the reply to the bad request."""
    assert_right(server.ask())
    llm = server.llm()
    canary = llm.start(llm.longest_reply // 3)
    if llm.model.streams:
        canary.wait_for_chunks()
    else:  # requests start in turn, so the canary is under way once a later one has been answered
        assert_right(server.ask())
    require(not canary.ended, "the canary ended before the bad request could be sent")
    with symptom(Refused, NoAnswer):
        bad = llm.complete(prompt, 8, **sampling)
        if error := canary.finish().error:
            raise Refused(f"wanted the request beside it to be answered, but got the error: {error}")
        assert_right(server.ask())
    return bad


@needs(frontend="also")
def test_overlong_prompt_fails_alone(triton):
    server = triton.serve(Llm())
    bad = assert_harms_no_other(server, "word " * 2 * server.llm().model.context_tokens)
    # Up to 0.8.1, vLLM refuses an overlong prompt by ending it with no text and no error.
    require(bad.error or not bad.text.strip(), "the engine did not refuse the bad request")


def test_negative_temperature_fails_alone(triton):
    # It need not be refused: before 0.10, TensorRT-LLM does not check it, and answers with text.
    assert_harms_no_other(triton.serve(Llm()), "Hello", temperature=-1.0)
