"""TensorRT-LLM's own model, asked with token ids, gives a cancelled request's slot to the next.

Through the ensemble, `cancel_frees_slots` is known to fail. A waiver of that case does not cover this one.
"""

from tritoncheck import Fault, Llm, assert_right, case, needs
from tritoncheck.cases.cancellation.slots import assert_cancel_frees_a_slot

pytestmark = case(
    reports=[],
    proof=Fault("ignore_cancel"),
    shares_server="last",
    impact="hang",
    concerns=["llm_engines", "cancellation"],
)


@needs(features=["token_ids", "cancellation", "streaming"])
def test_slot_is_freed_without_the_ensemble(triton):
    server = triton.serve(Llm())
    assert_right(server.ask())
    assert_cancel_frees_a_slot(server.llm().route("engine"))
