"""What every packaged case has to declare."""

from tritoncheck.authoring import catalog
from tritoncheck.proving.range_ends import known_range
from tritoncheck.proving.stored import read_stored

CASES = catalog.load(sorted(catalog.PACKAGED.rglob("test_*.py")))


def test_each_end_of_each_range_was_seen_or_cites_history():
    races = [case for case in CASES if case.declaration.race]
    ranges = [known_range(case, read_stored(case), races) for case in CASES]
    assert {known.case.name: str(known) for known in ranges if known.unsupported} == {}


def test_no_case_has_a_slip():
    assert list(filter(None, map(catalog.slip_in, CASES))) == []


def test_each_bug_has_an_impact():
    bugs = [case for case in CASES if case.topic != "own_models"]
    assert [case.name for case in bugs if not case.declaration.impact] == []


def test_each_stored_file_has_its_case():
    stored = {file.with_name(file.name.replace(".seen.jsonl", ".py")) for file in catalog.PACKAGED.rglob("*.jsonl")}
    assert stored and stored <= {case.path for case in CASES}
