"""Once each of your models has answered, Prometheus can read the server's metrics."""

from tritoncheck import Fault, WrongAnswer, case, needs, symptom

pytestmark = case(reports=[], proof=Fault("garbled_metrics"), shares_server="last")


@needs(repository="only")
def test_can_be_scraped(triton):
    server = triton.own_server()
    with symptom(WrongAnswer):
        server.assert_metrics_can_be_read()
