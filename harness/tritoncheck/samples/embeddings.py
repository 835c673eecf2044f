"""Makes the samples of a vLLM model that embeds, which takes each text in the input `embedding_request`."""

from functools import partial
from pathlib import Path
from typing import Any

from tritoncheck.samples.fitting import ModelInterface
from tritoncheck.samples.openai_bodies import openai_bodies
from tritoncheck.samples.steps import Unread, WrittenStep
from tritoncheck.support.errors import BadInput
from tritoncheck.text.built_in_requests import embedding_requests
from tritoncheck.text.direct_requests import EMBEDDING_INPUT, embedding_inputs
from tritoncheck.text.prompt_files import are_openai_bodies, prompts_in


def texts_to_embed(given: Path | None, model: ModelInterface) -> list[Unread]:
    """Returns nothing for another kind of model or of samples. With no samples, the texts are the built-in ones."""
    if EMBEDDING_INPUT not in model.inputs:
        return []
    if given is None:
        bodies = [(request.origin, request.body) for request in embedding_requests()]
    elif are_openai_bodies(given):
        bodies = list(openai_bodies(given))
    else:
        bodies = [(question.origin, {"input": question.prompt}) for question in prompts_in(given)]
    return [
        Unread(origin, partial(_step, text, body.get("dimensions")))
        for origin, body in bodies
        for text in _texts_in(body, origin, model)
    ]


def _texts_in(body: dict[str, Any], origin: str, model: ModelInterface) -> list[Any]:
    """A list of numbers is the tokens of one text."""
    if not (given := body.get("input")):
        raise BadInput(f"{origin}: it has no `input`, and {model.name} only embeds.")
    return given if isinstance(given, list) and not isinstance(given[0], int) else [given]


def _step(text: Any, dimensions: int | None) -> list[WrittenStep]:
    return [WrittenStep({name: [value] for name, value in embedding_inputs(text, dimensions).items()})]
