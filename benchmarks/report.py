"""Time and memory of `tritoncheck report` over 100,000 results, beside a tenth of that.

Run it as `python benchmarks/report.py`. The records are made up: nights of 500 checks, one in ten failing with
a log excerpt and a diagnosis, one in ten with measurements.
"""

import os
import random
import sys
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from statistics import median

from tritoncheck.record.schema import (
    RESULTS_FILE,
    Check,
    Diagnosis,
    Measurements,
    Placement,
    Result,
    Run,
    TargetRecord,
    Verdict,
)
from tritoncheck.record.writing import write_run

CHECKS_A_NIGHT = 500
NIGHTS = 200
ROUNDS = 3
FAILURE = {
    "verdict": Verdict.FAILED,
    "symptom": True,
    "message": "b: wanted GPU 1, but 27.8 of 28.5 GiB is on GPU 0.",
    "log_excerpt": 'I0301 02:00:00.000000 1 model_lifecycle.cc:472] "loading: b:1"\n' * 30,
    "diagnosis": Diagnosis(line="E0301 out of memory", line_number=40, cause="The GPU ran out of memory."),
}
PLACEMENTS = [Placement(owner=f"rank {n}", wanted=[n], net_bytes={n: 1 << 30}, method="per process") for n in range(4)]


def write_night(folder: Path, night: int) -> None:
    chance = random.Random(night)
    target = TargetRecord(name=f"nightly:{night}", kind="image", runtime="docker", digest=f"sha256:{night:064}")
    checks, lines = [], []
    for number in range(CHECKS_A_NIGHT):
        case, name = f"case_{number // 4}", f"check_{number % 4}"
        names = {"id": f"{case}.{name}[{target.name}]", "case": case, "check": name, "target": target.name}
        checks.append(Check(**names, title="A model keeps its weights on its GPU.", rerun=f"tritoncheck run -k {case}"))
        end = FAILURE if chance.random() < 0.1 else {"verdict": Verdict.PASSED, "symptom": False, "message": ""}
        measurements = Measurements(start_seconds=1, placements=PLACEMENTS if number % 10 == 0 else [])
        lines.append(Result(**names, **end, simulated=False, seconds=1, measurements=measurements).model_dump_json())
    started = datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(days=night)
    facts = {"id": folder.name, "harness_version": "0", "command": [], "host": "node"}
    folder.mkdir()
    write_run(folder, Run(**facts, started=started, finished=started, targets=[target], checks=checks))
    (folder / RESULTS_FILE).write_text("\n".join(lines), encoding="utf-8")


def measure(nights: list[Path], output: Path) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and peak megabytes."""
    command = [sys.executable, "-m", "tritoncheck", "report", *map(str, nights), "--report-dir", str(output)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    began = time.perf_counter()
    _, _, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet), 0)
    seconds = time.perf_counter() - began
    page = output / "index.html"
    assert f"History of {len(nights)} nights" in page.read_text(encoding="utf-8")
    page.unlink()
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        nights = [Path(scratch, f"night-{night}") for night in range(NIGHTS)]
        for night, folder in enumerate(nights):
            write_night(folder, night)
        sizes = (NIGHTS // 10, NIGHTS)
        rounds = [[measure(nights[:size], Path(scratch, "report")) for size in sizes] for _ in range(ROUNDS)]
    small, large = ([median(values) for values in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True))
    for size, (seconds, cpu, megabytes) in zip(sizes, (small, large), strict=True):
        print(f"report, {size * CHECKS_A_NIGHT:>7,} results: {seconds:5.2f} s, {cpu:5.2f} s of CPU, {megabytes:.0f} MB")
    print(f"ten times the results: {large[1] / small[1]:.1f} times the CPU, {large[2] / small[2]:.1f} times the memory")


if __name__ == "__main__":
    main()
