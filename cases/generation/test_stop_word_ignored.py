"""A reply ends at a stop word, streamed or not."""

from tritoncheck import Fault, Llm, case, expect, needs, require, symptom

pytestmark = case(
    reports=[], proof=Fault("ignores_stop"), shares_server=True, impact="wrong_result", concerns=["llm_engines"]
)

PROMPT = "101, 102, 103, 104, 105, 106,"


@needs(features=["sampling_parameters"])
def test_reply_ends_at_a_stop_word(triton):
    llm = triton.serve(Llm()).llm()
    first, comma, rest = llm.complete(PROMPT, 24).text.partition(",")
    require(first and comma and rest, "the model did not go on with the count")
    for stream in (False, True):
        reply = llm.complete(PROMPT, 24, stream=stream, stop=[","])
        expect("the error", reply.error, None)
        with symptom():
            expect("the text up to the stop word", reply.text.removesuffix(","), first)
