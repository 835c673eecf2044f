"""Past its batch size, each reply is that sample's own, as when alone, and sequences do not mix."""

from tritoncheck import CrossTalk, Fault, Refused, WrongAnswer, case, needs, symptom

pytestmark = case(reports=[], proof=Fault("swapped_rows", "mixed_sequences"))


@needs(each_model="tensors", running_server="load")
def test_replies_are_their_own(triton):
    model = triton.own_model()
    with symptom(CrossTalk, Refused, WrongAnswer):
        model.assert_same_under_load()
