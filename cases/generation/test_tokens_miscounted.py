"""The counts of tokens in a reply's responses add up to those that were made, since teams bill by them."""

from tritoncheck import Fault, Llm, case, expect, needs, symptom

pytestmark = case(
    reports=[], proof=Fault("miscounts"), shares_server=True, impact="wrong_status", concerns=["llm_engines"]
)

TOKENS = 40


@needs(features=["token_counts"])
def test_counts_add_up(triton):
    llm = triton.serve(Llm()).llm()
    for stream in (False, True):
        reply = llm.complete("101, 102, 103, 104, 105, 106,", TOKENS, stream=stream)
        expect("the error", reply.error, None)
        with symptom():
            expect("the count and the finish reason", (reply.counted_tokens, reply.finish_reason), (TOKENS, "length"))
