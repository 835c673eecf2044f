"""Reads perf_analyzer's `--input-data`: its JSON, and its folder with a file for each tensor."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tritoncheck.samples.arrays import read_npy
from tritoncheck.samples.fitting import ModelInterface
from tritoncheck.samples.steps import FileContents, Unread, Written, WrittenStep
from tritoncheck.support.errors import BadInput
from tritoncheck.support.sample_files import head_of, naming, text_of
from tritoncheck.support.wording import nearest

_EXPECTED = "validation_data"


def is_input_data(document: object, model: ModelInterface) -> bool:
    entries = document.get("data") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        return False
    first = entries[0] if entries else {}
    first = first[0] if isinstance(first, list) and first else first
    # A model may itself have an input named `data`.
    return isinstance(first, dict) and ("data" not in model.inputs or "b64" not in first)


def read_input_data(file: Path, document: Any, model: ModelInterface) -> FileContents:
    """Other keys are passed over, as perf_analyzer does. A mistyped one would lose the expected values unseen."""
    if not document["data"]:
        raise BadInput("its `data` is empty.")
    if mistyped := [key for key in document if key != _EXPECTED and key.lower().startswith("valid")]:
        raise BadInput(f"unknown key '{mistyped[0]}'. Did you mean '{_EXPECTED}'?")
    data = _grouped(document["data"], model)
    expected = _grouped(document[_EXPECTED], model) if _EXPECTED in document else [[{}] * len(each) for each in data]
    if list(map(len, expected)) != list(map(len, data)):
        raise BadInput(f"{_EXPECTED} has to have one entry for each entry of data.")
    samples = [
        Unread(f"{file}, sample {number}", partial(_steps, *both, model))
        for number, both in enumerate(zip(data, expected, strict=True), start=1)
    ]
    return FileContents("perf_analyzer's JSON" + (" with expected outputs" if _EXPECTED in document else ""), samples)


def _grouped(entries: Any, model: ModelInterface) -> list[list[Any]]:
    """Returns the steps of each sample. As in perf_analyzer, each inner list is a sequence, or else the whole is."""
    if not isinstance(entries, list) or [] in entries:
        raise BadInput(f"data and {_EXPECTED} have to be lists, with no empty list in them.")
    streams = entries if all(isinstance(entry, list) for entry in entries) else [entries]
    return streams if model.takes_sequences else [[step] for stream in streams for step in stream]


def _steps(data: Sequence[Any], expected: Sequence[Any], model: ModelInterface) -> list[WrittenStep]:
    pairs = zip(data, expected, strict=True)
    return [WrittenStep(_tensors(inputs, model), _tensors(outputs, model)) for inputs, outputs in pairs]


def _tensors(entry: object, model: ModelInterface) -> dict[str, Any]:
    """Leaves out `model`, which GenAI-Perf writes and perf_analyzer allows."""
    if not isinstance(entry, dict):
        raise BadInput("a request has to give each tensor by its name.")
    return {name: value for name, value in entry.items() if name != "model" or name in model.inputs | model.outputs}


def is_folder_of_tensors(files: Sequence[Path], model: ModelInterface) -> bool:
    """Tells whether the files of one folder are together one request, each named after a tensor."""
    names = {_tensor_name(file) for file in files}
    are_all_tensors = names <= {*model.inputs, *model.outputs} and not names.isdisjoint(model.inputs)
    return are_all_tensors or any(file.name in model.inputs for file in files)


def read_folder(files: Sequence[Path], model: ModelInterface) -> FileContents:
    declared = model.outputs | model.inputs
    for file in files:
        with naming(file):
            head_of(file)
            if _tensor_name(file) not in declared:
                said = f"its folder has a file for each tensor, and {model.name} has none of this name."
                raise BadInput(f"{said} {nearest(file.name, declared)}")

    def read() -> list[WrittenStep]:
        values = {_tensor_name(file): _values(file, declared[_tensor_name(file)].datatype) for file in files}
        return [model.split(values)]

    has_expected = any(_tensor_name(file) not in model.inputs for file in files)
    form = "a folder with a file for each tensor" + (", with expected outputs" if has_expected else "")
    return FileContents(form, [Unread(str(files[0].parent if files[1:] else files[0]), read)])


def _tensor_name(file: Path) -> str:
    return file.name.removesuffix(".npy")


def _values(file: Path, datatype: str) -> Any:
    with naming(file.name):
        if file.suffix == ".npy":
            return read_npy(file)
        return text_of(file).rstrip("\n").split("\n") if datatype == "BYTES" else Written(file.read_bytes())
