"""What testing the user's models costs: beside perf_analyzer, and as the models and the samples grow in number."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import psutil
from measuring import embedded, interleaved, project, show, timed
from streaming import perf_analyzer

from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.starting import ServerRequest, start_server
from tritoncheck.models.config import write_config
from tritoncheck.models.users_repository import UsersRepository
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.speed import judge_in_turns
from tritoncheck.own_models.stopwatch import Stopwatch
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.settings.file import Settings

REQUESTS = 300
MODEL = """import time, triton_python_backend_utils as pb
class TritonPythonModel:
    def execute(self, requests):
        time.sleep(%g)
        return [pb.InferenceResponse([pb.Tensor("y", r.inputs()[0].as_numpy()[:4] * 2)]) for r in requests]
"""


def write_model(repository: Path, name: str, values: int = 4, seconds: float = 0.001) -> None:
    x, y = ({"name": name, "data_type": "TYPE_FP32", "dims": [size]} for name, size in (("x", values), ("y", 4)))
    config = {"backend": "python", "input": [x], "output": [y], "instance_group": [{"kind": "KIND_CPU"}]}
    write_config(repository / name, config)
    (repository / name / "1").mkdir()
    (repository / name / "1/model.py").write_text(MODEL % seconds)


def analyze(program: Path, server: Deployment, model: str, *options: str) -> float:
    """Runs perf_analyzer, and returns the CPU seconds that it took."""
    command = [str(program), "-m", model, "-i", "grpc", "-u", f"127.0.0.1:{server.endpoint.ports.grpc}", *options]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = os.environ | {"LD_LIBRARY_PATH": str(program.parent)}
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def client_cpu(program: Path, server: Deployment, probe: Probe) -> None:
    stopwatch = Stopwatch(probe)

    def ours(send: Callable[[int], float]) -> Callable[[], float]:
        def microseconds() -> float:
            before = time.process_time()
            for sent in range(REQUESTS):
                send(sent)
            return (time.process_time() - before) / REQUESTS * 1e6

        return microseconds

    def theirs() -> float:
        # The difference between two counts leaves out what it spends on starting.
        few, more = (analyze(program, server, probe.name, f"--request-count={n}") for n in (REQUESTS, 3 * REQUESTS))
        return (more - few) / (2 * REQUESTS) * 1e6

    ways = {"perf_analyzer": theirs, "timing": ours(stopwatch.time), "the leak check": ours(stopwatch.alone.ask_again)}
    show(f"Client CPU for each request, {probe.name}", interleaved(ways, 3), "µs", ["perf_analyzer"])


def beside_perf_analyzer() -> None:
    with project() as folder, embedded() as prepared:
        program = perf_analyzer(Path(prepared.home).resolve().parents[1] / "nvidia_pytriton.libs")
        write_model(folder / "own", "small", seconds=0.005)
        write_model(folder / "own", "4MB", values=1 << 20)
        settings = Settings.model_validate({"model_repository": str(folder / "own")})
        request = ServerRequest(prepared, UsersRepository(prepared.inventory, settings))
        evidence = [ServerEvidence(folder / name, settings) for name in "ab"]
        servers = [start_server(request, settings, each, None, None) for each in evidence]
        try:
            for name in ("small", "4MB"):
                with closing(Probe(servers[0], name, "1", settings)) as probe:
                    client_cpu(program, servers[0], probe)
            one, other = (Probe(server, "small", "1", settings) for server in servers)
            ways = {
                "perf_analyzer on both": timed(lambda: [analyze(program, server, "small") for server in servers]),
                "tritoncheck": timed(
                    lambda: judge_in_turns(Stopwatch(one), Stopwatch(other), None, None, ModelFacts())
                ),
            }
            show("Time to a verdict on speed", interleaved(ways, 1), "s", ["perf_analyzer on both"])
        finally:
            for server in servers:
                server.destroy()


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
