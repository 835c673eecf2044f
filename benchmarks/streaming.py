"""The load generator's CPU time for each streamed token, beside perf_analyzer's on the same server and model."""

import json
import os
import resource
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from measuring import embedded, interleaved, project, show

from tritoncheck import Llm, cache
from tritoncheck.engines.reference import Reference
from tritoncheck.serving import streams
from tritoncheck.serving.evidence import Evidence
from tritoncheck.serving.server import Server
from tritoncheck.serving.starting import Order, start

TOKENS = 48  # as repeated_tokens asks for
PROMPT = "412, 413, 414,"
REQUESTS = 512


def perf_analyzer(libraries: Path) -> Path:
    """The last tritonclient wheels that carry it need two libraries, which the Triton wheel has."""

    def fill(folder: Path) -> None:
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "tritonclient==2.48.0"], cwd=folder, check=True
        )
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            (folder / "perf_analyzer").write_bytes(wheel.read("tritonclient-2.48.0.data/data/bin/perf_analyzer"))
        (folder / "perf_analyzer").chmod(0o755)
        for name, pattern in {"libb64.so.0d": "libb64*", "libcudart.so.12": "libcudart*"}.items():
            (folder / name).write_bytes(next(libraries.glob(pattern)).read_bytes())

    return cache.entry("peers/perf_analyzer", fill) / "perf_analyzer"


def ours(server: Server, concurrency: int) -> float:
    before = time.process_time()
    step = streams.generate(
        server.instance.ports.http,
        server.text_model("llm"),
        [PROMPT] * REQUESTS,
        concurrency=concurrency,
        max_tokens=TOKENS,
        stall_seconds=60,
    )
    tokens = sum(reply.tokens for reply in step.replies)
    if tokens != REQUESTS * TOKENS:
        raise AssertionError(f"{tokens} tokens came")
    return (time.process_time() - before) / tokens * 1e6


def theirs(server: Server, program: Path, folder: Path, concurrency: int) -> float:
    """Over gRPC, since it cannot stream over HTTP."""
    inputs = server.text_model("llm").dialect.inputs(PROMPT, TOKENS, stream=True)
    (folder / "inputs.json").write_text(json.dumps({"data": [{name: [value] for name, value in inputs.items()}]}))
    command = [str(program), "-m", "llm", "-i", "grpc", "-u", f"127.0.0.1:{server.instance.ports.grpc}", "--streaming"]
    command += ["--async", f"--concurrency-range={concurrency}", f"--request-count={REQUESTS}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = os.environ | {"LD_LIBRARY_PATH": str(program.parent)}
    subprocess.run([*command, "--input-data=inputs.json"], cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / (REQUESTS * TOKENS) * 1e6


def compare(server: Server, program: Path, folder: Path, concurrency: int) -> None:
    ways = {
        "perf_analyzer": lambda: theirs(server, program, folder, concurrency),
        "tritoncheck": lambda: ours(server, concurrency),
    }
    show(f"Client CPU for each token, {concurrency} streams", interleaved(ways, 2), "µs", ["perf_analyzer"])


def main() -> None:
    with project() as folder, embedded() as subject:
        program = perf_analyzer(Path(subject.installation.home).resolve().parents[1] / "nvidia_pytriton.libs")
        order = Order((Llm(batch_size=8),), (), True, (), (), False, None)
        engine, evidence = Reference(subject.inventory, subject.settings), Evidence(folder / "server", subject.settings)
        server = start(order, subject, engine, None, evidence)
        try:
            for concurrency in (64, 512):
                compare(server, program, folder, concurrency)
        finally:
            server.instance.destroy()


if __name__ == "__main__":
    main()
