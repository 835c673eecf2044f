"""Turns a warning into an error if it shows that a judgement never ran."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from tritoncheck.authoring.observations import Observations
from tritoncheck.support import redaction
from tritoncheck.support.errors import BadInput

_SLIPS = {
    r"was never awaited": "The check made a coroutine and never awaited it, so nothing in it was judged",
    r"should return None.*'(numpy\.)?bool_?'": "The check returned a truth value, which nobody reads. Assert it",
}


@contextmanager
def watching_for_slips(seen: Observations) -> Iterator[None]:
    try:
        with warnings.catch_warnings(record=True) as caught:
            for pattern in _SLIPS:
                warnings.filterwarnings("always", f".*{pattern}")
            yield
    finally:
        for warning in caught:
            text = redaction.clear(str(warning.message))
            for pattern, advice in _SLIPS.items():
                if re.search(pattern, text):
                    seen.record(BadInput(f"{advice}."))
            warnings.showwarning(text, warning.category, warning.filename, warning.lineno)
