"""A text model on a real Triton gets what the user gave it."""

import shutil

from projects import CHECKOUT

NOTE_EACH_REQUEST = """
        with open("{}", "a") as seen:
            print(__file__.split("/")[-3], prompt, length, file=seen)
        last ="""


def test_prompts_and_generate_bodies_are_sent_and_the_run_says_how_it_read_them(project):
    seen = project.write("seen.txt", "")
    for name in ("prompted", "whole"):
        code = (
            shutil.copytree(CHECKOUT / "examples/repository/counter", project.folder / "models" / name) / "1/model.py"
        )
        code.write_text(code.read_text().replace("\n        last =", NOTE_EACH_REQUEST.format(seen)))
    project.write("samples/prompted.txt", "Alice has 7\r\n\r\nBob has 70\r\n")
    project.write("samples/whole/body.json", '{"text_input": "Carol has 9", "parameters": {"max_tokens": 5}}')
    ran = project.run("--model-repository", "models", "--samples", "samples", "-k", "model_answers")
    assert ran.code == 0 and [result["verdict"] for result in ran.results] == ["passed"] * 2
    assert {"prompted Alice has 7 24", "prompted Bob has 70 24", "whole Carol has 9 5"} <= set(
        seen.read_text().split("\n")
    )
    said = ran.output.replace(f"{project.folder}/", "")
    assert "prompted: 2 samples in samples/prompted.txt, read as prompts." in said
    assert "whole: 1 sample in samples/whole, from reading body.json as inputs by name" in said
    assert "Alice" not in said and "Carol" not in said
