"""A Python model that has a custom metric stops without its stub crashing."""

from tritoncheck import Python, case, expect, pb, symptom

pytestmark = case(
    reports=[
        "https://github.com/triton-inference-server/server/issues/8662",
        "https://github.com/triton-inference-server/python_backend/pull/429",
    ],
    affects="<2.73",
    history=["https://github.com/triton-inference-server/server/releases/tag/v2.73.0"],
    impact="crash",
    concerns=["python_models", "metrics"],
)


class Counting:
    def initialize(self, args):
        self.family = pb.MetricFamily(name="calls", description="calls", kind=pb.MetricFamily.COUNTER)
        self.calls = self.family.Metric(labels={"model": "counting"})

    def execute(self, requests):
        self.calls.increment(len(requests))
        return [pb.InferenceResponse([]) for _ in requests]


def test_stub_exits_with_zero(triton):
    server = triton.serve(Python("counting", Counting), flags=["--model-control-mode=explicit", "--load-model=*"])
    expect("status", server.infer("counting", {"x": 1}).status, 200)
    expect("the metric", server.metrics().value("calls"), 1)
    exit_code = server.watch_exit(*server.stubs("counting"))
    server.repository.unload("counting")  # a shutdown does the same, and takes longer
    with symptom(match="but got (134|139)"):  # SIGABRT or SIGSEGV
        expect("the stub's exit code", exit_code(), 0)
