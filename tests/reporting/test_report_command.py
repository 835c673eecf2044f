from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from reporting.records import IMAGE, NEXT_IMAGE, entry, write

from tritoncheck.cli import main
from tritoncheck.record.schema import Shard

MERGED = Path("reports/merged")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def junit_totals(folder=MERGED):
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    return [int(suite.get(name)) for name in ("tests", "failures", "errors")]


def shard(index, verdict="passed", name=None, cases="ab", **run):
    """Shard 1 of 2 owns the first case, and shard 2 the second."""
    entries = [
        entry(f"{case}.x", verdict if owner == index else "unplanned", shard=owner, evidence=["servers/1"])
        for owner, case in enumerate(cases, start=1)
    ]
    return write(Path("shards", name or str(index)), *entries, shard=Shard(index=index, count=2), **run)


def test_rebuilds_a_killed_run_in_place_and_leaves_its_record_alone():
    folder = write(Path("run"), entry("a.x"), entry("b.x"), finished=None)
    torn = (folder / "results.jsonl").read_bytes()[:-40]
    (folder / "results.jsonl").write_bytes(torn)
    done = report(folder)
    assert done.exit_code == 1 and "line 2 is torn" in done.output
    assert junit_totals(folder) == [2, 0, 1]
    assert (folder / "results.jsonl").read_bytes() == torn


def test_the_table_option_writes_nothing():
    folder = write(Path("run"), entry("a.x"))
    done = report("--table", folder)
    assert done.exit_code == 0 and done.output.startswith("| case |")
    assert len(list(folder.iterdir())) == 2 and not MERGED.exists()


def test_an_empty_folder_gets_one_message():
    Path("empty").mkdir()
    done = report("empty")
    assert (done.exit_code, done.output) == (2, "Error: empty is not a run's folder: it has no run.json.\n")


def test_shards_merge_into_one_report():
    shard(1), shard(2)
    assert report("shards").exit_code == 0
    assert junit_totals() == [2, 0, 0]


def test_a_failure_in_one_shard_fails_the_merge_and_links_to_its_evidence():
    assert report(shard(1), shard(2, "failed"), "--report-dir", "out").exit_code == 1
    assert junit_totals(Path("out")) == [2, 1, 0]
    assert 'href="./../shards/2/servers/1/server.log"' in Path("out/index.html").read_text()


def test_the_checks_of_a_missing_shard_are_errors_only_in_the_merged_report():
    done = report(shard(1))
    assert done.exit_code == 1 and "Shard 2/2 is missing" in done.output
    assert junit_totals() == [2, 0, 1]
    assert junit_totals(Path("shards/1")) == [1, 0, 0]


def test_a_shard_that_never_started_does_not_cost_the_others_their_report():
    done = report(shard(1), "shards/2")
    assert done.exit_code == 1 and "shards/2 does not exist" in done.output
    assert junit_totals() == [2, 0, 1]


@pytest.mark.parametrize(
    ("others", "message"),
    [
        (lambda: [shard(2), shard(2, name="again")], "Shard 2/2 is doubled"),
        (lambda: [shard(2), Path("shards/2")], "Shard 2/2 is doubled"),
        (lambda: [shard(2, targets=[NEXT_IMAGE])], "from another image"),
        (lambda: [shard(2, fault="stall")], "--fault stall"),
        (lambda: [shard(2, cases="cb")], "selected different checks"),
        (lambda: [shard(2, night=1)], "Shard 1/2 is missing"),
        (lambda: [write(Path("third"), entry("b.x"), shard=Shard(index=2, count=3))], "2 or 3"),
    ],
)
def test_shards_that_do_not_fit_together_are_red_in_every_report(others, message):
    done = report(shard(1), *others())
    assert done.exit_code == 1 and message in done.output
    assert junit_totals()[2] == 1
    assert all(message in (MERGED / name).read_text() for name in ("index.html", "summary.md"))


def test_a_pass_on_another_node_does_not_cancel_that_nights_failure():
    first, second = write(Path("one"), entry("a.x", "failed")), write(Path("two"), entry("a.x"), night=0.1)
    assert report(first, second).exit_code == 1
    assert junit_totals() == [1, 1, 0]


def test_each_nights_shards_are_one_night_of_history():
    for night, verdict in enumerate(["failed", "passed"]):
        shard(1, name=f"{night}-1", night=night), shard(2, verdict, name=f"{night}-2", night=night + 0.1)
    done = report("shards")
    assert done.exit_code == 0 and "fixed on 2026-03-02" in done.output
    assert "History of 2 nights" in (MERGED / "index.html").read_text()


def nights(story, same_image=False):
    """A night for each letter: passed, failed, error, or a simulated pass."""
    verdicts = {"p": "passed", "f": "failed", "e": "error", "s": "passed"}
    for night, letter in enumerate(story):
        image = IMAGE if same_image else IMAGE.model_copy(update={"name": f"t:{night}", "digest": f"sha256:{night}"})
        result = entry("a.x", verdicts[letter], target=image.name, simulated=letter == "s")
        write(Path("nights", f"n{99 - night}"), result, night=night, targets=[image])
    done = report("nights")
    [row] = [line for line in done.output.splitlines() if line.startswith("| a.x")]
    return [cell.strip() for cell in row.split("|")[2:5]]


@pytest.mark.parametrize(
    ("story", "status", "failed", "first"),
    [
        ("ppff", "failing since 2026-03-03 (n97)", "2 of 4", "2026-03-03 (n97)"),
        ("pfef", "failing since 2026-03-02 (n98)", "2 of 3", "2026-03-02 (n98)"),
        ("pfsf", "failing since 2026-03-02 (n98)", "2 of 3", "2026-03-02 (n98)"),
        ("pffpp", "fixed on 2026-03-04 (n96)", "2 of 5", "2026-03-02 (n98)"),
        ("pfpp", "flaky", "1 of 4", "2026-03-02 (n98)"),
        ("ffpff", "flaky", "4 of 5", "2026-03-01 (n99)"),
    ],
)
def test_history_tells_a_break_from_a_flake_although_the_tag_changes_nightly(story, status, failed, first):
    assert nights(story) == [status, failed, first]


def test_each_embedded_release_has_its_own_history():
    for night, (name, verdict) in enumerate([("2.51", "known"), ("2.41", "passed")]):
        release = IMAGE.model_copy(update={"name": name, "kind": "embedded"})
        write(Path("nights", name), entry("a.x", verdict, target=name), night=night, targets=[release])
    assert "| a.x on 2.51 | failing since" in report("nights").output


def test_a_failure_that_comes_and_goes_on_one_image_is_flaky():
    assert nights("pffpp", same_image=True)[0] == "flaky"
