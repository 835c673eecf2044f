"""Makes up a request for a model from its config."""

import math
from collections.abc import Mapping
from typing import Any

from tritoncheck.judges.questions import request_advice
from tritoncheck.support.errors import CouldNotAsk

MOST_MADE_UP_NUMBERS, MOST_MADE_UP_STRINGS = 1 << 24, 1 << 20  # in one request


def made_up(metadata: Mapping[str, Any], config: Any) -> dict[str, Any]:
    """Returns a value for each required input: ones, in the smallest shape that the input allows."""
    import numpy as np
    from tritonclient.utils import triton_to_np_dtype

    optional = {tensor.name for tensor in config.input if tensor.optional}
    required = [tensor for tensor in metadata["inputs"] if tensor["name"] not in optional] or metadata["inputs"]
    shapes = {tensor["name"]: [abs(size) for size in tensor["shape"]] for tensor in required}
    for is_text, most in ((False, MOST_MADE_UP_NUMBERS), (True, MOST_MADE_UP_STRINGS)):
        count = sum(math.prod(shapes[t["name"]]) for t in required if (t["datatype"] == "BYTES") == is_text)
        if count > most:
            raise CouldNotAsk(
                f"{config.name}: a made-up request would have {count:,} elements, and the limit is {most:,}. "
                f"{request_advice(config.name)}"
            )
    return {
        t["name"]: np.full(shapes[t["name"]], "1" if t["datatype"] == "BYTES" else 1, triton_to_np_dtype(t["datatype"]))
        for t in required
    }
