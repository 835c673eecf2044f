"""No secret reaches a file or the terminal."""

import json

from projects import waiver

OWN_MODELS = ("--model-repository", "models", "-k", "configs_say")
ODD = "it's-a\\\"Zq7é-Wx9Lm2Pv"  # which every way of quoting changes
SETTINGS = f"""
[server]
flags = ["--backend-config=python,password=Flag5ecretA1", "--backend-config=python,anything=Flag5ecretB2"]
[server.env]
AZURE_STORAGE_KEY = "Azure5ecretC3"
PLAIN_NAME = {json.dumps(ODD)}
TWO_LINES = "Line5ecretD4\\nLine5ecretE5"
CREDS = '{{"users": [{{"k": "Field5ecretJ0"}}]}}'
PIN = "8642"
"""
LEAKS = """
def leak(args):
    said = [os.environ[name] for name in ("AZURE_STORAGE_KEY", "PLAIN_NAME", "TWO_LINES", "HF_TOKEN")]
    said += ["redis://:Url5ecretF6@cache:6379", json.load(open(HERE / "model.json"))["hf_token"]]
    said += [json.loads(os.environ["CREDS"])["users"][0]["k"], "Reversed5ecretK1"]
    print(said, json.dumps(said), *said, os.environ["VLLM_NO_USAGE_STATS"] + " for usage", flush=True)
    pb.Logger.log_error(repr([text.encode() for text in said]))
    return " ".join(["x" * 330, *said, repr(said)])
"""


def test_what_a_model_prints_or_raises_is_cleared(project):
    config = 'parameters { key: "whatever" value { string_value: "Config5ecretG7" } }'
    config += 'parameters { value { string_value: "Reversed5ecretK1" } key: "api_key" }'
    for name, how in (("start", "raise ValueError(leak(args))"), ("body", "raise ValueError(leak(requests))")):
        model = project.model("m", config=config, **{name: how})
        model.write_text(model.read_text() + LEAKS)
        project.write("models/m/1/model.json", '{"hf_token": "Json5ecretH8"}')
        project.write("tritoncheck.toml", SETTINGS + "[requests.m]\nx = [1]")
        ran = project.run(*OWN_MODELS, env={"HF_TOKEN": "Hub5ecretI9"})
        assert ran.only["verdict"] == "failed"
        said = project.command("signoff", "run").output
        written = ran.everything_written + said
        assert "$AZURE_STORAGE_KEY" in written and "1 for usage" in written
        assert [part for part in ("5ecret", "Wx9Lm2Pv", "PIN=8642") if part in written] == []


READS_THE_LOG = """
from tritoncheck import Python

def tell(request):
    print(os.environ["LONG_VALUE"])
    return {"y": 1}

def test_sees_the_real_log(triton):
    server = triton.serve(Python("m", tell))
    server.infer("m", {"x": 1})
    value = server.wait_for_log("begins-.*")[0]
    print("captured", value)
    with symptom():
        assert value == "something else"

@pytest.mark.parametrize("value", ["begins-" + "".join(f"{n}5ecret" for n in range(40))])
def test_fails_in_the_open(triton, value):
    __import__("warnings").warn(value)
    print("captured", value)
    assert [value] == triton.serve().model_states()
"""


def test_a_check_reads_the_real_log_and_what_pytest_has_cut_is_cleared_too(project):
    value = "begins-" + "".join(f"{n}5ecret" for n in range(40))
    project.case("reads", READS_THE_LOG)
    project.write("tritoncheck.toml", f'[server.env]\nLONG_VALUE = "{value}"\n{waiver("reads")}')
    ran = project.run("-k", "test_reads")
    assert ran.verdicts == {"sees_the_real_log": "known", "fails_in_the_open[$LONG_VALUE]": "failed"}
    assert "captured $LONG_VALUE" in ran.output and "5ecret" not in ran.everything_written


def test_diagnose_clears_what_it_prints(project):
    header = "E0101 00:00:00.000000 1 model_lifecycle.cc:654] failed to load 'm' version 1: Internal: "
    project.write("tritoncheck.toml", '[server.env]\nPLAIN_NAME = "Env5ecretA1"')
    project.write("server.log", f"{header}{'x' * 150} redis://:Url5ecretB2@cache Env5ecretA1 password=Pw5ecretC3\n")
    for arguments in ([], ["--json"]):
        said = project.command("diagnose", "server.log", *arguments)
        assert said.code == 1 and "$PLAIN_NAME" in said.output and "5ecret" not in said.output


def test_what_a_case_gives_its_server_is_cleared_too(project):
    given = 'env={"LICENCE": "Env5ecretA1"}, flags=["--backend-config=python,licence=Flag5ecretB2"]'
    project.case("mine", f"def test_it(triton):\n server = triton.serve({given})\n assert not server.is_ready()")
    ran = project.run("-k", "test_mine")
    assert ran.only["verdict"] == "failed" and "5ecret" not in ran.everything_written
