"""A text model whose engine's process has died either serves again, or stops being ready."""

import signal

from tritoncheck import Fault, Llm, NoAnswer, affects, assert_right, case, needs, require, symptom

pytestmark = case(
    reports=["https://github.com/triton-inference-server/vllm_backend/pull/73"],
    proof=Fault("stays_dead"),
    impact="hang",
    concerns=["llm_engines"],
    # The engine has been a process of its own since this change.
    history=["https://github.com/triton-inference-server/vllm_backend/commit/8c9ccb9ab9ee"],
)

EXPLICIT = ["--model-control-mode=explicit", "--load-model=llm"]  # in which alone a model may unload itself


def with_a_dead_engine(triton, *, health_check):
    server = triton.serve(Llm(killed=True, health_check=health_check), flags=EXPLICIT)
    assert_right(server.ask())
    assert server.is_ready("llm"), "wanted it to be ready while its engine lives."
    cores = [process for process in server.processes() if "::EngineCore" in " ".join(process.command)]
    require(len(cores) == 1, f"{len(cores)} of the server's processes are named EngineCore, and one was to be killed")
    server.signal(signal.SIGKILL, cores[0])
    server.wait_until(lambda: not server.is_running(cores[0]), "the engine's process to die")
    return server


def serves_or_says_so(server):
    # The health check runs only when a request comes, and the first may come before the death is noticed.
    for _ in range(3):
        if not (answer := server.ask()).error:
            assert_right(answer)
            return
        if not server.settled(lambda: server.is_ready("llm"), False):
            return
    raise AssertionError(
        f"wanted the model to serve or stop being ready, but it is still ready after three failures: {answer.error}"
    )


@needs(features=["engine_process"])
@affects({"vllm": ">=2.62"})
def test_without_the_health_check(triton):
    server = with_a_dead_engine(triton, health_check=False)
    with symptom(NoAnswer), symptom(match="still ready"):
        serves_or_says_so(server)


@needs(features=["engine_process"])
def test_with_the_health_check(triton):
    server = with_a_dead_engine(triton, health_check=True)
    with symptom(NoAnswer), symptom(match="still ready"):
        serves_or_says_so(server)
