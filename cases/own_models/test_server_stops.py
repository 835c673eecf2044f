"""On SIGTERM, the server finishes the requests that your models have in flight, and exits 0."""

from tritoncheck import BadStop, Fault, case, needs, symptom

pytestmark = case(reports=[], proof=Fault("crash_at_unload"), shares_server="last")


@needs(repository="only")
def test_finishes_its_requests(triton):
    server = triton.own_server()
    with symptom(BadStop):
        server.assert_stops_cleanly()
