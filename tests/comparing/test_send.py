"""`send`, with the commands that the private page gives."""

import html
import json
import re
import shlex
from pathlib import Path

SECRET = 7654321
REFUSING = f"""if requests[0].inputs()[0].as_numpy()[0] == {SECRET}:
            return [pb.InferenceResponse([], error=pb.TritonError("not {SECRET}"))]"""


def test_the_pages_commands_give_each_sides_answer_again_and_keep_it_private(project):
    project.write("samples/m.jsonl", f'{{"x": [1]}}\n{{"x": [{SECRET}]}}\n')
    for side, body in (("old", "pass"), ("new", REFUSING)):
        project.model("m", body, repository=side)
        options = ("--model-repository", side, "--samples=samples", "--gpus=none", "-k", "model_answers")
        project.run(*options, report=f"run-{side}")
    project.command("signoff", "run-new", "--baseline", "run-old")
    page = html.unescape((project.folder / "run-new/private/signoff.html").read_text())
    old, new = (shlex.split(each) for each in re.findall(r'"command">tritoncheck (send .*?)<', page))

    served = project.command(*old)
    reply = Path(re.search(r"The reply is in (.*)", served.output)[1])
    assert served.code == 0 and str(SECRET) not in served.output and reply.stat().st_mode & 0o077 == 0
    assert json.loads(reply.read_text())["responses"][0]["outputs"][0]["data"] == [SECRET]

    refused = project.command(*new, "--way-in=http_json", "--print")
    assert refused.code == 1 and f"not {SECRET}" in refused.output and project.is_clean_within(5)
