"""Runs `compare` and `signoff` as a user does, and holds each file of the answer to the exit status."""

import json
from xml.etree import ElementTree

UNTIMED = '[signoff]\nleave_out = ["model_under_load.is_as_fast_as_production"]\n'
# The models are timed, but a machine that is busy with other tests cannot leave the answer open.
WIDE_LIMITS = "[signoff.limits]\n" + "".join(f"{each}_percent = 2000\n" for each in ("latency", "throughput", "stalls"))


def compare(project, *arguments, targets=("2.46", "2.51")):
    return answer_of(project, project.command("compare", *targets, "--gpus", "none", "--report-dir", "out", *arguments))


def judge_again(project, settings=None):
    if settings is not None:
        project.write("tritoncheck.toml", settings)
    return answer_of(project, project.command("signoff", "out"))


def answer_of(project, ran):
    answer = json.loads((project.folder / "out/signoff.json").read_text())
    junit = ElementTree.parse(project.folder / "out/junit.xml").getroot()
    assert ran.code == {"GO": 0, "NO-GO": 1, "INCOMPLETE": 3}[answer["answer"]]
    assert (junit.get("failures") == junit.get("errors") == "0") == (ran.code == 0)
    assert f"<h1>{answer['answer']}</h1>" in (project.folder / "out/index.html").read_text()
    return answer | {"output": " ".join(ran.output.split())}


def states(answer, aspect):
    """By model, the gravest state in this aspect."""
    order = ["same", "changed", "unknown", "worse"]
    found = [each for each in answer["differences"] if each["aspect"] == aspect and each["of"]["is_a_model"]]
    return {each["of"]["name"]: each["state"] for each in sorted(found, key=lambda each: order.index(each["state"]))}


def waiver_of(aspect, model):
    terms = 'reason = "accepted"\nowner = "serving team"\nexpires = 2999-01-01\n'
    return f'[[waivers]]\ndifference = "{aspect}"\nmodel = "{model}"\n{terms}'
