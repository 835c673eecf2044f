"""When a client of the OpenAI frontend hangs up in mid-stream, its generation is cancelled."""

import time

from tritoncheck import case, expect, needs, symptom
from tritoncheck.cases.openai_frontend.counting import PROMPT, text_model

pytestmark = case(
    reports=["https://github.com/triton-inference-server/server/pull/8937"],
    affects="",  # no release is known to have that fix
    impact="hang",
    concerns=["openai_frontend", "cancellation"],
)


def stream_until_cancelled(request):
    yield {"text_output": " 4"}
    request.wait_at_gate()
    deadline = time.monotonic() + 3
    while not request.raw.is_cancelled() and time.monotonic() < deadline:
        yield {"text_output": " 5"}  # a server may notice the hang-up only when it next writes
        time.sleep(0.02)  # as a token takes
    print(f"the generation {'was cancelled' if request.raw.is_cancelled() else 'ran to its end'}")


@needs(frontend="only")
def test_generation_stops(triton):
    server = triton.serve(text_model(stream_until_cancelled))
    for number, api in enumerate(["completions", "chat"], start=1):
        server.gate().shut()
        stream = server.openai(api, "counter", PROMPT, stream=True)
        stream.wait_for_chunks()
        expect("chunks before the hang-up", len(stream.times), 1)
        stream.cancel()
        server.gate().open()
        ending = server.wait_for_log("the generation (.+)", number)[-1]
        with symptom():
            assert ending == "was cancelled", f"wanted a dropped {api} stream to be cancelled, but it {ending}."
