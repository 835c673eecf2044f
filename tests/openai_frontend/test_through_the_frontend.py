"""Runs through a double of upstream's frontend, which has real Triton and the reference engine behind it."""

import json

import pytest
from comparing.comparisons import UNTIMED, WIDE_LIMITS
from openai_frontend.install import make_install

from tritoncheck.deployment.frontend import PROGRAM
from tritoncheck.engines.reference import Reference
from tritoncheck.models.source import Llm, ServerSite
from tritoncheck.settings.file import Settings

FIXED_BY_26_04 = ["openai_dead_model_ready", "openai_failure_as_400", "openai_failure_as_success", "openai_usage"]
NEVER_FIXED = ["openai_dropped_stream", "openai_finish_reason", "openai_slow_stop"]


@pytest.fixture
def run(project, with_frontend):
    home, env = with_frontend

    def run(*arguments, release="26.08"):
        return project.run("--triton", home, "--frontend=openai", *arguments, env=env | {"RELEASE": release})

    return run


def test_an_old_release_shows_each_bug_and_reaches_go_once_they_are_waived(run, project, signoff):
    ran = run("--engine=reference", "--gpus=sim:2", release="25.05")
    assert {result["case"] for result in ran.results if result["symptom"]} == {*FIXED_BY_26_04, *NEVER_FIXED}
    others = [result for result in ran.results if not result["symptom"]]
    assert len(others) == 7 and {result["verdict"] for result in others} == {"passed"}
    assert all(result["frontend"] == "openai" and result["id"].endswith("-openai]") for result in ran.results)
    assert ran.by_check["one_model_lands_on_gpu_1"]["measurements"]["placements"][0]["wanted"] == [1]
    assert not project.leftovers()

    policy = '[signoff]\nrequire = ["feature:openai_frontend"]\n'
    unwaived = signoff(ran.folder, policy=policy)
    assert unwaived.answer == "NO-GO" and all(failure["known_upstream"] for failure in unwaived.saved["failures"])
    assert signoff(ran.folder, policy=policy + unwaived.paste.replace("TODO", "ours")).answer == "GO"


def test_the_newest_release_passes_the_cases_that_have_a_fix(run):
    ran = run("-k", " or ".join(FIXED_BY_26_04))
    assert ran.code == 0 and len(ran.results) == 4 and "Passed, through the OpenAI frontend only" in ran.output


def test_a_cut_reply_is_not_excused_by_the_frontends_stop(run):
    ran = run("--engine=reference", "--gpus=none", "--fault=cut_short", "-k", "replies_stay_right")
    assert ran.only["verdict"] == "failed" and "cut short" in ran.only["message"]
    (check,) = [check for check in ran.record["checks"] if check["planned"]]
    assert "--frontend openai" in check["rerun"]


def test_the_users_text_models_are_asked_and_the_others_are_not(run, project):
    project.model("tensors")
    Reference(None, Settings()).deploy([Llm(batch_size=2)], ServerSite(project.folder / "models", [], True, None))
    project.write(
        "tritoncheck.toml", '[[prompts]]\nprompt = "1, 2,"\nanswer = "7"\n[server]\nflags = ["--log-verbose=1"]'
    )
    ran = run("--model-repository=models", "--gpus=none", "-k", "model_ready or model_answers")
    assert [(result["case"], result["model"], result["verdict"]) for result in ran.results] == [
        ("model_answers", "llm", "failed"),
        ("model_ready", "llm", "passed"),
    ]
    assert "llm (over completions), for prompt 1: wanted" in ran.results[0]["message"]
    assert "--log-verbose in server.flags was not used" in json.dumps(ran.results)


def test_the_frontend_gets_the_flags_that_it_says_it_has_and_no_others(run, project):
    template = project.write("chat.jinja", "Go on: {}")
    flags = ["python3 main.py --chat-template chat.jinja --flag-of-the-future=1 --openai-port 9000 --log-verbose=1"]
    project.write("tritoncheck.toml", f"[server]\nflags = {json.dumps(flags)}")
    Reference(None, Settings()).deploy([Llm(batch_size=2)], ServerSite(project.folder / "models", [], True, None))
    arguments = ("--model-repository=models", "--gpus=none", "-k", "model_answers")
    ran = run(*arguments)
    used = [f"--chat-template={template}", "--flag-of-the-future=1"]
    assert ran.code == 0 and ran.record["setup"]["flags"] == used
    assert " ".join(used) in next(ran.folder.rglob("command.txt")).read_text()
    assert "has --chat-template" in run(*arguments, release="25.05").output
    template.unlink()
    assert "chat.jinja, which is neither on this machine nor in the target" in run(*arguments).output


def test_a_target_without_a_frontend_is_not_applicable_and_leaves_a_gap(project, signoff):
    ran = project.run("--frontend=openai")
    assert {(result["verdict"], result["missing_backend"]) for result in ran.results} == {("not_applicable", True)}
    assert ran.code == 1 and "has no OpenAI frontend" in ran.results[0]["message"]
    assert signoff(ran.folder, policy='[signoff]\nrequire = ["openai_usage"]').answer == "INCOMPLETE"


@pytest.fixture
def broken(tmp_path_factory):
    def install_with(old, new):
        home, _ = make_install(tmp_path_factory.mktemp("broken"))
        source = (home / PROGRAM).read_text()
        assert source.count(old) == 1
        (home / PROGRAM).write_text(source.replace(old, new))
        return home

    return install_with


WHOLE = "            made = list(responses(request))\n"
BUSY = "            if threading.active_count() > 8: raise OSError('busy')\n"
STREAMED = "            for response in responses(request):\n"
HELD_BACK = (
    "            held = list(responses(request))\n            time.sleep(0.5)\n            for response in held:\n"
)


@pytest.mark.parametrize(
    ("old", "new", "check", "message"),
    [
        (WHOLE, WHOLE + BUSY, "replies_stay_right", "llm (over completions): at 64 at once, a reply got the error"),
        (STREAMED, HELD_BACK, "reply_comes_in_pieces", "wanted an early first piece"),
        ('json.dumps(document)}\\n\\n"', 'json.dumps(document)}\\n"', "chunks_add_up", "and a blank line"),
        ('self.document({}, "stop")', "self.document({}, None)", "chunks_add_up", "no finish_reason"),
    ],
    ids=["whole_under_load", "held_back", "framing", "no_finish_reason"],
)
def test_a_frontend_that_is_broken_in_one_way_fails(with_frontend, broken, project, old, new, check, message):
    options = ["--frontend=openai", "--engine=reference", "--gpus=none", "-k", check]
    ran = project.run("--triton", broken(old, new), *options, env=with_frontend[1] | {"RELEASE": "26.08"})
    assert ran.only["verdict"] == "failed" and message in ran.only["message"]


def test_compare_holds_texts_and_speed_through_the_frontend_to_productions(with_frontend, broken, project):
    home, env = with_frontend
    candidate = broken('request.get("max_tokens", 16)', "time.sleep(0.2) or 12")
    Reference(None, Settings()).deploy([Llm(batch_size=2)], ServerSite(project.folder / "models", [], True, None))
    options = ["--model-repository=models", "--gpus=none", "--frontend=openai", "-k", "model_answers"]
    direct = UNTIMED.replace('"]', '[llm:1]"]')
    project.write(
        "tritoncheck.toml", direct + WIDE_LIMITS.replace("latency_percent = 2000", "first_response_percent = 2000")
    )
    ran = project.command("compare", home, candidate, *options, env=env | {"RELEASE": "26.08"})
    (answer,) = project.folder.glob("reports/compare/*/signoff.json")
    worse = [each for each in json.loads(answer.read_text())["differences"] if each["state"] == "worse"]
    assert ran.code == 1 and "it stops after" in ran.output and all(each["of"]["frontend"] for each in worse)
    assert {"latency", "answers"} <= {each["aspect"] for each in worse}
    assert "answers, counts: the same text" in ran.output and "no right answer is known" in ran.output
