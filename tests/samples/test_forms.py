"""Each form in which people keep samples is read to the values that it holds, or refused by name."""

import io
import json
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from tritoncheck.client.http_requests import infer_body
from tritoncheck.client.tensors import Tensor
from tritoncheck.models.config import parse_config
from tritoncheck.models.served import ServedModel
from tritoncheck.samples.excerpts import excerpt_of
from tritoncheck.samples.given import given_samples, how_it_is_read, require_usable_files
from tritoncheck.samples.openai_bodies import openai_bodies
from tritoncheck.settings.file import load_settings
from tritoncheck.settings.recorded import setup_of
from tritoncheck.support.errors import BadInput
from tritoncheck.support.sample_files import MOST_FILE_BYTES, MOST_LINES, RawFiles
from tritoncheck.text.prompt_files import prompts_in


def model(*tensors, more=""):
    """Each tensor is written as `input x FP32 [2]`."""
    fields = []
    for tensor in tensors:
        role, name, datatype, dims = tensor.split(maxsplit=3)
        fields.append(f'{role} {{ name: "{name}" data_type: TYPE_{datatype} dims: {dims} }}')
    return parse_config(f'name: "m" {" ".join(fields)} {more}')


STRING = model("input text STRING [1]", "output label STRING [1]", more="max_batch_size: 4")
PAIR = model("input a FP32 [2]", "input b STRING [1]", "output y INT32 [1]")
VECTOR = model("input x FP32 [-1]", "output y FP32 [-1]", more="max_batch_size: 4")
STATEFUL = model("input x INT32 [1]", more="sequence_batching {}")
TOKENS = model("input ids INT64 [-1, -1]")
LLM = model("input text_input STRING [1]", "input max_tokens INT32 [1] optional: true", "output text_output STRING [1]")
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
CHAT = {"model": "m", "messages": [{"role": "user", "content": "secret"}]}


def lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def npy(array):
    np.save(stored := io.BytesIO(), array)
    return stored.getvalue()


def npz(**arrays):
    np.savez(stored := io.BytesIO(), **arrays)
    return stored.getvalue()


def kserve(name, datatype, shape, data, **more):
    return {"inputs": [{"name": name, "datatype": datatype, "shape": shape, "data": data}], **more}


def binary_body(*tensors):
    return infer_body(tensors, ["y"], {"top": 2}, "", binary=True)[0]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(path, config):
    return [sample() for sample in given_samples(path, config)]


def sent(samples):
    return [[t.array.tolist() for step in sample.steps for t in step] for sample in samples]


TWO_STRINGS = [[[["né\u2028e".encode()]]], [[[b"two"]]]]
TEXT_FORMS = {
    "prompts.txt": "né\u2028e\ntwo\n",
    "named.jsonl": lines({"text": "né\u2028e"}, {"text": ["two"]}),
    "strings.ndjson": lines("né\u2028e", "two"),
    "lines.json": lines({"text": "né\u2028e"}, {"text": "two"}),
    "bodies.log": lines(*(kserve("text", "BYTES", [1, 1], [text]) for text in ("né\u2028e", "two"))),
    "list.json": json.dumps([{"text": "né\u2028e"}, {"text": "two"}], indent=1),
    "strings.json": json.dumps(["né\u2028e", "two"]),
    "genai.json": json.dumps({"data": [{"model": "m", "text": ["né\u2028e"]}, {"text": ["two"]}], "note": 1}, indent=1),
}


@pytest.mark.parametrize("name", TEXT_FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_form_is_read_alike_alone_in_a_folder_and_from_windows(tmp_path, name, encoding):
    windows = "\r\n" + TEXT_FORMS[name].replace("\n", "\r\n\r\n")
    write(tmp_path, {name: TEXT_FORMS[name], f"folder/{name}": windows.encode(encoding)})
    assert sent(read(tmp_path / name, STRING)) == sent(read(tmp_path / "folder", STRING)) == TWO_STRINGS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("one.npy", npy(np.array([1.0, 2.0]))),
        ("one.bin", npy(np.array([[1, 2]], ">i2"))),
        ("one.dat", npz(x=np.array([1, 2]))),
        ("one.json", "[1, 2]"),
        ("one.jsonl", "[1, 2]"),
        ("body.txt", json.dumps(kserve("x", "FP32", [1, 2], [1, 2]), indent=1)),
        ("body.json", binary_body(Tensor("x", "FP32", np.array([[1, 2]], "f4")))),
        ("x", np.array([1, 2], "f4").tobytes()),
    ],
)
def test_numbers_in_each_form(tmp_path, name, content):
    assert sent(read(write(tmp_path, {name: content}), VECTOR)) == [[[[1, 2]]]]


def test_a_binary_body_keeps_its_bytes_parameters_and_outputs(tmp_path):
    a = np.frombuffer(b" \n \n{}\r\n", "f4")  # which begins with white space
    body = binary_body(Tensor("a", "FP32", a), Tensor("b", "BYTES", np.array([b"\xff\0"], object)))
    [sample] = read(write(tmp_path, {"request": body}), PAIR)
    assert sent([sample]) == [[a.tolist(), [b"\xff\0"]]]
    assert (sample.parameters, sample.outputs, sample.way_in) == ([{"top": 2}], ["y"], "http_binary")


def test_a_generate_body_gives_inputs_and_parameters_as_triton_does(tmp_path):
    body = {"text_input": "hi", "seed": 1, "parameters": {"max_tokens": 5, "temperature": 0.5}}
    [sample] = read(write(tmp_path, {"body.json": json.dumps(body)}), LLM)
    assert sent([sample]) == [[[b"hi"], [5]]] and sample.parameters == [{"seed": 1, "temperature": 0.5}]
    assert sent(read(write(tmp_path, {"body.json": '{"text": ["a", "b"]}'}), STRING)) == [[[[b"a"], [b"b"]]]]


@pytest.mark.parametrize(
    "files",
    [
        {"a": np.array([1, 2], "f4").tobytes(), "b": "hi\r\n", "y": np.array([7], "i4").tobytes()},
        {"a.npy": npy([1, 2]), "b.npy": npy(["hi"]), "y.npy": npy([7])},
        {"data.json": json.dumps({"data": [{"a": [1, 2], "b": ["hi"]}], "validation_data": [{"y": [7]}]})},
        {"data.jsonl": lines({"a": [1, 2], "b": "hi", "y": 7})},
    ],
)
def test_expected_outputs_are_kept_and_not_sent(tmp_path, files):
    [sample] = read(write(tmp_path, {f"first/{name}": content for name, content in files.items()}), PAIR)
    assert sent([sample]) == [[[1, 2], [b"hi"]]] and sample.expected[0]["y"].tolist() == [7] and not sample.parameters


def test_steps_are_joined_by_their_ids_across_files_and_lose_their_marks(tmp_path):
    def step(value, identity, **marks):
        return kserve("x", "INT32", [1], [value], parameters={"sequence_id": identity, **marks})

    first = lines(step(1, 7, sequence_start=True), step(10, "b", sequence_start=True), step(2, 7, priority=1))
    second = lines(step(3, 7, sequence_end=True), step(20, "b"), step(4, 7, sequence_start=True))
    files = {"1.jsonl": first, "2.jsonl": second, "3.jsonl": lines([{"x": 5}, {"x": 6}])}
    samples = read(write(tmp_path, files), STATEFUL)
    assert sent(samples) == [[[1], [2], [3]], [[10], [20]], [[4]], [[5], [6]]]
    assert [sample.parameters for sample in samples] == [[{}, {"priority": 1}, {}], (), (), ()]


def test_other_files_go_as_bytes_and_one_key_sends_all_so(tmp_path):
    files = {"a.wav": b"RIFF\0\r\n", "b.json": b'{"age": 7}', "c.jsonl": b'{"age": 1}\r\n{"age": 2}', "d.txt": b"1\n2"}
    write(tmp_path, files)
    assert [each[0][0][0] for each in sent(read(RawFiles(tmp_path), STRING))] == list(files.values())
    by_form = [files["a.wav"], files["b.json"], b'{"age": 1}', b'{"age": 2}', b"1", b"2"]
    assert [each[0][0][0] for each in sent(read(tmp_path, STRING))] == by_form
    assert how_it_is_read(tmp_path, ServedModel("m", []), STRING).replace(str(tmp_path), "here") == (
        "m: 6 samples in here, from reading a.wav, b.json as raw bytes; c.jsonl as JSONL of documents, each sent as "
        "one string; d.txt as text, with a sample on each line."
    )


@pytest.mark.parametrize(
    ("name", "content", "config", "said"),
    [
        ("cat.jpg", LFS, STRING, "Git LFS pointer"),
        ("data.npz", LFS, VECTOR, "Git LFS pointer"),
        ("text", LFS, STRING, "Git LFS pointer"),
        ("cat.jpg", b"\xff\xd8secret", VECTOR, r"m takes x as FP32\[-1\], and so no whole file"),
        ("ids.json", '{"data": [{"ids": [1, 2, 3, 4]}]}', TOKENS, "sample 1: ids .* would be a guess"),
        ("ids.npy", npy([1, 2, 3, 4]), TOKENS, "would be a guess"),
        ("one.npy", npy([1, 2]), PAIR, "which input it is for, and m has several: a, b"),
        ("one.npy", npy([1, 2]), STRING, "holds numbers.*raw_samples"),
        ("one.npy", npy([1, 2])[:-1], VECTOR, "no whole NumPy array"),
        ("one.npy", npy(np.array(["secret"], object)), STRING, "Python objects"),
        ("cut.json", '{"data": [\n{"text": ["secret', STRING, "not valid JSON at line 2"),
        ("cut.jsonl", '{"text": "a"}\n{"text": "secret', STRING, "line 2: it is not valid JSON"),
        ("mixed.jsonl", lines({"text": "a"}, {"txet": ["secret"]}), STRING, "line 2: m has no input 'txet'"),
        ("mixed.jsonl", lines({"age": 1}, {"text": "secret"}), STRING, "line 2: it is a request, but"),
        ("mixed.jsonl", lines({"text": "a"}, "secret"), STRING, "line 2: the file begins with inputs by name"),
        ("other.jsonl", lines({"question": "secret"}), LLM, "line 1: it lacks text_input"),
        ("case.jsonl", lines({"id": 1, "TEXT": "secret"}), STRING, "line 1: its key 'TEXT' is nearly the input text"),
        ("later.jsonl", lines({"id": 1}, {"id": 2, "texts": ["secret"]}), STRING, "line 2: its key 'texts'.*jq -R"),
        ("case.json", json.dumps([{"Text": "secret"}]), STRING, "nearly the input text.*raw_samples"),
        ("nested.jsonl", lines({"id": 1, "body": {"text": "secret"}}), STRING, "text is nested in it"),
        ("only.jsonl", lines({"secret": "secret"}), STRING, "only text, under a key that is not text"),
        ("v1.json", json.dumps({"id": 1, "instances": ["secret"]}), STRING, "is no KServe request body"),
        ("rows.csv", "text\nsecret\n", STRING, "one in each row.*raw_samples"),
        ("optional.json", json.dumps({"text_input": "secret", "maxTokens": 3}), LLM, "nearly the input max_tokens"),
        ("empty.txt", "\r\n", STRING, "empty"),
        ("empty.jsonl", "", STRING, "empty"),
        ("old.txt", "sécret".encode("cp1252"), STRING, "not UTF-8"),
        ("body.bin", binary_body(Tensor("x", "FP32", np.ones((1, 2), "f4")))[:-1], VECTOR, "announces 8 bytes"),
        ("body.json", json.dumps(kserve("x", "FP64", [1, 1], [1])), VECTOR, "given as FP64"),
        ("body.json", json.dumps(kserve("x", "FP32", [1, 1], None)), VECTOR, "shared memory"),
        ("body.json", json.dumps(kserve("x", "FP32", [1, 1], [1], outputs=[{"name": "z"}])), VECTOR, "no output 'z'"),
        ("x", b"12345", VECTOR, "not a whole number of FP32"),
        ("chat.jsonl", lines(CHAT, CHAT), STRING, "OpenAI request bodies"),
        ("chat.json", json.dumps([CHAT]), LLM, "OpenAI request bodies"),
    ],
)
def test_what_fits_nothing_is_refused_with_its_name_and_without_its_content(tmp_path, name, content, config, said):
    with pytest.raises(BadInput, match=said) as refusal:
        read(write(tmp_path, {name: content}), config)
    assert name in str(refusal.value) and "cret" not in str(refusal.value)


def test_a_stray_file_beside_those_of_the_tensors_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"lable: .*Did you mean 'label'"):
        read(write(tmp_path, {"text": "hi", "lable": "greeting"}), STRING)


def test_a_file_past_a_limit_or_without_an_end_is_refused(tmp_path):
    write(tmp_path, {"large.jsonl": "", "long.txt": "a\n" * (MOST_LINES + 1)})
    os.truncate(tmp_path / "large.jsonl", MOST_FILE_BYTES + 1)
    os.mkfifo(tmp_path / "pipe")
    for name, said in {"large.jsonl": "256 MiB", "long.txt": "1,000,000 lines", "pipe": "not a plain file"}.items():
        with pytest.raises(BadInput, match=said):
            given_samples(tmp_path / name, STRING)


def test_openai_bodies_are_read_with_their_origins_and_anything_among_them_is_refused_at_once(tmp_path):
    completion, embedding = {"model": "m", "prompt": "a"}, {"model": "m", "input": ["a"]}
    batch = {"custom_id": "1", "url": "/v1/embeddings", "body": embedding}
    write(tmp_path, {"log.jsonl": lines(CHAT) + "\n" + lines(completion, batch)})
    read = [(each.origin[-6:], each.body) for each in openai_bodies(tmp_path)]
    assert read == [("line 1", CHAT), ("line 3", completion), ("line 4", embedding)]
    require_usable_files(tmp_path)
    with pytest.raises(BadInput, match=r"more\.txt: it is not an OpenAI request body"):
        require_usable_files(write(tmp_path, {"more.txt": "hi"}))


def test_files_are_prompts_only_if_they_say_nothing_else(tmp_path):
    write(
        tmp_path, {"a.txt": "\ufeffone\r\n\r\ntwo", "b.jsonl": lines({"text_input": "three", "stream": True}, "four")}
    )
    prompts = prompts_in(tmp_path)
    assert [each.prompt for each in prompts] == ["one", "two", "three", "four"]
    assert prompts[1].origin == f"{tmp_path}/a.txt, line 3" and not prompts_in(RawFiles(tmp_path))
    assert not prompts_in(write(tmp_path, {"c.json": '{"text_input": "five", "max_tokens": 1}'}))


def test_a_folder_of_samples_has_an_entry_for_each_model(tmp_path):
    names = ["a.v2.json", "acme%2Fchat/1.json", "old/1.jpg", "README.md", ".gitignore"]
    (tmp_path / "samples").mkdir()
    write(tmp_path / "samples", dict.fromkeys(names, "1"))
    settings = 'samples = "absent"\n[requests]\nold = "other"\nkept = "other"\n[candidate]\nnames = { old = "new" }'
    write(tmp_path, {"tritoncheck.toml": settings})
    with pytest.raises(BadInput, match="absent is not a folder"):
        load_settings(tmp_path).require_paths()
    plain = load_settings(tmp_path, "candidate", samples="samples")
    entries = {model: path.name for model, path in plain.requests.items()}
    assert entries == {"a.v2": "a.v2.json", "acme/chat": "acme%2Fchat", "new": "old", "kept": "other"}

    write(tmp_path, {"tritoncheck.toml": f'raw_samples = ["old"]\n{settings}'})
    raw = load_settings(tmp_path, "candidate", samples="samples")
    assert [model for model, path in raw.requests.items() if isinstance(path, RawFiles)] == ["new"]
    assert setup_of(raw).requests_hash != setup_of(plain).requests_hash

    write(tmp_path / "samples", {"old.npz": ""})
    with pytest.raises(BadInput, match=r"two entries for old: old and old\.npz"):
        load_settings(tmp_path, samples="samples")


KEYS = ["data", "inputs", "outputs", "parameters", "name", "shape", "raw", "x", "y", "text", "way_in", "requests"]
_leaves = st.none() | st.integers(-1, 2) | st.sampled_from(["x", "text", "grpc", "generate", "openai"])
_json = st.recursive(
    _leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
)
_bodies = st.builds(
    lambda tensor, rest: {**rest, "inputs": [{"name": "x", **tensor}]},
    *[st.dictionaries(st.sampled_from(KEYS), _json, max_size=2)] * 2,
)


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.lists(_json | _bodies, min_size=1, max_size=2), st.sampled_from([STRING, VECTOR, STATEFUL]))
def test_any_json_is_read_or_refused_with_its_name(tmp_path, values, config):
    try:
        assert all(sample.steps for sample in read(write(tmp_path, {"any.json": lines(*values)}), config))
    except BadInput as refusal:
        assert "any.json" in str(refusal)


def test_an_excerpt_is_short_whatever_the_sample(tmp_path):
    write(tmp_path, {"a.txt": "café " * 100_000, "b.wav": b"RIFF\0"})
    text, sound = map(excerpt_of, read(tmp_path, STRING))
    assert text.startswith('text BYTES[1, 1]: "café café') and len(text) < 500 and sound.endswith("(5 bytes)")
    [numbers] = map(excerpt_of, read(write(tmp_path / "c", {"x.npy": npy(np.arange(999))}), VECTOR))
    assert numbers.startswith("x FP32[1, 999]: 0.0, 1.0") and numbers.endswith("11.0, …")
