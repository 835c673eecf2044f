"""After a refused, a cancelled and an abandoned request, a model answers as before."""

from tritoncheck import Fault, Refused, WrongAnswer, case, needs, symptom

pytestmark = case(reports=[], proof=Fault("broken_by_cancel"))


@needs(each_model="asked")
def test_answers_as_before(triton):
    model = triton.own_model()
    with symptom(Refused, WrongAnswer):
        model.assert_survives()
