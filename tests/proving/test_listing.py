"""`list`, and what it says about a release or an upgrade."""

import re
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner
from hypothesis import given, settings, strategies as st

from tritoncheck.cli import main
from tritoncheck.proving.listed_release import read_release
from tritoncheck.support.errors import BadInput
from tritoncheck.support.release_table import SERVER_VERSIONS
from tritoncheck.support.versions import series_of
from tritoncheck.targets.releases import RELEASES

CHECK = "def test_it(triton):\n    assert triton.version\n"
DECLARED = {
    "brought": "affects='>=2.65', impact='leak', concerns=['python_models', 'grpc']",
    "brought_worse": "affects='>=2.70,<2.71', impact='crash', concerns=['python_models', 'ensembles']",
    "fixed": "affects='<2.70', impact='hang', concerns=['http']",
    "kept": "affects=''",
    "long_gone": "affects='<2.62'",
    "came_and_went": "affects='>=2.64,<2.66'",
    "in_vllm": "affects={'vllm': '>=2.63'}",
}


@pytest.fixture
def listed(project, monkeypatch):
    for name, declared in DECLARED.items():
        project.case(f"my_{name}", CHECK, declared)
    project.case("my_two", f"{CHECK}@affects('<2.71')\n{CHECK.replace('test_it', 'test_later')}", "affects='<2.63'")
    project.case("my_new_feature", f"@needs(since='2.66')\n{CHECK}", "affects=''")
    project.model("echo")
    monkeypatch.chdir(project.folder)

    def invoke(arguments, code=0):
        result = CliRunner().invoke(main, ["list", *arguments.split()])
        assert result.exit_code == code, result.output
        return result.output

    return invoke


def sections(output):
    blocks = (block.strip("\n").partition("\n") for block in output.split("\n\n"))
    return {title: found for title, _, rest in blocks if (found := re.findall(r"^(.) my_(\S+)", rest, re.M))}


def test_an_upgrade_is_split_by_change_worst_first_and_marked(listed):
    output = listed("my_ --triton 26.06 --from 25.10 --model-repository models")
    assert sections(output) == {
        "Brings": [(" ", "brought_worse"), ("*", "brought"), ("?", "in_vllm"), ("?", "new_feature")],
        "Fixes": [("?", "fixed"), ("?", "two.it")],
        "Keeps": [("?", "kept"), ("?", "two.later")],
    }
    assert "brings 4 known bugs, fixes 2 and keeps 2" in output and "It is not a test" in output
    assert re.search(r"my_brought_worse .*\(fixed in 26\.07\)", output)
    assert re.search(r"my_kept .*no fix known, last seen on 2\.51", output)
    assert "No case has run on a release after 2.51" in output


@pytest.mark.parametrize(
    ("given", "name"), [("99.01", "99.01"), ("tritonserver:99.01-vllm-python-py3", "99.01"), ("3.0", "Triton 3.0")]
)
def test_a_release_newer_than_the_table_gets_the_newest_record_and_a_note(listed, given, name):
    newest = max(SERVER_VERSIONS)
    output = listed(f"my_ --triton {given} --from 25.10")
    assert sections(output) == sections(listed(f"my_ --triton {newest} --from 25.10"))
    assert f"to {name}: brings" in output
    assert f"{name} is newer than this tritoncheck, so the record of {newest} (Triton" in output


def test_the_fixes_of_26_09_are_on_record(listed):
    output = listed("shm_left --triton 26.12 --from 26.08")
    assert "to 26.12 (Triton 2.76): brings 0 known bugs, fixes 1 and keeps 0" in output and "fixed in 26.09" in output


def test_going_back_brings_what_the_upgrade_fixed(listed):
    assert sections(listed("my_ --triton 2.62 --from 2.70"))["Brings"] == [(" ", "fixed"), (" ", "two.it")]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("--triton 26.06", True),
        ("--triton nvcr.io/nvidia/tritonserver:26.06-vllm-python-py3", True),
        ("--triton nvcr.io/nvidia/tritonserver:26.06-py3", False),
        ("--triton 26.06-trtllm-python-py3", False),
        ("--triton registry:5000/ours:26.06-py3", True),
        ("--triton 26.06-py3 --from 26.01", False),
    ],
)
def test_the_suffix_tells_the_engines(listed, arguments, shown):
    assert ("only with vllm" in listed(f"my_ {arguments}")) == shown


def test_the_policys_repositories_and_the_flags_count(listed, project):
    project.case("my_polling", CHECK, "affects='', concerns=['python_models', 'model_control']")
    project.write("tritoncheck.toml", '[signoff]\nrepositories = ["models"]')
    assert "\n  my_polling" in listed("--triton 26.06")
    project.write("tritoncheck.toml", 'model_repository = "models"\n[server]\nflags = ["--model-control-mode=poll"]')
    assert "\n* my_polling" in listed("--triton 26.06")


def test_words_narrow_the_list_and_checks_show_how_a_range_is_known(listed):
    output = listed("my_ crash --checks")
    assert re.findall(r"^  (\w+) +crash", output, re.M) == ["my_brought_worse"]
    assert "range: from 2.70 (neither seen nor cited), fixed in 2.71 (neither seen nor cited)" in output
    assert "range: fixed in 2.43 (seen)" in listed("float_parameter --checks")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--triton 27.13", "Nothing is on record about 27.13"),
        ("--triton 26.06 --from 22.12-py3", "Nothing is on record about 22.12"),
        ("--triton 2.7", "Nothing is on record about Triton 2.7."),
        ("--triton tritonserver:latest", "Cannot tell which release"),
        ("--triton= ", "Cannot tell which release"),
        ("--triton 26.06 --from=", "Cannot tell which release"),
        ("--triton 26.06-py3-sdk", "has no Triton server"),
        ("--from 25.10", "Add --triton"),
        ("--triton 26.06 --model-repository absent", "does not exist"),
        ("--triton 26.06 --model-repository models/echo", "is one model"),
        ("no_such_word", "No case matches"),
    ],
)
def test_what_cannot_be_answered_is_refused(listed, arguments, complaint):
    assert complaint in listed(arguments, code=2)


def test_the_table_agrees_with_the_embedded_releases_and_has_the_patch_release():
    assert {series_of(SERVER_VERSIONS[wheel["ngc"]]) for wheel in RELEASES.values()} == set(RELEASES)
    assert [read_release(tag).version for tag in ("25.06", "25.07", "25.08")] == ["2.59.0", "2.59.1", "2.60.0"]
    assert str(read_release("v2.59.1")) == "25.07 (Triton 2.59.1)"


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.sampled_from([*"0259.:-@/ v", "26.06", "2.70", "py3", "sha256", "٢"]), max_size=6).map("".join))
def test_any_name_gives_a_known_release_or_a_plain_refusal(name):
    with suppress(BadInput):
        assert series_of(read_release(name).version) in map(series_of, SERVER_VERSIONS.values())


def test_configs_are_read_without_grpc_and_with_the_clients_own_classes():
    program = (
        "import sys; from tritoncheck.models.config import parse_config; config = parse_config('name: \"a\"');"
        "assert 'grpc' not in sys.modules; import tritonclient.grpc as client;"
        "assert type(config) is client.model_config_pb2.ModelConfig;"
        "assert client.service_pb2.ModelConfigResponse(config=config).config.name == 'a'"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
