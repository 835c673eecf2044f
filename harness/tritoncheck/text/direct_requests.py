"""Turns an OpenAI body for a completion or an embedding into a text model's own inputs, as the frontend would."""

import json
from collections.abc import Collection
from typing import Any

from tritoncheck.judges.logprobs import TOP_TOKENS
from tritoncheck.judges.penalties import NEUTRAL
from tritoncheck.judges.text_requests import TextRequest
from tritoncheck.text.dialects import is_vllms
from tritoncheck.text.route import TextRoute

EMBEDDING_INPUT = "embedding_request"
LOGPROBS_INPUT = "return_logprobs"
_DEFAULT_TOKENS = 16
_SAMPLING = ("top_p", "seed", *NEUTRAL)
_SOME_TOKENS = 50  # for top_k, since TensorRT-LLM samples only if that or top_p is set


def guides_of(declared: Collection[str]) -> list[str]:
    """Returns vLLM's names for guided decoding, the likelier first. It was renamed in 25.11, as embeddings came."""
    names = ["guided_decoding", "structured_outputs"]
    return names[::-1] if EMBEDDING_INPUT in declared else names


def completion_inputs(
    request: TextRequest, route: TextRoute, declared: Collection[str], guide: str, *, with_logprobs: bool
) -> dict[str, Any]:
    """An option that the model has no input for is left out, and the reply then shows that it was."""
    body, schema = request.body, request.schema or {"type": "object"}
    options = {name: body[name] for name in _SAMPLING if body.get(name) is not None}
    if request.stops:
        options["stop"] = request.stops
    if temperature := body.get("temperature"):
        options |= {"temperature": temperature} | ({} if is_vllms(route.dialect) else {"top_k": _SOME_TOKENS})
    if not is_vllms(route.dialect):
        guided = {"guide_type": "json_schema", "guide": json.dumps(schema)}
        options |= {"min_tokens": 1} | (guided if request.wants_json else {})
    else:
        options |= {"ignore_eos": False} | ({guide: json.dumps({"json": schema})} if request.wants_json else {})
    asked_for = ["return_num_input_tokens"]
    if with_logprobs and LOGPROBS_INPUT in declared:
        options["logprobs"] = TOP_TOKENS
        asked_for.append(LOGPROBS_INPUT)
    tokens, stream = request.max_tokens or _DEFAULT_TOKENS, request.is_streamed and route.streams
    inputs = route.dialect.inputs(body["prompt"], tokens, stream=stream, **options)
    return inputs | {name: True for name in asked_for if name in declared}


def embedding_inputs(text: str, dimensions: int | None = None) -> dict[str, Any]:
    """The backend reads only `embedding_request`, but its config requires `text_input` too."""
    pooling = {"dimensions": [dimensions]} if dimensions else {}
    return {"text_input": "", EMBEDDING_INPUT: json.dumps({"input": text, "pooling_params": pooling})}
