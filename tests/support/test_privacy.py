"""The user's samples reach nothing public, whichever way a model gives them back."""

import ast
import json
import re
import stat

import numpy as np
import pytest
from comparing.comparisons import UNTIMED, WIDE_LIMITS
from hypothesis import given, settings, strategies
from projects import CHECKOUT
from tensor_models import write_model

from tritoncheck.support import privacy

CUSTOMER, CARD = "Wilhelmina", 4929173
TEXT = 'input { name: "x" data_type: TYPE_STRING dims: 1 } output { name: "y" data_type: TYPE_STRING dims: 1 }'
PROMPTED = """
input [{ name: "text_input" data_type: TYPE_STRING dims: 1 }, { name: "max_tokens" data_type: TYPE_INT32 dims: 1 }]
output { name: "text_output" data_type: TYPE_STRING dims: 1 }
"""
OWN = ("--model-repository", "models", "--gpus", "none")


def give_samples(project, *models, value=CUSTOMER):
    project.write("samples.json", json.dumps({"data": [{"x": [value]}]}))
    project.write("tritoncheck.toml", "[requests]\n" + "".join(f'{name} = "samples.json"\n' for name in models))


def texts_in(folder, *, private):
    files = [file for file in folder.rglob("*") if file.is_file() and ("private" in file.parts) == private]
    return "\n".join(file.read_bytes().decode(errors="replace") for file in files).lower()


def assert_kept_private(ran, folder, secret=CUSTOMER):
    assert secret.lower() not in ran.output.lower() + texts_in(folder, private=False)
    assert secret.lower() in texts_in(folder, private=True)
    for private in folder.rglob("private"):
        assert stat.S_IMODE(private.stat().st_mode) == 0o700
        assert all(file.stat().st_mode & 0o077 == 0 for file in private.rglob("[!.]*"))


def test_an_error_a_log_line_and_a_crash_that_quote_a_sample(project):
    write_model(project, "refuses", "raise ValueError(x[0].upper())", TEXT)
    write_model(project, "tires", "kept.append(1)\nassert len(kept) < 4, x[0]\nreturn x", TEXT)
    crash = "pb.Logger.log_error(f'RuntimeError: {x}'); os.kill(os.getppid(), 11); time.sleep(9)"
    write_model(project, "z_crashes", crash, TEXT)
    give_samples(project, "refuses", "tires", "z_crashes")
    ran = project.run(*OWN, "-k", "model_answers or model_under_load or model_survives")
    assert_kept_private(ran, ran.folder)
    assert (
        "wanted an answer to" in ran.output
        and "samples.json, sample 1, but got the error: [see private/]" in ran.output
    )
    details = re.search(r"is in (private/\S+\.txt)", ran.output)[1]
    assert CUSTOMER.upper() in (ran.folder / details).read_text()


def test_a_load_that_fails_is_still_explained_in_public(project):
    write_model(project, "m", config=TEXT).write_text("import absent_package")
    give_samples(project, "m")
    assert "absent_package" in (project.run(*OWN, "-k", "model_ready").folder / "junit.xml").read_text()


def test_what_the_users_own_case_says(project):
    write_model(project, "m", "return x", TEXT)
    give_samples(project, "m")
    checks = f"""
        def reply(triton):
            return triton.serve().infer("m", {{"x": ["{CUSTOMER[:4]}" "{CUSTOMER[4:]}"]}})["y"][0]

        @needs(repository="only")
        def test_asserts(triton):
            text = reply(triton)
            print(text)
            __import__("tritoncheck").note(text)
            assert text == "other"

        @needs(repository="only")
        def test_slips(triton):
            assert int(reply(triton))

        @needs(repository="only")
        def test_gives_up(triton):
            raise NotRun(reply(triton))
    """
    project.case("ours", checks)
    ran = project.run(*OWN, "-k", "ours", "-rA")
    assert ran.verdicts == {"asserts": "failed", "slips": "error", "gives_up": "not_run"}
    assert_kept_private(ran, ran.folder)


def test_outputs_that_differ_are_compared_in_private(project):
    ids = TEXT.replace("TYPE_STRING", "TYPE_FP32")
    write_model(project, "m", "return x * (2 if NEW else 1)", ids)
    give_samples(project, "m", value=CARD)
    settings = project.folder / "tritoncheck.toml"
    settings.write_text(f"{settings.read_text()}\n{WIDE_LIMITS}")
    ran = project.command("compare", "2.46", "2.51", *OWN, "-k", "model_answers", "--report-dir", "out")
    out = project.folder / "out"
    assert ran.code == 1
    assert_kept_private(ran, out, f"{CARD:.7g}")
    assert str(CARD) not in texts_in(out, private=False)
    holding_it = [file for file in out.rglob("*") if file.is_file() and np.float32(CARD).tobytes() in file.read_bytes()]
    assert holding_it and all("private" in file.parts for file in holding_it)


def test_prompts_and_replies_of_a_text_model(project):
    reply = "pb.get_input_tensor_by_name(request, 'text_input').as_numpy()[0]"
    code = write_model(project, "m", f"said = {reply}\nreturn np.array([said[::1 if NEW else -1]], object)", PROMPTED)
    code.write_text(code.read_text().replace('"y"', '"text_output"'))
    prompts = "".join(f'[[prompts]]\nprompt = "{CUSTOMER} owes {n} euros"\n' for n in range(3))
    project.write("tritoncheck.toml", prompts + f'[[prompts]]\nprompt = "Who?"\nanswer = "{CUSTOMER}"\n')
    ran = project.run(*OWN, "-k", "model_answers or repeated_tokens")
    assert "for prompt 4: wanted [see private/]" in ran.output
    assert_kept_private(ran, ran.folder)

    project.write("tritoncheck.toml", prompts + UNTIMED)
    ran = project.command("compare", "2.46", "2.51", *OWN, "-k", "model_answers", "--report-dir", "out")
    assert ran.code == 1
    assert_kept_private(ran, project.folder / "out")


@pytest.mark.parametrize(
    "settings_file",
    [
        f'[requests.m]\nx = ["{CUSTOMER}", 2, 3, 4]',
        f'[[prompts]]\nprompt = "{CUSTOMER}"\nanswer = "a"\n[[prompts]]\nprompt = "{CUSTOMER}"\nanswer = "b"',
    ],
)
def test_a_sample_that_is_refused_is_not_quoted(project, settings_file):
    write_model(project, "m")
    project.write("tritoncheck.toml", settings_file)
    ran = project.run(*OWN)
    assert ran.code == 4 and CUSTOMER not in ran.everything_written


@settings(derandomize=True, max_examples=100)
@given(strategies.lists(strategies.text(), min_size=1, max_size=4))
def test_a_message_is_revealed_whole_and_its_public_form_does_not_depend_on_what_was_said(said):
    privacy.reset()
    privacy.withhold()
    message = " and ".join(map(privacy.private, said))
    assert privacy.revealed(privacy.private(message)) == " and ".join(said)
    assert privacy.public(message) == " and ".join([privacy.WITHHELD] * len(said))


def test_no_message_holds_an_error_or_a_reply_as_it_came():
    packages = ("authoring", "judges", "own_models", "text", "signoff")
    bare = [
        f"{file.name}:{node.lineno}"
        for package in packages
        for file in (CHECKOUT / "harness/tritoncheck" / package).glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.FormattedValue)
        and re.fullmatch(r"(answer|answered|reply|response|completion|exchange)\.(error|text)", ast.unparse(node.value))
    ]
    assert not bare
