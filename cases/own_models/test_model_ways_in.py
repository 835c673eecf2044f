"""A sample gets the same answer in each way that serves it, and no everyday mistake kills the model."""

from tritoncheck import CrossTalk, Fault, Harm, WrongAnswer, case, needs, symptom

pytestmark = case(reports=[], proof=Fault("killed_by_nan"), shares_server="last")


@needs(each_model="tensors", running_server=True)
def test_each_way_agrees(triton):
    model = triton.own_model()
    with symptom(CrossTalk, Harm, WrongAnswer):
        model.assert_ways_in()
