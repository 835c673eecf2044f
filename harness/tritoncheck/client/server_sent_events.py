"""Parses the server-sent events of `generate_stream` and of the OpenAI frontend, as a gateway may pass them on."""

import codecs
import json
import re
from typing import Any

DONE = "[DONE]"  # ends an OpenAI stream. It is no JSON, so it is read as an event with this one field.
_DONE_AS_JSON = {DONE.encode(): json.dumps({DONE: True}).encode()}
# A comment, or another field. It begins with the end of the line before, which is far quicker to find than `^`.
_NO_DATA = re.compile(rb"\n(?:id|event|retry|):.*")


def parse_events(lines: bytes) -> list[dict[str, Any]]:
    """Returns the JSON of each event in these whole lines. A plain JSON reply counts as one event."""
    # Two events with no blank line between them are joined, as a client would join them, and are then no JSON.
    documents = [each for each in _data_in(lines).split(b"\n\n") if each.strip()]
    if documents:
        documents[-1] = _DONE_AS_JSON.get(documents[-1].strip(), documents[-1])
    # One call for all of them is several times faster than one for each.
    try:
        events = json.loads(f"[{b','.join(documents).decode(errors='replace')}]")
    except ValueError as error:
        raise ValueError("an event is not JSON, or no blank line ends it") from error
    if not all(isinstance(event, dict) for event in events):
        raise ValueError("an event is not a JSON object")
    return list(events)


def whole_events(stream: bytes) -> bytes:
    """Leaves out the event in the middle of which a stream has stalled."""
    return stream.replace(b"\r\n", b"\n").rpartition(b"\n\n")[0]


def has_data(piece: bytes) -> bool:
    """Tells whether a piece of a stream is more than what keeps its connection alive."""
    return bool(_data_in(piece).strip())


def _data_in(lines: bytes) -> bytes:
    plain = b"\n" + lines.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return _NO_DATA.sub(b"", plain).replace(b"\ndata:", b"\n ")
