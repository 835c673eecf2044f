"""A generation whose client has gone gives its slot to the next request."""

from tritoncheck import Fault, Llm, affects, assert_right, case, needs
from tritoncheck.cases.cancellation.slots import assert_cancel_frees_a_slot

pytestmark = case(
    reports=[
        "https://github.com/triton-inference-server/server/issues/7077",
        "https://github.com/triton-inference-server/tensorrtllm_backend/issues/176",
    ],
    proof=Fault("ignore_cancel"),
    shares_server="last",
    impact="hang",
    concerns=["llm_engines", "cancellation"],
    # TensorRT-LLM's backend has cancelled requests since this change.
    history=["https://github.com/triton-inference-server/tensorrtllm_backend/commit/fca166ccffb5"],
)


@needs(features=["cancellation", "streaming"])
@affects({"trtllm": ">=2.40"})  # an ensemble does not cancel the step that is running
def test_waiting_request_starts_early(triton):
    server = triton.serve(Llm())
    assert_right(server.ask())
    assert_cancel_frees_a_slot(server.llm())
