"""What the benchmarks share: a bare Triton to compare with, and interleaved rounds."""

import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

from tritoncheck import Echo
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.settings.file import Settings
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.targets.choosing import named_in

TRITONCHECK = str(Path(sys.executable).with_name("tritoncheck"))
ONE_REQUEST = '''"""Echoes."""
from tritoncheck import Echo, case

pytestmark = case(reports=[])

def test_echoes(triton):
    assert triton.serve(Echo()).infer("echo", {"x": 7})["y"] == [7]
'''


@contextmanager
def project() -> Iterator[Path]:
    """A folder with a one-request case, and the same model in `models/` for the peers."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        (folder / "cases").mkdir()
        (folder / "cases/test_one_request.py").write_text(ONE_REQUEST)
        Echo().write(folder / "models")
        yield folder


@contextmanager
def embedded() -> Iterator[PreparedTarget]:
    with closing(Testbed(Settings())) as testbed:
        prepared = testbed.prepare(named_in(testbed.settings)[0])
        if not isinstance(prepared, PreparedTarget):
            raise prepared
        yield prepared


def run_tritoncheck(folder: Path, *arguments: str) -> list[dict[str, Any]]:
    subprocess.run([TRITONCHECK, "run", *arguments], cwd=folder, capture_output=True, check=False)
    return [json.loads(line) for line in (folder / "reports/latest/results.jsonl").read_text().splitlines()]


def answers_by_model(folder: Path, models: Sequence[str], *arguments: str) -> dict[str, str]:
    """Compares 2.46 with 2.51, and returns the answer that each model would have got in a repository of its own."""
    command = [TRITONCHECK, "compare", "2.46", "2.51", "--gpus=none", "--report-dir=out", *arguments]
    started, done = time.monotonic(), subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not (folder / "out/signoff.json").exists():
        raise SystemExit(done.stdout + done.stderr)
    signoff = json.loads((folder / "out/signoff.json").read_text())
    answers = {}
    for model in models:
        own = [each for each in signoff["differences"] if each["of"]["name"] == model or each["aspect"] == "start"]
        states = {each["state"] for each in own}
        [checks] = [set(row["checks"].values()) for row in signoff["models"] if row["of"]["name"] == model]
        is_open = "unknown" in states or checks != {"passed"}
        answers[model] = "NO-GO" if "worse" in states or "failed" in checks else "INCOMPLETE" if is_open else "GO"
    print(f"{done.stdout}{answers} in {time.monotonic() - started:.0f} s.", flush=True)
    return answers


def bare_flags(models: Path | str, port: int, address: str = "127.0.0.1") -> list[str]:
    """The least that serves a request."""
    return [
        f"--model-repository={models}",
        "--disable-auto-complete-config",
        "--allow-grpc=false",
        "--allow-metrics=false",
        f"--http-address={address}",
        f"--http-port={port}",
    ]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def status(port: int, path: str, body: str | None = None) -> int:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection, suppress(OSError):
        connection.request("POST" if body else "GET", path, body)
        return connection.getresponse().status
    return 0


def await_ready(port: int, every: float) -> None:
    deadline = time.monotonic() + 60
    while status(port, "/v2/health/ready") != 200:
        if time.monotonic() > deadline:
            raise TimeoutError("the server did not become ready")
        time.sleep(every)


def one_request(port: int) -> None:
    body = json.dumps({"inputs": [{"name": "x", "datatype": "INT32", "shape": [1], "data": [7]}]})
    if status(port, "/v2/models/echo/infer", body) != 200:
        raise AssertionError("the request failed")


def timed(work: Callable[[], object]) -> Callable[[], float]:
    def seconds() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return seconds


def interleaved(ways: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each way's median. They take turns, so that whatever else the machine does hits them alike."""
    figures = [{name: way() for name, way in ways.items()} for _ in range(rounds)]
    return {name: median(each[name] for each in figures) for name in ways}


def show(title: str, figures: Mapping[str, float], unit: str, bases: Sequence[str]) -> None:
    print(f"\n{title}")
    for name, figure in figures.items():
        ratios = ", ".join(f"{figure / figures[base]:.2f} x {base}" for base in bases if base != name)
        print(f"  {name:<34}{figure:>9.3f} {unit}   {ratios}", flush=True)
