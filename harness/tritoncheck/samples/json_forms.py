"""Tells the forms of JSON and JSONL apart by what they hold."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from tritoncheck.samples.fitting import ModelInterface
from tritoncheck.samples.generate import generate_step, names_an_input
from tritoncheck.samples.kserve import is_kserve_body, kserve_step
from tritoncheck.samples.near_misses import require_a_document
from tritoncheck.samples.perf_analyzer import is_input_data, read_input_data
from tritoncheck.samples.recorded import recorded_in
from tritoncheck.samples.sample import WayIn
from tritoncheck.samples.steps import FileContents, Unread, WrittenStep
from tritoncheck.support.errors import BadInput
from tritoncheck.support.sample_files import Line, naming, parsed
from tritoncheck.text.prompt_files import openai_body_of


class JsonForm(NamedTuple):
    name: str
    steps_of: Callable[[Any, ModelInterface], list[WrittenStep]]


def _recorded(value: Any, model: ModelInterface) -> list[WrittenStep]:
    way_in = cast(WayIn, value["way_in"])
    if way_in == "generate":
        return [generate_step(body, model, way_in) for body in value["requests"]]
    return [kserve_step(body, way_in) for body in value["requests"]]


def _sequence(value: list[Any], model: ModelInterface) -> list[WrittenStep]:
    return [kserve_step(body, "http_json") if is_kserve_body(body) else generate_step(body, model) for body in value]


_RECORDED = JsonForm("recorded requests", _recorded)
_KSERVE = JsonForm("KServe request bodies", lambda value, _: [kserve_step(value, "http_json")])
_BY_NAME = JsonForm("inputs by name, as in `generate` bodies", lambda value, model: [generate_step(value, model)])
_SEQUENCES = JsonForm("sequences of requests", _sequence)
_VALUES = JsonForm("values of the only input", lambda value, model: model.unnamed(value))


def read_document(file: Path, text: str, model: ModelInterface) -> FileContents | None:
    """Returns None for JSON in no known form that the model could take as a file."""
    with naming(file):
        document = parsed(text)
        if is_input_data(document, model):
            return read_input_data(file, document, model)
        if isinstance(document, list) and document and _holds_several(document, model):
            return _list_of_samples(file, document, model)
        form = _request_form(document, model)
    if form is _RECORDED:  # a folder of these may be large, so each is read again when it is wanted
        return FileContents(form.name, [Unread(str(file), lambda: _recorded(parsed(file.read_text()), model))])
    if not form and model.takes_a_file and not model.is_for_text:
        with naming(file):
            require_a_document(document, model, model.advice_on_raw_bytes.strip())
        return None
    form = form or _fallback(document)
    return FileContents(form.name, [Unread(str(file), partial(form.steps_of, document, model))])


def read_lines(file: Path, lines: Sequence[Line], model: ModelInterface) -> FileContents:
    """The first line decides the form, and a later line in another form is refused."""
    if not lines:
        raise BadInput(f"{file}: it is empty.")
    with naming(f"{file}, line {lines[0].number}"):
        first = parsed(lines[0].text)
        form = _request_form(first, model)
    if not form and isinstance(first, dict) and model.takes_a_string and not model.is_for_text:
        name, read = "JSONL of documents, each sent as one string", partial(_line_as_a_string, model=model)
    else:
        form = form or _fallback(first)
        name, read = f"JSONL of {form.name}", partial(_line_in_form, form=form, model=model)
    return FileContents(name, [Unread(f"{file}, line {number}", partial(read, text)) for number, text in lines])


def _request_form(value: object, model: ModelInterface) -> JsonForm | None:
    """Returns the form of a value that is evidently a request, or a list of them."""
    if isinstance(value, list):
        return _SEQUENCES if value and isinstance(value[0], dict) and _request_form(value[0], model) else None
    if openai_body_of(value) is not None:
        raise BadInput(f"it holds OpenAI request bodies, and {model.name} lacks the tensors of a text model.")
    if recorded_in(value):
        return _RECORDED
    if is_kserve_body(value):
        return _KSERVE
    return _BY_NAME if names_an_input(value, model) else None


def _fallback(value: object) -> JsonForm:
    """An object that names no input is refused for the input that it lacks."""
    return _BY_NAME if isinstance(value, dict) else _VALUES


def _holds_several(document: list[Any], model: ModelInterface) -> bool:
    if model.takes_a_string and all(isinstance(each, str) for each in document):
        return True
    form = _request_form(document[0], model)
    return form is _SEQUENCES or (form is not None and not model.takes_sequences)


def _list_of_samples(file: Path, document: list[Any], model: ModelInterface) -> FileContents:
    form = _request_form(document[0], model) or _VALUES
    samples = [
        Unread(f"{file}, sample {number}", partial(_in_form, value, form, model))
        for number, value in enumerate(document, start=1)
    ]
    return FileContents(f"a list of {form.name}", samples)


def _in_form(value: object, form: JsonForm, model: ModelInterface) -> list[WrittenStep]:
    if (_request_form(value, model) or _fallback(value)) is not form:
        raise BadInput(f"the file begins with {form.name}, and this is something else.")
    return form.steps_of(value, model)


def _line_in_form(text: str, form: JsonForm, model: ModelInterface) -> list[WrittenStep]:
    return _in_form(parsed(text), form, model)


def _line_as_a_string(text: str, model: ModelInterface) -> list[WrittenStep]:
    if _request_form(document := parsed(text), model):
        raise BadInput(f"it is a request, but the file's first line names no input of {model.name}.")
    require_a_document(document, model, "To send each line whole, make it a JSON string, as `jq -R .` does.")
    return model.unnamed([text.strip()])
