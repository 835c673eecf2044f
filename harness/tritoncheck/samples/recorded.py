"""The file that `tritoncheck record` writes for each sample: its way in, and the body of each of its requests."""

import base64
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from tritoncheck.samples.sample import WayIn
from tritoncheck.support.errors import BadInput
from tritoncheck.support.folders import sample_files
from tritoncheck.support.sample_files import RawFiles, json_values_in

OPENAI_WAY = "openai"


class RecordedSample(NamedTuple):
    way_in: str  # a `WayIn`, or `OPENAI_WAY`
    requests: list[dict[str, Any]]  # a request over gRPC has the form of a KServe body too
    version: str = ""  # if the client named one

    def as_json(self) -> str:
        return json.dumps(self._asdict(), default=lambda raw: base64.b64encode(raw).decode()) + "\n"


def recorded_in(value: object) -> RecordedSample | None:
    if not isinstance(value, dict) or "way_in" not in value or value["way_in"] not in (*get_args(WayIn), OPENAI_WAY):
        return None
    requests = value.get("requests")
    if not (isinstance(requests, list) and requests):
        return None
    return RecordedSample(value["way_in"], requests, str(value.get("version", "")))


def versions_named_in(given: object) -> list[str]:
    """Returns the versions that recorded clients asked for by number. Triton reads 01 as 1."""
    if not isinstance(given, Path) or isinstance(given, RawFiles):
        return []
    named = set()
    for file in sample_files(given):
        with suppress(BadInput):  # it is in another form, such as a body with binary tensors
            samples = filter(None, (recorded_in(value) for _, value in json_values_in(file)))
            named |= {str(int(sample.version)) for sample in samples if sample.version.isdecimal()}
    return sorted(named)
