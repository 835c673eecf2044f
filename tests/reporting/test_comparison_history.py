"""The history of comparisons follows their answers, which know more than the candidate's checks do."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from differences.stored import MIB, Model, growing, write_comparison
from reporting.records import entry, write

from tritoncheck.cli import main
from tritoncheck.record.run_search import run_folders
from tritoncheck.reporting.nights import read_nights

OTHER_OUTPUTS = [{"y": [1.0, 2.0]}, {"y": [3.0, 5.0]}]


@pytest.fixture
def night(signoff):
    def night(number, candidate, production=None):
        return signoff(write_comparison(Path(f"nights/{number}"), [production or Model()], [candidate], night=number))

    return night


def report(*arguments):
    done = CliRunner().invoke(main, ["report", *(arguments or ["nights"])], catch_exceptions=False)
    return done.exit_code, done.output


def history():
    return read_nights(run_folders([Path("nights")]), Path("merged"))[1]


def test_a_night_whose_outputs_differ_is_red_though_every_check_passed(night):
    night(0, Model())
    night(1, Model(outputs=OTHER_OUTPUTS))
    code, output = report()
    assert code == 1 and "NO-GO: 4 passed" in output and "m (version 1): answers, y:" in output
    assert ElementTree.parse("reports/merged/junit.xml").getroot().get("failures") == "1"
    assert [trend.name for trend in history().newly_failing] == ["answers[m:1]"]
    night(2, Model())
    assert report()[0] == 0 and [each.answer.answer for each in history().compared] == ["GO", "NO-GO", "GO"]


def test_a_failure_that_production_has_too_leaves_the_night_green_but_another_run_may_not(night):
    leaking = Model(holdings=growing(MIB), verdicts={"model_leaks": "failed"})
    assert night(0, leaking, leaking).answer == "GO" and report()[0] == 0
    write(Path("nights/corpus"), entry("a.x", "failed"))
    assert report()[0] == 1


def test_the_worst_answer_of_a_night_stands(night):
    night(0, Model(samples="others"))
    night(0.1, Model())
    code, output = report()
    assert code == 1 and "INCOMPLETE: " in output


@pytest.mark.parametrize("left", [None, "{", "of another night"])
def test_a_comparison_without_its_own_answer_is_red(night, left):
    other = night(0, Model())
    night(1, Model())
    saved = Path("nights/1/signoff.json")
    saved.unlink()
    if left:
        saved.write_text(left if left == "{" else json.dumps(other.saved))
    code, output = report()
    assert code == 1 and "No answer: 4 passed" in output


def test_a_comparison_that_was_stopped_before_the_candidates_run_is_red(night):
    night(0, Model())
    night(1, Model())
    Path("nights/1/signoff.json").unlink()
    shutil.rmtree("nights/1/candidate/models")
    code, output = report()
    assert code == 1 and "No answer" in output


def test_parts_that_were_signed_off_together_have_that_answer(signoff):
    for number, (first, second) in enumerate([("passed", "unplanned"), ("unplanned", "passed")]):
        part = [entry("a.x", first), entry("b.x", second)]
        corpus = {"model_repository": None, "repository_digest": None}
        folder = write_comparison(Path(f"nights/0/{number}"), part, part, there=corpus, here=corpus, repositories=None)
        assert signoff(folder).answer == "INCOMPLETE"
    assert report()[0] == 1
    assert signoff("nights/0").answer == "GO" and report()[0] == 0


def test_a_runs_own_reports_stay_about_its_checks(night):
    night(0, Model(outputs=OTHER_OUTPUTS))
    assert report("nights/0/candidate/models")[0] == report("nights/0/production")[0] == 0
    assert report("nights/0")[0] == 1


def test_whatever_has_figures_is_followed_and_drawn(night):
    for number in range(3):
        saved = night(number, Model(answers={"host_bytes": (100 + number) * MIB})).saved
        latency = next(each for each in saved["differences"] if each["aspect"] == "latency")
        saved["differences"].append(latency | {"aspect": "unheard_of"})
        Path(f"nights/{number}/signoff.json").write_text(json.dumps(saved))
    values = {trend.name: trend.values for trend in history().measures}
    assert values["memory.host[m:1]"] == [(0, 100, 100), (1, 100, 101), (2, 100, 102)]
    assert values["unheard_of[m:1]"] == values["latency[m:1]"] == [(place, 10, 10) for place in range(3)]
    report()
    assert 'aria-label="unheard_of[m:1]"' in Path("reports/merged/index.html").read_text()
    assert "unheard_of" in Path("reports/merged/summary.md").read_text().partition("speed and memory")[2]


def test_a_night_that_measured_nothing_does_not_take_the_figures_of_another(night):
    night(0, Model())
    night(1, Model("renamed"))
    report()
    assert "Not measured on the newest night" in Path("reports/merged/index.html").read_text()
    row = next(line for line in Path("reports/merged/summary.md").read_text().splitlines() if "latency" in line)
    assert [cell.strip() for cell in row.split("|")[3:-1]] == ["", "", "10.00", "10.00", "2026-03-01"]
