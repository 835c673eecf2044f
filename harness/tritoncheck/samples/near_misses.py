"""Refuses samples that are so nearly in a known form that reading them in any way would be a guess."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from tritoncheck.samples.fitting import ModelInterface
from tritoncheck.support.errors import BadInput

_KEYS_OF_BODIES = ("inputs", "instances")  # KServe's, in its two versions
_DEEPEST = 3


def require_a_document(value: object, model: ModelInterface, way_out: str) -> None:
    """Takes JSON that names no input, and so would be sent whole."""
    assert model.only_input
    name, first = model.only_input.name, value[0] if isinstance(value, list) and value else value
    if not isinstance(first, dict):
        return
    if key := _like(name, _keys_in(first, _DEEPEST)):
        sign = f"{name} is nested in it" if key == name else f"its key '{key}' is nearly the input {name}"
    elif key := next((key for key in first if _folded(key) in _KEYS_OF_BODIES), None):
        sign = f"it has '{key}', but is no KServe request body"
    elif len(first) == 1 and _is_text(*first.values()):
        sign = f"it holds only text, under a key that is not {name}"
    else:
        return
    raise BadInput(
        f'{sign}, so it may be a request, or a document to send whole. Write a request as {{"{name}": ...}}. {way_out}'
    )


def require_no_input_among(parameters: Iterable[str], absent: Iterable[str]) -> None:
    """A parameter that a model does not know is ignored, so a misspelt optional input would be lost in silence."""
    by_spelling = {_folded(name): name for name in absent}
    for key in (key for key in parameters if _folded(key) in by_spelling):
        raise BadInput(
            f"its key '{key}' is nearly the input {by_spelling[_folded(key)]}, but would be sent as a parameter. "
            "Rename it, or write a KServe request body, which keeps the two apart."
        )


def _like(name: str, keys: Iterable[str]) -> str | None:
    by_spelling = {_folded(key): key for key in keys}
    close = get_close_matches(_folded(name), by_spelling, n=1, cutoff=0.8)
    return by_spelling[close[0]] if close else None


def _keys_in(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for key, inner in value.items():
            yield key
            yield from _keys_in(inner, depth - 1)
    elif isinstance(value, list) and value and depth:
        yield from _keys_in(value[0], depth - 1)


def _is_text(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, str)


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
