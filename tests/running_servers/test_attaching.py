import json
import re
from itertools import accumulate

import pytest
from hypothesis import given, settings, strategies as st
from tensor_models import verdicts_by_model

from tritoncheck.support.addresses import parse_address
from tritoncheck.support.errors import BadInput
from tritoncheck.support.waiting import poll

SAMPLES = """
[requests]
double = "double.json"
total = "total.json"
[[prompts]]
prompt = "400, 401, 402,"
answer = "403, 404"
"""
READS = (
    r"GET /triton/v2(/health/ready|/models/\w+(/versions/1)?(/ready|/config|/stats)?)?|POST /triton/v2/repository/index"
)
ASKS = r"POST /triton/v2/models/(double|total|llm)(/versions/1)?/(infer|generate|generate_stream)"


def configure(project, site, more="", samples=SAMPLES):
    data = {"data": [{"x": [n, 2, 3, 4]} for n in range(3)]}
    expected = [{"y": [2 * n, 4, 6, 8]} for n in range(3)]
    project.write("double.json", json.dumps({**data, "validation_data": expected}))
    project.write("total.json", json.dumps(data))
    project.write("tritoncheck.toml", site.settings(more) + samples)


def most_at_once(requests):
    # nginx logs a request only once its connection has closed, so what counts is the time that Triton had it.
    times = [(each["ended"] - each["took"], float(each["upstream"] or 0)) for each in requests]
    # It keeps its times in milliseconds, so one request may seem to begin just before the last has ended.
    spans = [(began + 0.002, began + seconds) for began, seconds in times if seconds > 0.002]
    return max(accumulate(step for _, step in sorted([(a, 1) for a, _ in spans] + [(b, -1) for _, b in spans])))


def test_a_whole_run_only_reads_and_asks_with_the_users_own_samples(project, site):
    configure(project, site)
    project.case("reckless", '@needs(repository="only")\ndef test_it(triton):\n assert triton.serve().repository')
    ran = project.run("--triton", f"{site.https}/triton/", "-n", "2", "--repeat", "2")
    states = dict.fromkeys(["double", "total", "llm", "differs"], "passed")
    assert verdicts_by_model(ran, "model_ready") == {**states, "broken": "failed"}
    assert verdicts_by_model(ran, "model_answers") == {**states, "differs": "not_run", "broken": "failed"}
    assert {result["case"] for result in ran.results} == {"model_ready", "model_answers", "model_ways_in"}
    assert "Not tested on a running server: load" in ran.output and site.token not in ran.everything_written

    requests = site.requests()
    asked = [each for each in requests if not re.fullmatch(READS, f"{each['method']} {each['path']}")]
    assert all(re.fullmatch(ASKS, f"{each['method']} {each['path']}") for each in asked)
    assert {(each["status"], each["whole"]) for each in asked} == {(200, "OK")} and most_at_once(asked) == 1
    assert {json.loads(each["body"])["text_input"] for each in asked if "llm" in each["path"]} == {"400, 401, 402,"}
    ids = [int(found) for each in asked for found in re.findall(r'"sequence_id": (\d+)', each["body"])]
    assert ids and min(ids) > 1 << 62
    ends = [sum(f'"sequence_{end}": true' in each["body"] for each in asked) for end in ("start", "end")]
    assert ends[0] == ends[1] > 0
    assert "signs off no image" in project.command("signoff", "run").output


def test_the_load_runs_only_as_far_as_it_is_allowed(project, site):
    target = ("--triton", f"{site.https}/triton", "-k", "under_load")
    configure(project, site, 'models = ["double", "llm"]\nmax_concurrency = 1')
    ran = project.run(*target)
    assert [result["verdict"] for result in ran.results] == ["not_run"] * 2
    assert not [each for each in site.requests() if "infer" in each["path"] or "generate" in each["path"]]
    configure(project, site, 'models = ["double", "llm"]\nmax_concurrency = 8')
    ran = project.run(*target)
    assert [result["verdict"] for result in ran.results] == ["passed"] * 2 and 1 < most_at_once(site.requests()) <= 8
    prompts = {json.loads(each["body"])["text_input"] for each in site.requests() if "generate" in each["path"]}
    assert prompts == {"400, 401, 402,"}


def test_grpc_alone_serves_with_tls_and_a_token_and_input_is_made_up_only_if_allowed(project, site):
    configure(project, site, 'models = ["differs", "total", "llm"]\nmade_up_inputs = true')
    ran = project.run("--triton", site.grpcs)
    assert [result["verdict"] for result in ran.results] == ["passed"] * 8 and "made-up samples" in ran.output
    calls = {each["path"].rpartition("/")[2] for each in site.requests()}
    assert calls <= {"ServerMetadata", "ServerReady", "RepositoryIndex"} | {
        f"Model{call}" for call in ("Config", "Metadata", "Ready", "Statistics", "Infer", "StreamInfer")
    }


def test_a_gateway_may_offer_only_the_routes_of_models(project, site):
    configure(
        project, site, 'models = ["double", "absent"]', "[requests.double]\nx = [1, 2, 3, 4]\n[requests.typo]\nx = [1]"
    )
    ran = project.run("--triton", f"{site.https}/narrow")
    for case in ("model_ready", "model_answers"):
        assert verdicts_by_model(ran, case) == {"double": "passed", "absent": "failed"}
    assert "were not used: typo" in ran.output and "readiness route was not read" in ran.output
    assert "names the model typo" in project.run("--triton", f"{site.https}/triton").output


def test_replicas_that_disagree_or_split_a_sequence_are_no_pass(project, site):
    configure(project, site, 'models = ["double", "differs", "total"]\nmade_up_inputs = true')
    ran = project.run("--triton", f"{site.https}/replicas", "-k", "model_answers")
    assert verdicts_by_model(ran, "model_answers") == {"double": "passed", "differs": "error", "total": "error"}
    assert "Its replicas may differ" in ran.output and "reached different replicas" in ran.output


def test_what_keeps_a_run_from_the_server_is_an_error_with_its_cause(project, site):
    configure(project, site, samples="")
    port = {name: getattr(site, name).rpartition(":")[2] for name in ("https", "grpcs", "elsewhere", "grpc")}
    causes = {
        f"{site.https}/locked": "does not show its repository's index",
        f"{site.https}/moved": "redirects to http://",
        f"{site.https}/mistyped": "Check the path",
        f"{site.https}/narrow": "Check the path",
        f"http://127.0.0.1:{port['https']}": "Give the address as https://",
        f"https://127.0.0.1:{port['elsewhere']}": "may not speak TLS",
        f"http://127.0.0.1:{port['grpc']}": "Check the port and the scheme",
        f"https://127.0.0.1:{port['grpcs']}": "Could not reach Triton|refused access",
        f"grpcs://127.0.0.1:{port['https']}": "Could not reach Triton",
    }
    ran = project.run(*(f"--triton={address}" for address in causes), "-k", "model_ready")
    assert {result["verdict"] for result in ran.results} == {"error"}
    assert [each["target"] for each in ran.results if not re.search(causes[each["target"]], each["message"])] == []
    assert not [each for each in site.requests() if each["token"] and str(each["port"]) != port["https"]]

    both = ("--triton", f"{site.https}/triton", "--triton", site.grpcs, "-k", "model_ready")
    for toml, token, cause in [
        (site.settings(), "a-token-that-has-expired", "refused access.*Check the token"),
        (site.settings(), "", "needs the environment variable GATEWAY, which is not set"),
        (site.settings().replace("ca =", "#"), site.token, "give that as server.ca"),
    ]:
        project.write("tritoncheck.toml", toml)
        ran = project.run(*both, env={"GATEWAY": token})
        assert [(each["verdict"], bool(re.search(cause, each["message"]))) for each in ran.results] == [
            ("error", True)
        ] * 2
        assert not token or token not in ran.everything_written


def test_compare_holds_one_address_to_another_and_a_token_goes_to_its_own_host_alone(project, site):
    def answer(candidate, models, samples=SAMPLES):
        configure(project, site, f"models = {json.dumps(models)}", samples)
        ran = project.command("compare", site.elsewhere, f"{site.https}/{candidate}", "--report-dir", "out")
        return ran.code, ran.output

    code, output = answer("other", ["double", "total", "llm"])
    assert code == 0 and "compared by its answers alone" in output and "ms, but a running server" in output
    assert not [each for each in site.requests() if each["token"] and site.elsewhere.endswith(f":{each['port']}")]
    assert answer("other", ["double", "differs"])[0] == 3  # it has no samples
    assert answer("other", ["differs"], "[requests.differs]\nx = [1, 2, 3, 4]")[0] == 1


def test_a_model_that_production_was_not_asked_about_is_no_go(project, site):
    for report, models in (("before", ["double"]), ("after", ["double", "total"])):
        configure(project, site, f"models = {json.dumps(models)}")
        project.run("--triton", site.elsewhere, report=report)
    ran = project.command("signoff", "after", "--baseline", "before")
    assert ran.code == 3 and "total: answers: no run of production has it" in ran.output
    project.write("tritoncheck.toml", '[signoff]\nleave_out = ["model_answers"]')
    ran = project.command("signoff", "after", "--baseline", "before")
    assert ran.code == 3 and "No model's answers were compared" in ran.output


def test_the_headline_names_a_model_whose_outputs_are_all_ignored(project, site):
    configure(project, site, 'models = ["differs"]\nmade_up_inputs = true', '[tolerances]\ndiffers = "ignore"')
    ran = project.command("compare", site.elsewhere, f"{site.https}/other")
    assert re.search(r"^GO: .*no output of differs was compared;", ran.output, re.MULTILINE)


def test_a_selection_does_not_hide_why_the_server_has_no_models(project, site):
    configure(project, site)
    assert (
        "does not show its repository's index" in project.run("--triton", f"{site.https}/locked", "-k", "double").output
    )


def test_an_interrupted_run_still_ends_its_sequence(project, site):
    configure(project, site, 'models = ["total"]')
    project.write("total.json", json.dumps({"data": [{"x": [1, 2, 3, 4]}] * 5000}))
    process = project.start("--triton", site.elsewhere, "-k", "model_answers")
    assert poll(lambda: "sequence_id" in (site.folder / "requests.log").read_text(errors="replace"), 60)
    process.terminate()
    assert project.finish(process).code != 0
    steps = [each["body"] for each in site.requests() if "infer" in each["path"]]
    assert len(steps) < 5000 and sum('"sequence_end": true' in body for body in steps) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--triton", "http://127.0.0.1:9", "--soak", "1m"],
        ["run", "--triton", "http://127.0.0.1:9", "--triton", "2.51"],
        ["run", "--triton", "http://user:hunter2-secret@127.0.0.1:9"],
        ["compare", "http://127.0.0.1:9", "2.51"],
        ["compare", "http://127.0.0.1:9", "http://127.0.0.1:9/"],
        ["prove", "--triton", "http://127.0.0.1:9", "float_parameter"],
    ],
)
def test_what_cannot_be_done_to_a_running_server_is_refused(project, arguments):
    ran = project.command(*arguments)
    written = "".join(path.read_text() for path in project.folder.glob("reports/2*/*.*"))
    assert ran.code in (2, 4) and "Traceback" not in ran.output and "hunter2" not in ran.output + written


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["http://", "HTTPS://", "grpc://", "ftp://"]), st.text("ab.:/[]1%v2 \n#é", max_size=12))
def test_an_address_is_refused_or_reads_back_as_itself(scheme, rest):
    try:
        address = parse_address(scheme + rest)
    except BadInput:
        return
    assert parse_address(str(address)) == address
