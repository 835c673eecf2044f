import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from tritoncheck.settings.file import load_settings
from tritoncheck.support.errors import BadInput

TEXT = 'triton = "2.46"\nmodel_repository = "models"\n\n[server]\nmounts = ["data:/mnt/data:ro"]\n'


def read(folder, content, **options):
    (folder / "tritoncheck.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "below").mkdir(exist_ok=True)
    return load_settings(folder / "below", **options)


def test_paths_are_relative_to_the_file_and_options_win(tmp_path):
    found = read(tmp_path, TEXT, triton=["2.39"], gpus=None)
    assert (found.triton, found.model_repository) == (["2.39"], [tmp_path / "models"])
    assert (found.server.mounts[0].source, str(found.server.mounts[0].inside)) == (tmp_path / "data", "/mnt/data")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert read(tmp_path, TEXT.replace("\n", "\r\n").encode("utf-8-sig")) == read(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('base-image = "x"', "unknown key 'base-image'. Did you mean 'base_image'"),
        ("[Server]", "Did you mean 'server'"),
        ('[[waivers]]\ncheck = "a"\nreasn = "b"', r"waivers\[1\].reasn'. Did you mean 'reason'"),
        ("[signoff.limits]\nlatency = 1", "Did you mean 'latency_percent'"),
        ("triton = 2.50", "triton.*string"),
        ("[timeouts]\nstart = -1", "timeouts.start.*greater than 0"),
        ("triton = nvcr.io/x", "line 1"),
        (TEXT.encode("utf-16"), "not UTF-8"),
    ],
)
def test_mistakes_are_named(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, content)


KEYS = st.sampled_from(["triton", "server", "mounts", "env", "timeouts", "backend", "prompts", "waivers", "model", "x"])
VALUES = st.sampled_from(['""', '"~nobody-at-all/x"', '"\\u0000"', "1", "nan", "[]", "[1]", '["a"]', "{}", "[{x = 1}]"])


@settings(
    derandomize=True, deadline=None, max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.lists(KEYS, min_size=1, max_size=2), VALUES)
def test_any_file_is_read_or_refused_by_name(tmp_path, keys, value):
    try:
        assert read(tmp_path, f"{'.'.join(keys)} = {value}").retries == 1
    except BadInput as refusal:
        assert "tritoncheck.toml" in str(refusal)
