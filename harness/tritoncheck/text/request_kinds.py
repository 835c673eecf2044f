"""Sorts a team's own requests by the feature that each relies on, and chooses some of each kind from a large log."""

import json
import math
from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from tritoncheck.judges.text_requests import CHAT, EMBEDDINGS, TextRequest, field_in
from tritoncheck.support.grouping import grouped

MOST_REPLAYED = 200


def of_the_user(origin: str, body: dict[str, Any]) -> TextRequest:
    return TextRequest(body, origin, f"your {_kind_of(TextRequest(body))}")


def _kind_of(request: TextRequest) -> str:
    """Names the feature that a client would miss most."""
    features = {
        "embeddings": request.route == EMBEDDINGS,
        "requests with tools": request.has_tools,
        "requests for JSON": request.wants_json,
        "requests with stop": request.stops,
        "chats with history": "assistant" in _roles(request),
        "chats with a system message": not {"system", "developer"}.isdisjoint(_roles(request)),
        "chats": request.route == CHAT,
    }
    return next((kind for kind, has_it in features.items() if has_it), "completions")


def some_of_each_kind(requests: Iterable[TextRequest], most: int = MOST_REPLAYED) -> list[TextRequest]:
    """Takes requests from each group in turn, so that a rare feature is never left out for a common one."""
    distinct = [alike[0] for alike in grouped(requests, lambda request: request.key).values()]
    if len(distinct) <= most:
        return distinct
    kinds = grouped(distinct, lambda request: request.kind).values()
    queues = [_in_turn(map(_spread, grouped(kind, _likeness).values())) for kind in kinds]
    return list(islice(_in_turn(queues), most))


def _in_turn(queues: Iterable[Iterable[TextRequest]]) -> Iterable[TextRequest]:
    return filter(None, chain.from_iterable(zip_longest(*queues)))


def _likeness(request: TextRequest) -> tuple[object, ...]:
    model = str(request.body.get("model"))  # which may name an adapter
    return *sorted(request.body), *sorted(_roles(request)), model, request.is_streamed, int(math.log2(_size(request)))


def _spread(alike: Sequence[TextRequest]) -> list[TextRequest]:
    """Puts the longest first, and the rest in an order that has nothing to do with their place in the log."""
    longest = max(alike, key=_size)
    return sorted(alike, key=lambda request: (request is not longest, request.key))


def _size(request: TextRequest) -> int:
    return len(json.dumps(request.body))


def _roles(request: TextRequest) -> set[str]:
    messages = request.body.get("messages")
    return {str(field_in(message, "role")) for message in messages} if isinstance(messages, list) else set()
