"""A request that fails in a step of an ensemble counts as one failure of the ensemble, not two.

This bug was found with tritoncheck, and no upstream report of it is known.
"""

from tritoncheck import Ensemble, Python, Step, case, expect, symptom

pytestmark = case(reports=[], affects=">=2.48", impact="wrong_status", concerns=["ensembles", "metrics"])


def refuse_zero(request):
    if not request["x"].item():
        raise ValueError("zero is not allowed")
    return {"y": request["x"]}


def test_each_failure_counts_once(triton):
    server = triton.serve(Python("step", refuse_zero), Ensemble("pipeline", Step("step", {"x": "x"}, {"y": "y"})))

    def counted(outcome):
        return server.metrics().value(f"nv_inference_request_{outcome}", model="pipeline")

    expect("requests served", [server.infer("pipeline", {"x": 0}).ok for _ in range(3)], [False] * 3)
    expect("the echo", server.infer("pipeline", {"x": 1})["y"], [1])
    server.wait_until(lambda: counted("success") == 1 and counted("failure") >= 3, "all four requests counted")
    with symptom(match="but got [456]"):
        expect("the ensemble's failures", counted("failure"), 3)
