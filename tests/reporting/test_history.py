"""What counts as a night, and what the history shows first."""

import pytest
from reporting.records import IMAGE, NEXT_IMAGE, entry, write

from tritoncheck.record.run_search import run_folders
from tritoncheck.reporting.job_summary import summary_markdown
from tritoncheck.reporting.nights import read_nights
from tritoncheck.reporting.page import page_html

VERDICTS = {"p": "passed", "f": "failed", "e": "error", "n": "not_run", "-": "unplanned"}


def read(folder):
    return read_nights(run_folders([folder]), folder / "merged")


def stories(folder, **by_case):
    """Writes a night for each letter of each case's story, with a new digest every night."""
    for night, letters in enumerate(zip(*by_case.values(), strict=True)):
        entries = [entry(f"{case}.x", VERDICTS[letter]) for case, letter in zip(by_case, letters, strict=True)]
        image = IMAGE.model_copy(update={"digest": f"sha256:{night}"})
        write(folder / f"n{night}", *entries, night=night, targets=[image])
    return read(folder)


def test_a_corpus_run_and_a_models_run_are_one_night_even_across_midnight(tmp_path):
    for night, verdict in enumerate(["passed", "failed", "failed"]):
        write(tmp_path / f"{night}/corpus", entry("a.x"), night=night - 0.1)
        own = entry("model_ready.x", verdict, model="embed", model_version="1")
        write(tmp_path / f"{night}/models1", own, night=night, model_repository="models")
    recorded, history = read(tmp_path)
    assert len(history.nights) == 3 and len(recorded.results) == 2
    assert [(trend.name, trend.status, len(trend.judged)) for trend in history.trends] == [
        ("model_ready.x[embed:1] in models", "failing since 2026-03-01 (models1)", 3),
        ("a.x", "passing", 3),
    ]


def test_the_runs_of_a_single_night_have_no_history(tmp_path):
    write(tmp_path / "first", entry("a.x"))
    write(tmp_path / "again", entry("a.x"), night=0.2)
    assert read(tmp_path)[1] is None


@pytest.mark.parametrize(
    ("first", "again", "image", "status", "failures"),
    [
        (entry("a.x", "failed"), entry("a.x", "failed"), IMAGE, "newly failing", 1),
        (entry("a.x", "failed"), entry("a.x"), IMAGE, "newly failing (flaky)", 1),
        (entry("a.x", "failed"), entry("a.x"), NEXT_IMAGE, "newly failing", 1),
        (entry("a.x", "error"), entry("a.x"), IMAGE, "passing", 0),
        (entry("a.x", "failed", simulated=True), entry("a.x"), IMAGE, "passing", 0),
    ],
)
def test_a_rerun_belongs_to_its_night(tmp_path, first, again, image, status, failures):
    write(tmp_path / "before", entry("a.x"))
    write(tmp_path / "first", first, night=1)
    write(tmp_path / "again", again, night=1.3, targets=[image])
    [trend] = read(tmp_path)[1].trends
    assert (trend.status, trend.failures, len(trend.judged)) == (status, failures, 2)


def test_what_newly_fails_comes_first(tmp_path):
    told = {"a": "pppp", "b": "ffpp", "c": "pfpp", "d": "ffff", "e": "ppff", "f": "pfpf", "g": "pppf", "h": "---f"}
    recorded, history = stories(tmp_path, **told)
    assert "".join(trend.name[0] for trend in history.trends) == "ghfedcba"
    assert [trend.name for trend in history.newly_failing] == ["g.x", "h.x", "f.x"]
    summary, page = summary_markdown(recorded, history), page_html(recorded, history)
    assert summary.index("### Newly failing: 3 checks\n\n- g.x") < summary.index("### Needs attention")
    assert page.index("Newly failing:") < page.index('<section id="tested">')


def test_an_old_failure_is_not_new_after_a_night_that_did_not_test_it(tmp_path):
    recorded, history = stories(tmp_path, a="fef", b="pfn")
    assert not history.newly_failing and "Newly failing" not in page_html(recorded, history)


def test_a_check_that_no_night_tested_has_no_row(tmp_path):
    _, history = stories(tmp_path, a="nn", b="en", c="pn")
    assert [trend.name for trend in history.trends] == ["c.x"]
