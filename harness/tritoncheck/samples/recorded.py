"""The file that `tritoncheck record` writes for each sample: its way in, and the body of each of its requests."""

import base64
import json
from typing import Any, NamedTuple, get_args

from tritoncheck.samples.sample import WayIn

OPENAI_WAY = "openai"


class RecordedSample(NamedTuple):
    way_in: str  # a `WayIn`, or `OPENAI_WAY`
    requests: list[dict[str, Any]]  # a request over gRPC has the form of a KServe body too

    def as_json(self) -> str:
        return json.dumps(self._asdict(), default=lambda raw: base64.b64encode(raw).decode()) + "\n"


def recorded_in(value: object) -> RecordedSample | None:
    if not isinstance(value, dict) or "way_in" not in value or value["way_in"] not in (*get_args(WayIn), OPENAI_WAY):
        return None
    requests = value.get("requests")
    return RecordedSample(value["way_in"], requests) if isinstance(requests, list) and requests else None
