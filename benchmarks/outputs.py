"""CPU time of judging stored outputs, against merely reading them and calling `numpy.allclose`.

Run: python benchmarks/outputs.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from tritoncheck.judges.outputs import ReferenceOutputs
from tritoncheck.record.stored_replies import RepliesFile

SETS = [(64, (1, 256, 1024)), (10_000, (1, 384)), (1, (1, 4096, 4096))]  # the number of samples, and each one's shape
CHANGES = {
    "identical": lambda values: values,
    "last bit": lambda values: np.nextafter(values, np.float32(0)),
    "fp16": lambda values: values.astype("f2").astype("f4"),
}


def stored(folder, count, shape, change):
    file = RepliesFile(Path(folder))
    for number in range(count):
        file.add({"y": [change(np.random.default_rng(number).standard_normal(shape, "f4"))]})
    return file.outputs


def seconds_to_judge_and_to_read(before, after):
    started = time.process_time()
    assert not ReferenceOutputs(before, {}).compare(after)["y"].problem
    judged = time.process_time()
    for old, new in zip(before, after, strict=True):
        np.allclose(old["y"][0], new["y"][0])
    return judged - started, time.process_time() - judged


def main():
    print(f"{'samples':<26}{'change':<12}{'CPU s':>8}{'/ allclose':>12}")
    for count, shape in SETS:
        with tempfile.TemporaryDirectory() as folder:
            before = stored(folder, count, shape, CHANGES["identical"])
            for name, change in CHANGES.items():
                judging, reading = seconds_to_judge_and_to_read(before, stored(folder, count, shape, change))
                print(f"{f'{count:,} of {list(shape)}':<26}{name:<12}{judging:>8.2f}{judging / reading:>12.1f}")


if __name__ == "__main__":
    main()
