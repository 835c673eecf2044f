import base64
import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from tritoncheck.client.tensors import from_raw_bytes, raw_bytes
from tritoncheck.models.config import parse_config
from tritoncheck.samples.given import given_samples
from tritoncheck.samples.made_up import made_up
from tritoncheck.support.errors import BadInput

MATRIX = """name: "m" max_batch_size: 2 input { name: "x" data_type: TYPE_FP32 dims: [-1, 2] }
output { name: "y" data_type: TYPE_INT32 dims: 1 }"""
FILES = 'name: "m" input { name: "x" data_type: TYPE_STRING dims: 1 }'
FOUR = base64.b64encode(np.arange(4, dtype="f4").tobytes()).decode()


def read(path, config=MATRIX):
    return [sample() for sample in given_samples(path, parse_config(config))]


def values(samples):
    return [[step[0].array.tolist() for step in sample.steps] for sample in samples]


@pytest.mark.parametrize(
    "x",
    [
        [0, 1, 2, 3],
        [[0, 1], [2, 3]],
        {"content": [0, 1, 2, 3], "shape": [2, 2]},
        {"b64": FOUR},
        {"content": {"b64": FOUR}, "shape": [2, 2]},
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_form_of_perf_analyzers_data_reads_alike(tmp_path, x, encoding):
    (file := tmp_path / "data.JSON").write_text(json.dumps({"data": [{"x": x}]}, indent=1), encoding, newline="\r\n")
    assert values(read(file)) == [[[[[0, 1], [2, 3]]]]]


def test_inner_lists_are_sequences_only_for_a_model_that_has_them(tmp_path):
    (file := tmp_path / "data.json").write_text(json.dumps({"data": [[{"x": [1, 2]}] * 3, [{"x": [3, 4]}]]}))
    assert [len(sample.steps) for sample in read(file, MATRIX + " sequence_batching {}")] == [3, 1]
    assert len(read(file)) == 4


def test_a_folder_gives_one_request_for_each_file(tmp_path):
    for name, content in {"a.jpg": b"\xff\xd8\0", "b.json": b"{}", ".DS_Store": b"x", "Thumbs.db": b"x"}.items():
        (tmp_path / name).write_bytes(content)
    assert values(read(tmp_path, FILES)) == [[[b"\xff\xd8\0"]], [[b"{}"]]]
    with pytest.raises(BadInput, match=r"b\.json|a\.jpg"):
        read(tmp_path)


def test_an_npz_may_hold_expected_values_but_no_pickle(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones((3, 2)), y=np.array([7]))
    assert read(tmp_path)[0].expected[0]["y"].tolist() == [[7]]
    np.savez(tmp_path / "a.npz", x=np.array([{}], object))
    with pytest.raises(BadInput, match=r"a\.npz: x cannot be read"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"data": [{"x": [1, 2, 3]}]}, r"sample 1: x has the shape \[3\]"),
        ({"data": [{"x": [1, 2]}, {"X": [1, 2]}]}, "sample 2: m has no input 'X'. Did you mean 'x'"),
        ({"data": [{}]}, "lacks x"),
        ({"data": [{"x": ["a", "b"]}]}, "x is FP32"),
        ({"data": [{"x": {"b64": "!"}}]}, "b64 of x"),
        ({"data": [{"x": [1, 2]}], "validation_data": []}, "one entry for each"),
        ({"data": [{"x": [1, 2]}], "validation": []}, "Did you mean 'validation_data'"),
        ({"data": []}, "is empty"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_file_and_tensor(tmp_path, document, said):
    (file := tmp_path / "data.json").write_text(json.dumps(document))
    with pytest.raises(BadInput, match=rf"data\.json.*{said}"):
        read(file)


keys = st.sampled_from(["x", "y", "content", "shape", "b64"])
leaves = st.none() | st.integers(-2, 4) | st.floats() | st.sampled_from(["", "a", FOUR])
anything = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=2), max_leaves=8
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(anything, st.sampled_from([MATRIX, FILES]))
def test_any_value_is_read_as_the_declared_type_or_refused(value, config):
    try:
        [sample] = read({"x": value}, config)
    except BadInput:
        return
    [[tensor]] = sample.steps
    assert from_raw_bytes(raw_bytes(tensor), tensor.datatype).size == tensor.array.size


def test_made_up_samples_are_seeded_differ_and_agree_in_their_sizes():
    config = parse_config("""input [{ name: "ids" data_type: TYPE_INT64 dims: [-1, -1] },
    { name: "attention_mask" data_type: TYPE_INT64 dims: [-1, -1] }, { name: "f" data_type: TYPE_FP16 dims: 99 }]""")
    first, again = ([sample().steps[0] for sample in made_up(config, None)] for _ in range(2))
    assert len({raw_bytes(ids) + raw_bytes(floats) for _, floats, ids in first + again}) == 8
    for mask, floats, ids in first:
        assert ids.array.shape == mask.array.shape and len(ids.array) == 1 and mask.array.all()
        assert set(ids.array.flat) <= {0, 1} and 0 < floats.array.min() <= floats.array.max() <= 1


def test_warm_up_data_is_used(tmp_path):
    (tmp_path / "warmup").mkdir()
    (tmp_path / "warmup/raw").write_bytes(np.arange(4, dtype="f4").tobytes())
    warmup = 'model_warmup { inputs { key: "x" value { data_type: TYPE_FP32 dims: [2, 2] input_data_file: "raw" } } }'
    assert values(sample() for sample in made_up(parse_config(MATRIX + warmup), tmp_path)) == [[[[[0, 1], [2, 3]]]]]
