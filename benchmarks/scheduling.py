"""A night on eight simulated GPUs, beside the shortest time that any schedule could take.

The leases, the scheduler and the servers are real. Each check holds its GPUs for a made-up time: that of a real
engine's start, at one second for 20. The first run has no timings to go by.
"""

import os
import random
import sys
from datetime import datetime
from pathlib import Path

from measuring import project, run_tritoncheck, show

GPUS = 8
# How many checks, on how many GPUs, for between how many seconds.
MIX = [(4, 4, 8, 18), (10, 2, 4, 12), (22, 1, 2, 12), (23, 0, 0, 0.3)]
CASE = '''"""Holds its GPUs."""
import time
from tritoncheck import case, needs

pytestmark = case(reports=[])

@needs(gpus={gpus})
def test_holds(triton):
    assert triton.serve().is_ready()
    time.sleep({seconds})
'''


def night(folder: Path) -> dict[str, float]:
    # -n auto on a node with the cores to go with its GPUs.
    results = run_tritoncheck(folder, "-k", "test_nightly", f"--gpus=sim:{GPUS}", "-n", str(GPUS + 4))
    if {result["verdict"] for result in results} != {"passed"}:
        raise AssertionError(results)
    ends = [datetime.fromisoformat(result["finished"].replace("Z", "+00:00")).timestamp() for result in results]
    first_start = min(end - result["seconds"] for end, result in zip(ends, results, strict=True))
    gpu_seconds = sum(result["seconds"] * len(result["gpus"]) for result in results)
    return {
        "lower bound": max(gpu_seconds / GPUS, *(result["seconds"] for result in results)),
        "first check to last": max(ends) - first_start,
    }


def main(seed: str = "1") -> None:
    chance = random.Random(seed)
    with project() as folder:
        os.environ["TRITONCHECK_LOCKS"] = str(folder / "locks")
        name = folder.name.lower()  # so that no earlier timings apply
        checks = [(gpus, chance.uniform(least, most)) for count, gpus, least, most in MIX for _ in range(count)]
        for number, (gpus, seconds) in enumerate(chance.sample(checks, len(checks))):
            (folder / f"cases/test_nightly_{name}_{number}.py").write_text(CASE.format(gpus=gpus, seconds=seconds))
        for history in ("without timings", "with timings"):
            show(f"{len(checks)} checks on {GPUS} GPUs, {history}", night(folder), "s", ["lower bound"])


if __name__ == "__main__":
    main(*sys.argv[1:])
