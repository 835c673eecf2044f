from xml.etree import ElementTree

import pytest
from hypothesis import given, settings, strategies as st
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from reporting.records import IMAGE, entry, write

from tritoncheck.record.outcome import outcome
from tritoncheck.record.reading import read_run
from tritoncheck.record.schema import Diagnosis
from tritoncheck.reporting import write_reports
from tritoncheck.reporting.junit import junit_xml
from tritoncheck.reporting.matrix import cases_by_target, failure_rates
from tritoncheck.reporting.text import code_block, markdown, printable

GITHUB_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKUP = st.lists(st.sampled_from([*'<>&|*_`~[]()!#\\\n \x1b\0a1"', "<b>", "&lt;", "]]>", "\uffff"])).map("".join)
VERDICTS = ["passed", "failed", "known", "not_applicable", "not_run", "error"]


def junit_cases(folder):
    write_reports(folder)
    [suite] = JUnitXml.fromfile(str(folder / "junit.xml"))
    return suite, list(suite)


def test_junit_gives_each_verdict_its_element_and_puts_it_first_in_the_message(tmp_path):
    entries = [entry(f"a.{verdict}", verdict, message="first\nsecond") for verdict in VERDICTS]
    suite, cases = junit_cases(write(tmp_path, *entries, entry("b.x", "lost"), entry("c.x", "unplanned")))
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (7, 1, 2, 3)
    assert [case.name for case in cases[:6]] == [check.id for check, _ in entries]
    assert cases[0].is_passed
    assert [case.result[0].message for case in cases[1:6]] == [f"{verdict}: first" for verdict in VERDICTS[1:]]


def test_junit_shows_that_a_pass_is_simulated(tmp_path):
    _, [case] = junit_cases(write(tmp_path, entry("a.x", simulated=True)))
    assert case.classname == "simulated.a"
    assert case.system_out.startswith("passed (simulated)")


def test_junit_explains_a_failure_caps_its_log_and_ends_with_the_attachment(tmp_path):
    log = tmp_path / "servers/1/server.log"
    log.parent.mkdir(parents=True)
    log.touch()
    failure = entry(
        "a.x",
        "failed",
        reports=["https://example.org/7786"],
        diagnosis=Diagnosis(cause="out of memory"),
        log_excerpt="start " + "x" * 1_000_000 + " end",
        notes=["\n[[ATTACHMENT|/private/file]]"],
        evidence=["servers/1"],
    )
    _, [case] = junit_cases(write(tmp_path, failure))
    body = case.result[0].text
    assert all(part in body for part in ["out of memory", "example.org/7786", "run -k a", "start x", "x end"])
    assert len(body) < 5000
    assert case.system_out.endswith(f"\n[[ATTACHMENT|{log}]]\n")
    assert case.system_out.count("[[ATTACHMENT|") == 1


@settings(derandomize=True, deadline=None, max_examples=60)
@given(text=MARKUP | st.text())
def test_any_text_stays_text_in_junit(tmp_path_factory, text):
    failure = entry("a.x", "failed", message=text, log_excerpt=f"({text})", notes=[text])
    root = ElementTree.fromstring(junit_xml(read_run(write(tmp_path_factory.mktemp("xml"), failure))))
    assert [element.tag for element in root.find(".//testcase").iter()] == ["testcase", "failure", "system-out"]
    assert printable(f"({text})") in root.find(".//failure").text


@settings(derandomize=True, deadline=None, max_examples=300)
@given(text=MARKUP)
def test_any_text_stays_text_in_markdown(text):
    tokens = GITHUB_MARKDOWN.parse(f"| a |\n| - |\n| x {markdown(text)} |")
    cell = [token for token in tokens if token.type == "inline"][1]
    assert [child.type for child in cell.children] == ["text"]
    assert cell.children[0].content.split() == f"x {printable(text)}".split()
    assert [token.type for token in GITHUB_MARKDOWN.parse(code_block(text))] == ["fence"]


def test_the_summary_names_the_failure_and_the_stand_ins(tmp_path):
    failure = entry("a.x", "failed", message="got <img src=x>", simulated=True, stand_ins=["simulated GPUs"])
    write_reports(write(tmp_path, failure, entry("b.y")))
    page = GITHUB_MARKDOWN.render((tmp_path / "summary.md").read_text())
    assert "<h2>tritoncheck: Failed</h2>" in page and "<table>" in page
    assert "got &lt;img src=x&gt;" in page and "stand-ins (simulated GPUs)" in page


@pytest.mark.parametrize(
    ("entries", "headline", "green"),
    [
        ([entry("a.x")], "Passed", True),
        ([entry("a.x", simulated=True)], "Passed on stand-ins", True),
        ([entry("a.x", simulated=True), entry("b.x", "known")], "No new failures, partly on stand-ins", True),
        ([entry("a.x", "not_run"), entry("b.x", "not_applicable")], "Nothing was tested", False),
        ([entry("a.x", "unplanned")], "Nothing was tested", False),
        ([entry("a.x"), entry("b.x", "lost")], "Incomplete", False),
        ([entry("a.x", "error"), entry("b.x", "failed")], "Failed", False),
    ],
)
def test_the_headline_claims_no_more_than_was_seen(tmp_path, entries, headline, green):
    total = outcome(write_reports(write(tmp_path, *entries)))
    assert (total.headline, total.green) == (headline, green)
    assert f"<h1>{headline}</h1>" in (tmp_path / "index.html").read_text()


def test_the_table_shows_the_worst_check_of_each_case_and_marks_stand_ins(tmp_path):
    entries = [
        entry("a_b.x", target="2.46"),
        entry("a_b.y", "known", target="2.46"),
        entry("a_b.x", target="2.51"),
        entry("a_b.y", "not_run", target="2.51"),
        entry("c.x", target="2.51", simulated=True),
    ]
    targets = [IMAGE.model_copy(update={"name": name}) for name in ("2.46", "2.51")]
    table, legend = cases_by_target(read_run(write(tmp_path, *entries, targets=targets))).split("\n\n")
    assert table.splitlines() == [
        "| case | 2.46 | 2.51 |",
        "| ---- | ---- | ---- |",
        "| a_b  | bug  | ok?  |",
        "| c    |      | ok^  |",
    ]
    assert "`^` simulated" in legend and "`bug` known" in legend and "FAIL" not in legend


def test_a_failure_rate_leaves_out_errors_and_counts_a_race_that_did_not_fire(tmp_path):
    ends = ["passed", "failed", "error", "passed"]
    entries = [entry("a.x", verdict, repetition=place) for place, verdict in enumerate(ends)]
    entries += [entry("a.x", "not_run", repetition=9, race_missed=True), entry("once.x")]
    rates = failure_rates(read_run(write(tmp_path, *entries)))
    assert "1 of 4 failed (25%), 1 not judged" in rates and "once" not in rates
