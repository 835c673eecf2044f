"""Puts the beginning of a sample into words, for the engineer's page."""

from tritoncheck.client.tensors import Tensor
from tritoncheck.samples.sample import Sample
from tritoncheck.support.redaction import clear, shorten
from tritoncheck.support.wording import counted, some_of

_MOST_INPUTS, _MOST_VALUES, _MOST_CHARACTERS = 8, 12, 400
_MOST_BYTES_READ = 4096  # more than is shown, since a part of a secret cannot be recognised


def excerpt_of(sample: Sample) -> str:
    lines = some_of(list(map(_of_a_tensor, sample.steps[0])), _MOST_INPUTS)
    if parameters := sample.parameters_of(0):
        lines.append(f"parameters: {shorten(clear(str(dict(parameters))), _MOST_CHARACTERS)}")
    if later := len(sample.steps) - 1:
        lines.append(f"and then {counted(later, 'request')} of the same sequence")
    return "\n".join(lines)


def _of_a_tensor(tensor: Tensor) -> str:
    values = [_of_a_string(item) if isinstance(item, bytes) else str(item) for item in tensor.array.flat[:_MOST_VALUES]]
    text = ", ".join([*values, "…"] if tensor.array.size > _MOST_VALUES else values)
    return f"{tensor.name} {tensor.datatype}{list(tensor.array.shape)}: {shorten(text, _MOST_CHARACTERS)}"


def _of_a_string(item: bytes) -> str:
    head = item[:_MOST_BYTES_READ]
    text = clear(head.decode(errors="replace"))
    return f"({counted(len(item), 'byte')})" if b"\0" in head else f'"{text}"'
