"""With dozens of known bugs, every report leads with what is new, and folding loses nothing."""

import re
from pathlib import Path

import pytest
from reporting.records import NEXT_IMAGE, entry, stock_release, write
from targets.test_unfit_targets import install  # noqa: F401

from tritoncheck.pytest_plugin.terminal import summarise
from tritoncheck.record.outcome import outcome, triage
from tritoncheck.record.reading import read_run
from tritoncheck.record.run_search import run_folders
from tritoncheck.reporting.failure_lines import failure_lines
from tritoncheck.reporting.job_summary import summary_markdown
from tritoncheck.reporting.junit import junit_xml
from tritoncheck.reporting.nights import read_nights
from tritoncheck.reporting.page import page_html
from tritoncheck.settings.file import Settings
from tritoncheck.signoff import render
from tritoncheck.signoff.page import signoff_html
from tritoncheck.signoff.reading import read_runs
from tritoncheck.signoff.signing import sign_off

USED = {"features_used": ["ensembles"]}
# New failures, the user's known bugs and the others, each from the worst impact to the mildest.
IN_ORDER = ["new_crash", "new_leak", "known_bug_04", "known_bug_00", "known_bug_09", "known_bug_10"]


def signed(recorded):
    return sign_off(read_runs([recorded.folder], []), Settings(), [])


REPORTS = {
    "terminal": lambda recorded: "\n".join(summarise(recorded, Path())),
    "report": lambda recorded: "\n".join(failure_lines(recorded, triage(recorded))),
    "summary": summary_markdown,
    "page": page_html,
    "sign-off": lambda recorded: render.as_text(signed(recorded)),
    "sign-off's Markdown": lambda recorded: render.as_markdown(signed(recorded)),
    "sign-off's page": lambda recorded: signoff_html(signed(recorded)),
}


@pytest.mark.parametrize("verdict", ["failed", "known"])
@pytest.mark.parametrize("report", REPORTS)
def test_each_report_has_the_same_order_and_every_name(tmp_path, report, verdict):
    text = REPORTS[report](read_run(write(tmp_path, *stock_release(verdict), **USED)))
    assert sorted(IN_ORDER, key=text.index) == IN_ORDER
    assert all(f"known_bug_{n:02}" in text for n in range(40)) and "symptom 07" in text
    assert ("symptom 39" in text) == (report in ("page", "sign-off's Markdown", "sign-off's page"))


def test_folded_bugs_stay_red_and_counted(tmp_path):
    recorded = read_run(write(tmp_path, *stock_release()))
    assert str(outcome(recorded)) == "Failed: 42 failed, 58 passed; of the failed, 2 new and 40 known but not waived"
    assert junit_xml(recorded).count("<failure") == 42


@pytest.mark.parametrize(
    ("fields", "run"),
    [
        ({"symptom": False}, {}),
        ({"engine": "repository"}, {}),
        ({}, {"fault": "stall"}),
        ({}, {"backends": {"a": "b"}}),
    ],
)
def test_what_affects_does_not_speak_of_is_new(tmp_path, fields, run):
    assert triage(read_run(write(tmp_path, entry("a.x", "failed", affected=True, **fields), **run))).new


def test_a_known_bug_hides_no_other_failure_of_its_check(tmp_path):
    known, other = (entry("a.x", "failed", affected=True, repetition=n, symptom=n == 1) for n in (1, 2))
    assert triage(read_run(write(tmp_path, known, other))).new


def test_a_bug_that_the_upgrade_brings_is_not_folded(tmp_path):
    before = [entry("known_bug_39.request_ends"), *stock_release()[:39]]
    baseline = write(tmp_path / "before", *before, targets=[NEXT_IMAGE])
    text = render.as_text(sign_off(read_runs([write(tmp_path / "run", *stock_release())], [baseline]), Settings(), []))
    assert "the baseline does not show:\n  - known_bug_39.request_ends (crash): symptom 39" in text


def test_the_history_folds_known_bugs_but_not_on_the_night_that_one_breaks_a_check(tmp_path):
    write(tmp_path / "first", entry("known_bug_39.request_ends"), entry("new_leak.x"))
    write(tmp_path / "second", *stock_release(), night=1, **USED)
    recorded, history = read_nights(run_folders([tmp_path]), tmp_path / "merged")
    cases = [trend.name.partition(".")[0] for trend in history.newly_failing]
    assert cases == ["known_bug_39", "new_crash", "new_leak"] and len(history.folded) == 31
    assert history.trends[3].name == "known_bug_04.request_ends"
    assert "31 checks failing on known bugs: known_bug_09" in summary_markdown(recorded, history)


@pytest.mark.parametrize(("options", "ci"), [(["-n", "2"], "true"), (["-v"], "")])
def test_pytest_explains_the_new_failure_first_and_many_known_bugs_only_when_asked(project, install, options, ci):  # noqa: F811
    breaks = "def test_x(triton, n):\n    with symptom():\n        assert triton.serve().http('GET', '/v2').status == n"
    project.case("ours_known", f"@pytest.mark.parametrize('n', range(-6, 0))\n{breaks}", "affects='>=2.40'")
    project.case("ours_new", f"@pytest.mark.parametrize('n', [0])\n{breaks}")
    home, env = install()
    ran = project.run("--triton", home, "--gpus", "none", "-k", "ours_", *options, env=env | {"CI": ci})
    explained = re.findall(r"^Rerun: .*(ours_\w+)", ran.output, re.MULTILINE)
    assert explained == ["ours_new", *["ours_known"] * (6 if "-v" in options else 0)]
    assert ran.code == 1 and "failed, 6 checks: ours_known" in ran.output and "= 7 failed" in ran.output
