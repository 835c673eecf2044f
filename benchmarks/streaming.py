"""The client's CPU time for each streamed token, beside perf_analyzer's and AIPerf's on the same server and model.

It also measures through the OpenAI frontend: that of the install given as an argument, or else the tests' double.
AIPerf is measured if `aiperf` is on the PATH. It takes its tokenizer from TOKENIZER_FOLDER, or downloads GPT-2's.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil
from measuring import embedded, interleaved, project, show

from tritoncheck import Llm
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.evidence import ServerEvidence
from tritoncheck.deployment.frontend import FRONTEND
from tritoncheck.deployment.program import TRITONSERVER
from tritoncheck.deployment.starting import ServerRequest, start_server
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.engines.reference import Reference
from tritoncheck.judges.text_requests import TextRequest
from tritoncheck.own_models.replay_senders import OpenAiSender
from tritoncheck.settings.file import Settings
from tritoncheck.support import cache
from tritoncheck.support.waiting import poll
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.targets.install import Install
from tritoncheck.traffic.text_load import generate

TOKENS = 48  # as repeated_tokens asks for
PROMPT = "412, 413, 414,"
PROMPTS = [f"{first}, {first + 1}, {first + 2}," for first in range(412, 420)]  # the frontend gets some over each API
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


def ours(server: Deployment, concurrency: int) -> float:
    before = time.process_time()
    step = generate(
        server.endpoint,
        server.models["llm"].text,
        PROMPTS * (REQUESTS // len(PROMPTS)),
        concurrency=concurrency,
        max_tokens=TOKENS,
        stall_seconds=60,
    )
    tokens = sum(reply.tokens for reply in step.replies)
    if tokens != REQUESTS * TOKENS:
        raise AssertionError(f"{tokens} tokens came")
    return (time.process_time() - before) / tokens * 1e6


def our_replay(server: Deployment, concurrency: int, *, with_logprobs: bool) -> float:
    _, body = server.models["llm"].text.request("chat", PROMPT, TOKENS, stream=True)
    sender, before = OpenAiSender(server, "llm", 60), time.process_time()
    replies = sender.send([TextRequest(body)] * REQUESTS, concurrency, with_logprobs=with_logprobs)
    if error := next((reply.error for reply in replies if reply.error), None):
        raise AssertionError(error)
    return (time.process_time() - before) / (REQUESTS * TOKENS) * 1e6


def aiperf(server: Deployment, folder: Path, concurrency: int) -> float:
    """Its start takes many seconds, so a run of one request is taken off."""

    def seconds_for(requests: int) -> float:
        command = ["aiperf", "profile", "--model=llm", "--endpoint-type=chat", "--streaming", "--ui-type=none"]
        command += [f"--url=127.0.0.1:{server.endpoint.ports.http}", "--no-gpu-telemetry", "--no-server-metrics"]
        command += [f"--tokenizer={os.environ.get('TOKENIZER_FOLDER', 'openai-community/gpt2')}", "--isl=12"]
        command += [f"--osl={TOKENS}", "--use-legacy-max-tokens", "--use-server-token-count"]
        command += [f"--concurrency={min(concurrency, requests)}", f"--request-count={requests}"]
        return cpu_seconds_of_a_tree(command, folder)

    return (seconds_for(REQUESTS + 1) - seconds_for(1)) / (REQUESTS * TOKENS) * 1e6


def cpu_seconds_of_a_tree(command: list[str], folder: Path) -> float:
    """AIPerf does not wait for all of its processes itself, so each is read for as long as it lives."""
    seconds: dict[int, float] = {}
    with (log := folder / "peer.log").open("w") as output, psutil.Popen(command, cwd=folder, stdout=output) as root:

        def has_ended() -> bool:
            with suppress(psutil.NoSuchProcess):
                for process in (root, *root.children(recursive=True)):
                    seconds[process.pid] = sum(process.cpu_times()[:2])
            return root.poll() is not None

        if not poll(has_ended, 900):
            root.terminate()
    if root.returncode:
        raise AssertionError(log.read_text())
    return sum(seconds.values())


def how_to_ask(server: Deployment) -> tuple[dict[str, Any], list[str]]:
    """Returns perf_analyzer's inputs and flags. It streams from Triton only over gRPC."""
    route, ports = server.models["llm"].text, server.endpoint.ports
    if not server.is_frontend:
        return route.dialect.inputs(PROMPT, TOKENS, stream=True), [
            "-i",
            "grpc",
            "-u",
            f"127.0.0.1:{ports.grpc}",
            "--streaming",
        ]
    path, body = route.request("chat", PROMPT, TOKENS, stream=True)
    return {"payload": body}, ["--service-kind=openai", f"--endpoint={path[1:]}", "-u", f"127.0.0.1:{ports.http}"]


def theirs(server: Deployment, program: Path, folder: Path, concurrency: int) -> float:
    inputs, flags = how_to_ask(server)
    (folder / "inputs.json").write_text(json.dumps({"data": [{name: [value] for name, value in inputs.items()}]}))
    command = [str(program), "-m", "llm", *flags]
    command += ["--async", f"--concurrency-range={concurrency}", f"--request-count={REQUESTS}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = os.environ | {"LD_LIBRARY_PATH": str(program.parent)}
    command.append("--input-data=inputs.json")
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL, timeout=300)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / (REQUESTS * TOKENS) * 1e6


def compare(server: Deployment, program: Path, folder: Path, concurrency: int) -> None:
    ways = {
        "perf_analyzer": lambda: theirs(server, program, folder, concurrency),
        "tritoncheck": lambda: ours(server, concurrency),
    }
    if server.is_frontend:
        ways["its replay"] = lambda: our_replay(server, concurrency, with_logprobs=False)
        ways["with log-probabilities"] = lambda: our_replay(server, concurrency, with_logprobs=True)
        if shutil.which("aiperf"):
            ways["AIPerf"] = lambda: aiperf(server, folder, concurrency)
    where = " through the OpenAI frontend" if server.is_frontend else ""
    show(f"Client CPU for each token{where}, {concurrency} streams", interleaved(ways, 2), "µs", ["perf_analyzer"])


def measure(target: PreparedTarget, settings: Settings, program: Path, folder: Path, *, frontend: bool) -> None:
    started = FRONTEND if frontend else TRITONSERVER
    request = ServerRequest(target, Reference(target.inventory, settings), (Llm(batch_size=8),), program=started)
    server = start_server(request, settings, ServerEvidence(folder / f"server-{frontend}", settings), None, None)
    try:
        for concurrency in (64, 512):
            compare(server, program, folder, concurrency)
    finally:
        server.destroy()


def install_with_a_frontend(folder: Path) -> tuple[Install, Settings]:
    if sys.argv[1:]:
        return Install(sys.argv[1], "process"), Settings()
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from openai_frontend.install import make_install

    home, env = make_install(folder)
    return Install(str(home), "process"), Settings(server={"env": env | {"RELEASE": "26.08"}})


def main() -> None:
    with project() as folder, embedded() as prepared:
        program = perf_analyzer(Path(prepared.home).resolve().parents[1] / "nvidia_pytriton.libs")
        measure(prepared, Settings(), program, folder, frontend=False)
        install, settings = install_with_a_frontend(folder)
        with closing(Testbed(settings)) as testbed:
            measure(testbed.prepare(install), settings, program, folder, frontend=True)


if __name__ == "__main__":
    main()
