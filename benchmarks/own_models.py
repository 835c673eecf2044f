"""What testing the user's models costs: beside perf_analyzer, and as the models and the samples grow in number."""

import json
import os
import resource
import subprocess
import sys
import time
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
from tritoncheck.probing.probe import Probe
from tritoncheck.probing.speed import judge_in_turns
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
    request = probe.encode(probe.samples[0]())

    def ours() -> float:
        before = time.process_time()
        for _ in range(REQUESTS):
            probe.ask(request, "a sample")
        return (time.process_time() - before) / REQUESTS * 1e6

    def theirs() -> float:
        # The difference between two counts leaves out what it spends on starting.
        few, more = (analyze(program, server, probe.name, f"--request-count={n}") for n in (REQUESTS, 3 * REQUESTS))
        return (more - few) / (2 * REQUESTS) * 1e6

    figures = interleaved({"perf_analyzer": theirs, "tritoncheck": ours}, 3)
    show(f"Client CPU for each request, {probe.name}", figures, "µs", ["perf_analyzer"])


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
                "tritoncheck": timed(lambda: judge_in_turns(one, other, None, ModelFacts())),
            }
            show("Time to a verdict on speed", interleaved(ways, 1), "s", ["perf_analyzer on both"])
        finally:
            for server in servers:
                server.destroy()


def compare(models: int, samples: int) -> None:
    with project() as folder:
        for number in range(models):
            write_model(folder / "own", f"m{number}")
        data = [{"x": [number, 1, 2, 3]} for number in range(samples)]
        (folder / "samples.json").write_text(json.dumps({"data": data}))
        (folder / "tritoncheck.toml").write_text('[requests]\nm0 = "samples.json"')
        command = [sys.executable, "-m", "tritoncheck", "compare", "2.46", "2.51", "--model-repository=own"]
        started, peak = time.monotonic(), 0
        process = psutil.Popen([*command, "--gpus=none"], cwd=folder, stdout=subprocess.DEVNULL)
        while psutil.wait_procs([process], timeout=0.5)[1]:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, *(each.memory_info().rss for each in (process, *process.children())))
        took = f"{time.monotonic() - started:>6.1f} s, the harness's peak {peak >> 20} MiB"
        print(f"  {models:>3} models, {samples:>5,} samples {took}, exit {process.returncode}", flush=True)


def main() -> None:
    beside_perf_analyzer()
    print("\nThe whole of `compare`")
    for models, samples in ((5, 8), (5, 1000), (20, 8)):
        compare(models, samples)


if __name__ == "__main__":
    main()
