"""In any batch up to the largest, each row gets the answer that it gets alone, and the model lives on."""

from tritoncheck import CrossTalk, Fault, Harm, WrongAnswer, case, needs, symptom

pytestmark = case(reports=[], proof=Fault("last_row_zero"), shares_server="last")


@needs(each_model="tensors")
def test_rows_are_as_alone(triton):
    model = triton.own_model()
    with symptom(CrossTalk, Harm, WrongAnswer):
        model.assert_batches()
