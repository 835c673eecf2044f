import json

import pytest
from hypothesis import given, settings, strategies as st
from reporting.records import entry, write

from tritoncheck.record.reading import read_run
from tritoncheck.record.run_search import run_folders
from tritoncheck.support.errors import BadInput


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "run", entry("a.x"), entry("b.y", "failed"), entry("c.z", "unplanned"))


def verdicts(folder):
    return [result.verdict for result in read_run(folder).results]


def test_a_record_cut_anywhere_keeps_its_whole_lines_and_loses_the_rest(folder):
    results = folder / "results.jsonl"
    content = results.read_bytes()
    first_end = content.index(b"\n")
    for size in [*range(0, len(content) - 1, 13), first_end - 1, first_end, first_end + 1, len(content) - 2]:
        results.write_bytes(content[:size])
        assert verdicts(folder) == ["passed" if size >= first_end else "error", "error"]


def test_a_run_killed_before_its_first_result_is_all_errors(tmp_path):
    folder = write(tmp_path, entry("a.x", "lost"), finished=None)
    (folder / "results.jsonl").unlink()
    [result] = read_run(folder).results
    assert result.verdict == "error" and "killed" in result.message


def test_a_record_saved_on_windows_reads_like_a_clean_one(folder):
    for path in folder.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert verdicts(folder) == ["passed", "failed"]
    assert not read_run(folder).damage


def test_a_line_separator_in_a_message_does_not_split_its_result(tmp_path):
    assert verdicts(write(tmp_path, entry("a.x", message="one\u2028two\x85three"))) == ["passed"]


def test_a_second_result_never_hides_a_failure(folder):
    with (folder / "results.jsonl").open("a") as results:
        print(entry("b.y")[1].model_dump_json(), file=results)
    assert verdicts(folder) == ["passed", "failed"]
    assert "line 3 is a second result" in read_run(folder).damage[0]


@pytest.mark.parametrize("change", [{"id": "other"}, {"case": "other"}, {"target": "2.46"}, {"run": "another-run"}])
def test_a_foreign_line_does_not_stand_in_for_a_planned_result(tmp_path, change):
    check, result = entry("a.x")
    recorded = read_run(write(tmp_path, (check, result.model_copy(update=change))))
    assert recorded.lost == [check.id]
    assert "not a result that this run planned" in recorded.damage[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda run: run | {"format": 99, "checks": "anything"}, "Upgrade tritoncheck"),
        (lambda run: run | {"format": None}, "no format version"),
        (lambda run: run | {"started": "soon"}, "damaged: started"),
        (lambda run: run | {"started": "2026-03-01T02:00:00"}, "time zone"),
        (lambda run: run | {"checks": run["checks"] * 2}, "lists a check twice"),
        (lambda run: run | {"targets": []}, "every target"),
        (lambda run: run | {"shard": {"index": 3, "count": 2}}, "shard 3/2"),
        (lambda run: [run], "damaged"),
    ],
)
def test_a_damaged_or_newer_plan_is_refused(folder, edit, message):
    path = folder / "run.json"
    path.write_text(json.dumps(edit(json.loads(path.read_text()))))
    with pytest.raises(BadInput, match=message):
        read_run(folder)


def test_an_empty_or_missing_folder_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"has no run\.json"):
        read_run(tmp_path)
    with pytest.raises(BadInput, match="does not exist"):
        read_run(tmp_path / "nowhere")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(content=st.binary())
def test_noise_is_never_a_result_or_a_plan(tmp_path_factory, content):
    folder = write(tmp_path_factory.mktemp("noise"), entry("a.x"))
    (folder / "results.jsonl").write_bytes(content)
    assert verdicts(folder) == ["error"]
    (folder / "run.json").write_bytes(content)
    with pytest.raises(BadInput):
        read_run(folder)


def test_a_folder_of_runs_gives_each_once_and_does_not_skip_a_damaged_one(folder):
    (folder.parent / "latest").symlink_to(folder)
    (folder.parent / "README.md").touch()
    damaged = write(folder.parent / "second", entry("a.x"))
    (damaged / "run.json").unlink()
    assert run_folders([folder.parent]) == [folder, damaged]
