"""After a refused, a cancelled and an abandoned request, a model answers as before."""

from tritoncheck import Fault, Refused, WrongAnswer, case, needs, outlast_crashes, symptom

pytestmark = case(reports=[], proof=Fault("broken_by_cancel"))

CANCELLATION_RACES = ["cancel_before_final_flag", "grpc_cancel_segfault"]


@needs(each_model="asked")
def test_answers_as_before(triton):
    with symptom(Refused, WrongAnswer):
        outlast_crashes(
            triton, CANCELLATION_RACES, lambda deaths: triton.own_model().assert_survives(gently=deaths > 0)
        )
