"""Reads the samples that the user gives for one model. Each file is read in the form that it has."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sized
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tritoncheck.models.served import ServedModel
from tritoncheck.samples import json_forms, perf_analyzer
from tritoncheck.samples.arrays import is_npy, is_npz, read_npy, read_npz
from tritoncheck.samples.embeddings import texts_to_embed
from tritoncheck.samples.fitting import ModelInterface
from tritoncheck.samples.kserve import binary_body_in, kserve_step
from tritoncheck.samples.openai_bodies import openai_bodies
from tritoncheck.samples.sample import Samples
from tritoncheck.samples.sequences import joined_by_id
from tritoncheck.samples.steps import FileContents, Unread, WrittenStep
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import sample_files
from tritoncheck.support.grouping import grouped
from tritoncheck.support.sample_files import RawFiles, head_of, json_in, lines_of, naming, opens_as_json, text_of
from tritoncheck.support.wording import counted, some_of
from tritoncheck.text.prompt_files import are_openai_bodies


def given_samples(given: Path | Mapping[str, Any], config: Any) -> Samples:
    """Returns the samples. Reading one raises BadInput, with its file and tensor, if it does not fit the config."""
    model = ModelInterface(config)
    if not isinstance(given, Path):
        return [partial(model.fit, Unread(f"[requests] of {model.name}", lambda: [WrittenStep(given)]))]
    if texts := texts_to_embed(given, model):
        return [partial(model.fit, text) for text in texts]
    samples = [sample for _, contents in _contents_below(given, model) for sample in contents.samples]
    return [partial(model.fit, sample) for sample in (joined_by_id(samples) if model.takes_sequences else samples)]


def how_it_is_read(given: Path | Mapping[str, Any] | None, served: ServedModel, config: Any) -> str | None:
    """Says in which form each of a model's files is read, and quotes none of them."""
    if not isinstance(given, Path) or served.cannot_be_prompted:
        return None
    if served.text and are_openai_bodies(given):
        return None  # the replay says
    if served.text:
        return as_prompts(served.name, given, served.text.given_prompts)
    paths: dict[str, list[str]] = defaultdict(list)  # by form
    model, samples = ModelInterface(config), []
    if texts := texts_to_embed(given, model):
        return f"{model.name}: {counted(len(texts), 'sample')} in {given}, read as texts to embed."
    for path, contents in _contents_below(given, model):
        paths[contents.form].append(path.name if path == given else str(path.relative_to(given)))
        samples += contents.samples
    parts = [f"{', '.join(some_of(files, 3))} as {form}" for form, files in paths.items()]
    count = len(joined_by_id(samples) if model.takes_sequences else samples)
    return f"{model.name}: {counted(count, 'sample')} in {given}, from reading {'; '.join(parts)}."


def as_prompts(model: str, given: object, prompts: Sized) -> str:
    return f"{model}: {counted(len(prompts), 'sample')} in {given}, read as prompts."


def require_usable_files(given: Path) -> None:
    """Refuses what fits no model. That much is known before a server has completed the model's config."""
    for file in _files_below(given):
        with naming(file):
            head_of(file)
    if are_openai_bodies(given):
        for _ in openai_bodies(given):
            pass


def _files_below(given: Path) -> list[Path]:
    if not given.exists():
        raise BadInput(f"The samples {given} do not exist.")
    if not (files := sample_files(given)):
        raise BadInput(f"{given} holds no samples.")
    return files


def _contents_below(given: Path, model: ModelInterface) -> Iterator[tuple[Path, FileContents]]:
    is_raw = isinstance(given, RawFiles)
    for folder, files in grouped(_files_below(given), lambda file: file.parent).items():
        if not is_raw and given.is_dir() and perf_analyzer.is_folder_of_tensors(files, model):
            yield folder, perf_analyzer.read_folder(files, model)
            continue
        for file in files:
            with naming(file):
                head = head_of(file)
            yield file, (None if is_raw else _in_a_known_form(file, head, model)) or _as_bytes(file, model)


def _in_a_known_form(file: Path, head: bytes, model: ModelInterface) -> FileContents | None:
    if is_npy(file, head):
        return FileContents("a NumPy array", [Unread(str(file), partial(_from_npy, file, model))])
    if is_npz(file, head):
        return FileContents("NumPy arrays by name", [Unread(str(file), lambda: [model.split(read_npz(file))])])
    if _is_a_binary_body(file):
        return FileContents("a binary KServe request body", [Unread(str(file), partial(_from_binary_body, file))])
    with naming(file):
        found = json_in(file)
    if isinstance(found, list):
        return json_forms.read_lines(file, found, model)
    if found is not None and (contents := json_forms.read_document(file, found, model)):
        return contents
    if found is None and file.suffix.lower() == ".txt" and model.takes_a_string:
        return _from_lines(file, model)
    if file.suffix.lower() in (".csv", ".tsv") and model.takes_a_string:
        raise BadInput(
            f"{file}: a table may be one sample, or have one in each row. "
            f"Give rows as the lines of a .txt, or as JSONL.{model.advice_on_raw_bytes}"
        )
    return None


def _from_npy(file: Path, model: ModelInterface) -> list[WrittenStep]:
    array = read_npy(file)
    if model.takes_a_string and array.dtype.kind not in "SU":
        raise BadInput(f"it holds numbers, and {model.name} takes a string.{model.advice_on_raw_bytes}")
    return model.unnamed(array)


def _is_a_binary_body(file: Path) -> bool:
    with naming(file):
        if not opens_as_json(head_of(file)):
            return False
        content = file.read_bytes()
        return b"binary_data_size" in content and binary_body_in(content) is not None


def _from_binary_body(file: Path) -> list[WrittenStep]:
    return [kserve_step(binary_body_in(file.read_bytes()), "http_binary")]


def _from_lines(file: Path, model: ModelInterface) -> FileContents:
    with naming(file):
        if not (lines := lines_of(text_of(file))):
            raise BadInput("it is empty.")
    samples = [Unread(f"{file}, line {number}", partial(model.unnamed, [text])) for number, text in lines]
    return FileContents("text, with a sample on each line", samples)


def _as_bytes(file: Path, model: ModelInterface) -> FileContents:
    if not model.takes_a_file:
        takes = ", ".join(f"{name} as {tensor}" for name, tensor in model.inputs.items())
        what = "raw_samples asks to send its bytes" if isinstance(file, RawFiles) else "it is in no form that fits"
        raise BadInput(
            f"{file}: {what}, but {model.name} takes {takes}, and so no whole file. "
            "Give it .npy, .npz or JSON, or let `tritoncheck record` take samples from your client."
        )

    def read() -> list[WrittenStep]:
        content = file.read_bytes()
        is_a_string = model.takes_a_string
        return model.unnamed(np.array([content], dtype=object) if is_a_string else np.frombuffer(content, np.uint8))

    return FileContents("raw bytes", [Unread(str(file), read)])
