"""How often `compare` stops a loss of speed or memory and passes a healthy change, from 2.46 to 2.51.

Each model is one trial. Of the checks only `model_answers` runs, so that the comparison's own load decides.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

from measuring import answers_by_model

from tritoncheck.models.config import write_config

HEALTHY = ["same", "slower_10", "faster", "jitter", "cache"]
BROKEN = ["less_throughput", "stalls", "leak"]
IN_BATCHES = ["batching_off", "serialised", "memory_at_a_full_batch", "leak_in_batches"]
# By kind of model: how it works, the seconds of a batch, and the faults that only it can have.
KINDS = {
    "batches": ("wait", 0.01, IN_BATCHES),
    "quick": ("wait", 0.002, IN_BATCHES),
    "slow": ("wait", 0.1, IN_BATCHES),
    "cpu": ("spin", 0.003, ["batching_off"]),
    "ensemble": ("wait", 0.02, IN_BATCHES),
    "sequences": ("wait", 0.005, ["serialised"]),
    "stream": ("stream", 0.01, ["late_first_response"]),
}
X, Y = ([{"name": name, "data_type": "TYPE_FP32", "dims": [4]}] for name in "xy")


def write_model(repository: Path, name: str, kind: str, change: str) -> None:
    work, seconds, _ = KINDS[kind]
    config = {"max_batch_size": 0 if kind == "stream" else 4, "input": X, "output": Y}
    if kind == "ensemble":
        step = {"model_name": f"{name}_step", "model_version": -1, "input_map": {"x": "x"}, "output_map": {"y": "y"}}
        write_config(repository / name, {**config, "platform": "ensemble", "ensemble_scheduling": {"step": [step]}})
        (repository / name / "1").mkdir()
        name = f"{name}_step"
    if kind == "stream":
        config["model_transaction_policy"] = {"decoupled": True}
    elif kind == "sequences":
        config["sequence_batching"] = {}
    elif change != "batching_off":
        config["dynamic_batching"] = {}
    config["instance_group"] = [{"kind": "KIND_CPU", "count": 1 if work != "wait" else 2}]
    config["parameters"] = {"change": change, "work": work, "seconds": seconds}
    write_config(repository / name, {**config, "backend": "python"})
    (repository / name / "1").mkdir()
    shutil.copy(Path(__file__).with_name("changing_model.py"), repository / name / "1/model.py")


def trial(kind: str, changes: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for change in changes:
            write_model(folder / "old", change, kind, "jitter" if change == "jitter" else "same")
            write_model(folder / "new", change, kind, change)
        repositories = ["--model-repository=old", "--candidate-repository=new"]
        return answers_by_model(folder, changes, *repositories, "-k", "model_answers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=["batches", "stream"])
    parser.add_argument("--changes", nargs="+", help="only these; late_start has to be alone, since it is the server's")
    parser.add_argument("--busy", type=int, default=0, metavar="N", help="keep so many other processes spinning")
    arguments = parser.parse_args()
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    with ExitStack() as spinning:
        for _ in range(arguments.busy):
            spinning.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for kind in arguments.kinds * arguments.rounds:
            for change, answer in trial(kind, arguments.changes or [*HEALTHY, *BROKEN, *KINDS[kind][2]]).items():
                tallies[change][answer] += 1
    for change, tally in tallies.items():
        print(f"{change:<25}{'healthy' if change in HEALTHY else 'broken':<9}{dict(tally)}")


if __name__ == "__main__":
    main()
