"""The public page, the private one and the terminal's answer, from stored comparisons."""

import html
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from differences.stored import Model, write_comparison

from tritoncheck.differences.difference import Compared, Difference
from tritoncheck.record.schema import ServerSetup
from tritoncheck.signoff import pictures
from tritoncheck.signoff.table import TableRow
from tritoncheck.signoff.trail import from_here

WITH_SAMPLES = dict.fromkeys(["there", "here"], {"setup": ServerSetup(requests_hash="1")})  # noqa: RUF024
OTHER = [{"y": [1.0, 2.0]}, {"y": [3.0, 7.03125]}]
NAMES = [f"m{number:02}" for number in range(14)]


def saying(text):
    return [{"y": np.array([text], object)}]


def page(name="index.html"):
    return Path("out", name).read_text()


def test_both_answers_are_on_the_private_page_as_text_and_nowhere_else(compared):
    refusing = Model("r", outputs=[{"y": [1.0, 2.0]}, {}], errors={1: "no <i>Jane</i>"})
    before = [Model("n"), Model("r"), Model("s", outputs=saying(b"dear Joan"))]
    done = compared(
        before, [Model("n", outputs=OTHER), refusing, Model("s", outputs=saying(b"dear <img>"))], **WITH_SAMPLES
    )
    private = page("private/index.html")
    assert "<td>4.0</td><td>7.03125</td><td>+3.03</td>" in private
    assert "y: float64 [2]: 3.0, 4.0" in private and "no &lt;i&gt;Jane" in private
    assert "dear <mark>Joan</mark>" in private and "<mark>&lt;img&gt;</mark>" in private
    assert private.count("<pre>x: &lt;input 2&gt;</pre>") == 2  # for other values, and for a refusal
    assert "<img" not in private and "<i>" not in private and "[private" not in private
    public = done.output + "".join(map(page, ["index.html", "junit.xml", "signoff.json", "signoff.md"]))
    assert not re.search(r"7\.03|3\.03|Jane|Joan|input 2|img&gt;|<img>", public)


def test_with_made_up_samples_one_page_has_it_all(compared):
    compared([Model()], [Model(outputs=OTHER)])
    assert "<td>7.03125</td>" in page() and not Path("out/private").exists()


def test_a_sample_that_is_not_a_number_hides_no_other(compared):
    done = compared([Model()], [Model(outputs=[{"y": [1.0, np.nan]}, OTHER[1]])])
    assert "It differs in 2 of 2 samples" in done.said and "A dashed bar is NaN" in page()


def test_each_side_has_its_own_command_with_a_name_that_holds_in_any_checkout(compared):
    def asked(outputs, rerun):
        return [
            Model(
                outputs=outputs,
                verdicts={"model_ready": ("passed", {"rerun": rerun}), "model_answers": ("passed", {"rerun": rerun})},
            )
        ]

    old, new = "tritoncheck run --triton old --soak 1m -k x", "tritoncheck run --triton new --model-repository 'a; b'"
    compared(asked(Model().outputs, old), asked(OTHER, new))
    assert re.findall(r'"command">tritoncheck send (.*?)<', html.unescape(page())) == [
        "m:1 samples.jsonl:2 --triton old",
        "m:1 samples.jsonl:2 --triton new --model-repository 'a; b'",
    ]
    assert from_here(f"{Path.cwd()}/samples/a.json, sample 2") == "samples/a.json, sample 2"


def test_links_to_the_logs_hold_when_the_folder_is_moved(signoff):
    evidence = {
        "model_answers": ("passed", {"evidence": ["servers/a"]}),
        "model_leaks": ("passed", {"evidence": ["servers/b"]}),
    }
    folder = write_comparison(Path("out"), [Model(verdicts=evidence)], [Model(verdicts=evidence)], **WITH_SAMPLES)
    places = [f"{side}/models/{own}" for side in ("production", "candidate") for own in ("servers/a", "private/a")]
    for place in [*places, "rounds/candidate-1"]:
        (folder / place).mkdir(parents=True)
        (folder / place / "server.log").write_text(place)
    signoff(folder)
    shutil.move(folder, "moved")
    for name, own in (("moved/index.html", "servers/a"), ("moved/private/index.html", "private/a")):
        links = re.findall(r'href="([^"]*server.log)"', Path(name).read_text())
        logs = [(Path(name).parent / unquote(link)).read_text() for link in links]
        assert logs == [f"production/models/{own}", f"candidate/models/{own}", "rounds/candidate-1"]


def test_many_models_that_fared_alike_share_a_row_and_a_line(compared):
    after = [
        *map(Model, NAMES[:-2]),
        Model(NAMES[-2], verdicts={"model_leaks": "error"}),
        Model(NAMES[-1], outputs=OTHER),
    ]
    done = compared(list(map(Model, NAMES)), after)
    assert done.output.splitlines()[2] == "Worse than in production:" and len(done.output.splitlines()) < 60
    assert "m13: worse in answers; otherwise the same; every check passed." in done.said
    assert "and 6 more: the same in all that was compared; every check passed." in done.said
    assert "first_response of all 14 models: it does not stream." in done.said
    table = page().partition('class="models"')[2].partition("</table>")[0]
    assert table.count("<tr>") == 4 and table.index("m13") < table.index("m12") < table.index("Each of 12 models")


def test_what_is_wrong_with_many_models_does_not_hide_what_is_wrong_with_one(compared):
    names = [*NAMES, "x", "y", "z"]
    after = [Model(name, outputs=OTHER, seconds=1 if name == "z" else 0.01) for name in names]
    done = compared(list(map(Model, names)), after)
    assert "z (version 1): latency: 10" in done.said and "And 10 more, in m07" in done.said
    assert not done.paste and page().count("[[waivers]]") == 18 and page("signoff.md").count("answers, y: beside") == 17


@pytest.mark.parametrize(
    ("errors", "heights"), [([0, 2, -1], [-57, 28]), ([1e308, 1e-300], [-57, -1]), ([0, None], [])]
)
def test_a_bar_goes_up_for_a_larger_value_and_none_vanishes(errors, heights):
    assert list(map(int, re.findall(r"v(-?\d+)", pictures.error_bars(errors).finite))) == heights


def test_a_waived_difference_does_not_hide_an_unknown_one_in_its_cell():
    def found(state, **fields):
        return Difference(of=Compared(name="m"), aspect="answers", state=state, text="", **fields)

    waived, unknown, changed = found("worse", waived="for now"), found("unknown"), found("changed")
    assert TableRow(waived.of, None, [waived, unknown]).cell("answers") is unknown
    assert TableRow(waived.of, None, [changed, waived]).cell("answers") is waived
