import pytest

from tritoncheck.judges.outputs import tolerances_by_output
from tritoncheck.record.tolerances import as_written
from tritoncheck.settings.file import load_settings
from tritoncheck.settings.recorded import setup_of
from tritoncheck.support.errors import BadInput

HAS_FLOATS = {"scores": True, "rule": False}


def read(folder, value):
    (folder / "tritoncheck.toml").write_text(f"[tolerances]\nm = {value}")
    (settings := load_settings(folder)).require_paths()
    return settings


@pytest.mark.parametrize(
    ("value", "by_output"),
    [
        ("0.1", {"scores": 0.1}),
        ('"ids"', {"rule": "ids"}),
        ('"padded"', {"scores": "padded", "rule": "padded"}),
        ('{ rule = "cosine", least = 1 }', {"scores": {"rule": "cosine", "least": 1}}),
        ('{ rule = "ignore" }', {"rule": "ignore"}),
        ('{ rule = { rule = "labels" }, scores = 0 }', {"rule": "labels", "scores": 0}),
    ],
)
def test_a_models_tolerance_goes_to_the_outputs_that_it_suits(tmp_path, value, by_output):
    found = tolerances_by_output("m", read(tmp_path, value).tolerances["m"], HAS_FLOATS)
    assert {name: as_written(each) for name, each in found.items()} == by_output


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("5", "a share from 0 to under 1"),
        ("false", "a share from 0 to under 1"),
        ("{ scores = { least = 0.9 } }", "or a rule"),
        ('"cosin"', "Did you mean 'cosine'?"),
        ('{ rule = "cosine", lest = 0.9 }', "Did you mean 'least'?"),
        ('{ rule = "cosine", least = 90 }', "least of the rule cosine: .* 1"),
        ('{ rule = "boxes", count = "score" }', "no output 'score'"),
        ('"lost.py:same"', "lost.py cannot be loaded"),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, value, said):
    with pytest.raises(BadInput, match=said):
        tolerances_by_output("m", read(tmp_path, value).tolerances["m"], HAS_FLOATS)


def test_the_record_names_a_function_as_the_file_does_so_that_another_machine_agrees(tmp_path):
    (tmp_path / "same.py").write_text("def same(before, after): return True")
    assert setup_of(read(tmp_path, '{ y = "same.py:same" }')).tolerances == '{"m": {"y": "same.py:same"}}'
