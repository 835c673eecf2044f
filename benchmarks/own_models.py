"""What testing the user's models costs: beside perf_analyzer, and as the models and the samples grow in number."""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import psutil
from measuring import embedded, interleaved, project, show, timed
from streaming import perf_analyzer

from tritoncheck.comparing.model_timing import ModelTiming
from tritoncheck.comparing.servers import SideServer, servers_of
from tritoncheck.comparing.sides import read_sides
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.models.config import write_config
from tritoncheck.own_models.model_load import ModelLoad, Plan
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.rounds import SIDES
from tritoncheck.record.schema import Check
from tritoncheck.settings.file import Settings

MODEL = """import time, triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        time.sleep(%g)
        return [pb.InferenceResponse([pb.Tensor("y", r.inputs()[0].as_numpy()[..., :4] * 2)]) for r in requests]
"""


def write_model(repository: Path, name: str, values: int = 4, seconds: float = 0.001, batch: int = 0) -> None:
    x, y = ({"name": name, "data_type": "TYPE_FP32", "dims": [size]} for name, size in (("x", values), ("y", 4)))
    config = {"backend": "python", "input": [x], "output": [y], "instance_group": [{"kind": "KIND_CPU"}]}
    write_config(repository / name, config | ({"max_batch_size": batch, "dynamic_batching": {}} if batch else {}))
    (repository / name / "1").mkdir()
    (repository / name / "1/model.py").write_text(MODEL % seconds)


def analyze(program: Path, server: Deployment, model: str, *options: str) -> tuple[str, float]:
    """Runs perf_analyzer over HTTP, and returns what it said and the CPU seconds that it took."""
    command = [str(program), "-m", model, "-u", f"127.0.0.1:{server.endpoint.ports.http}", *options]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    said = subprocess.check_output(command, env=os.environ | {"LD_LIBRARY_PATH": str(program.parent)}, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return said, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ours_under_load(load: ModelLoad, plan: Plan, seconds: float) -> tuple[float, float]:
    """Returns the requests a second, and the microseconds of CPU for each, with every reply judged."""
    before, started, cpu = load.requests, time.perf_counter(), time.process_time()
    while time.perf_counter() - started < seconds:
        load.take(plan, 1)
    sent = load.requests - before
    return sent / (time.perf_counter() - started), (time.process_time() - cpu) / sent * 1e6


def theirs_under_load(program: Path, server: Deployment, model: str, at_once: int, count: int) -> tuple[float, float]:
    """The difference between two counts leaves out what it spends on starting."""
    options = [f"--concurrency-range={at_once}", "--async"]
    (_, few), (said, more) = (
        analyze(program, server, model, *options, f"--request-count={n}") for n in (count, 3 * count)
    )
    return float(re.findall(r"throughput: ([\d.]+)", said)[-1]), (more - few) / (2 * count) * 1e6


def client_cost(program: Path, server: Deployment, settings: Settings, model: str, count: int) -> None:
    with closing(Probe(server, model, "1", settings)) as probe:
        (load := ModelLoad(server, model, settings, probe)).connect()
        plan = load.plan("saturated")
        ours, theirs = zip(
            *(
                (ours_under_load(load, plan, 3), theirs_under_load(program, server, model, plan.at_once, count))
                for _ in range(3)
            ),
            strict=True,
        )
    for place, (title, unit) in enumerate([("Requests a second", "/s"), ("Client CPU for each request", "µs")]):
        figures = {
            "perf_analyzer": median(each[place] for each in theirs),
            "the load": median(each[place] for each in ours),
        }
        show(f"{title}, {model}, {plan.at_once} at once", figures, unit, ["perf_analyzer"])


def time_to_a_verdict(program: Path, servers: Sequence[SideServer]) -> None:
    model = ModelVersion("own", [Check(id="", case="", check="", target="", model="10ms", model_version="1")], [])
    ways = {
        "perf_analyzer on both": timed(
            lambda: [analyze(program, each.deployment(), "10ms", "--concurrency-range=16") for each in servers]
        ),
        "tritoncheck": timed(lambda: ModelTiming(Pair(model, model), {}).in_turns(*servers)),
    }
    show("Time to a verdict on latency, throughput, stalls and leaks", interleaved(ways, 1), "s", list(ways)[:1])


def beside_perf_analyzer() -> None:
    with project() as folder, embedded() as prepared:
        program = perf_analyzer(Path(prepared.home).resolve().parents[1] / "nvidia_pytriton.libs")
        write_model(folder / "own", "echo", seconds=0, batch=16)
        write_model(folder / "own", "4MB", values=1 << 20)
        write_model(folder / "own", "10ms", seconds=0.01, batch=8)
        sides = read_sides(dict.fromkeys(SIDES, "2.51"), {"model_repository": [str(folder / "own")], "gpus": "none"})
        with servers_of(sides, folder / "servers") as servers:
            server, _ = (each.deployment() for each in servers)
            for model, count in (("echo", 20_000), ("4MB", 200)):
                client_cost(program, server, servers[0].settings, model, count)
            time_to_a_verdict(program, servers)


def measure(title: str, models: int, samples: int, *arguments: str) -> None:
    """Runs a command on small models, and prints its time and the memory of the harness's largest process."""
    with project() as folder:
        for number in range(models):
            write_model(folder / "own", f"m{number}")
        data = [{"x": [number, 1, 2, 3]} for number in range(samples)]
        (folder / "samples.json").write_text(json.dumps({"data": data}))
        (folder / "tritoncheck.toml").write_text('[requests]\nm0 = "samples.json"')
        command = [sys.executable, "-m", "tritoncheck", *arguments, "--model-repository=own", "--gpus=none"]
        started, sizes = time.monotonic(), []
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while psutil.wait_procs([process], timeout=0.5)[1]:
            with suppress(psutil.NoSuchProcess):
                own = [each for each in (process, *process.children()) if each.name() != "tritonserver"]
                sizes.append(max(each.memory_info().rss for each in own) >> 20)
        memory = f"{sizes[len(sizes) // 4]} MiB after a quarter of it, and {max(sizes)} at most"
        print(f"  {title:<34}{time.monotonic() - started:>7.1f} s, {memory}, exit {process.returncode}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, help="only compare this many models")
    parser.add_argument("--soak", metavar="DURATION", help="only soak one model for this long")
    arguments = parser.parse_args()
    if arguments.soak:
        measure(f"--soak {arguments.soak}", 1, 8, "run", "-k", "model_leaks", "--soak", arguments.soak)
        return
    if not arguments.models:
        beside_perf_analyzer()
    print("\nThe whole of `compare`")
    for models, samples in [(arguments.models, 8)] if arguments.models else [(5, 8), (5, 1000), (20, 8)]:
        measure(f"{models} models, {samples:,} samples", models, samples, "compare", "2.46", "2.51")


if __name__ == "__main__":
    main()
