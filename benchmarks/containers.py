"""Twenty one-request cases in Docker, and a server that dies while starting, beside testcontainers and the bare SDK.

Give the base image as the argument.
"""

import os
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import docker
from measuring import (
    await_ready,
    bare_flags,
    embedded,
    free_port,
    interleaved,
    one_request,
    project,
    run_tritoncheck,
    show,
    timed,
)

from tritoncheck.runtimes.registry import image_runtime
from tritoncheck.targets.embedded_image import build_image

CASES = 20
PEER_PATIENCE_SECONDS = 20  # its default is 120
DIES = '''"""Dies."""
from tritoncheck import Python, case

pytestmark = case(reports=[])
SOURCE = "import os, time; print('dying at', time.time(), flush=True); os.kill(os.getppid(), 9)"

def test_dies(triton):
    triton.serve(Python("dies", SOURCE))
'''


def with_testcontainers(image: str, models: Path) -> None:
    os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"  # its reaper is another image, and would only slow it
    os.environ.update(TESTCONTAINERS_HOST_OVERRIDE="127.0.0.1", TESTCONTAINERS_CONNECTION_MODE="docker_host")
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import HttpWaitStrategy

    container = DockerContainer(image).with_command(["tritonserver", *bare_flags("/models", 8000, "0.0.0.0")])
    container.with_volume_mapping(str(models), "/models")
    container.ports["8000"] = ("127.0.0.1", free_port())  # its own method would publish on every interface
    container.waiting_for(HttpWaitStrategy(8000, "/v2/health/ready").with_startup_timeout(PEER_PATIENCE_SECONDS))
    try:
        container.start()
        one_request(int(container.get_exposed_port(8000)))
    finally:
        container.stop()


def with_the_sdk(image: str, models: Path) -> None:
    port, command = free_port(), ["tritonserver", *bare_flags("/models", 8000, "0.0.0.0")]
    options = {"ports": {8000: ("127.0.0.1", port)}, "volumes": [f"{models}:/models:ro"]}
    container = docker.from_env().containers.run(image, command, detach=True, **options)
    try:
        await_ready(port, 0.005)
        one_request(port)
    finally:
        container.remove(force=True)


def ours(folder: Path, *arguments: str) -> None:
    results = run_tritoncheck(folder, "-k", "one_request", f"--repeat={CASES}", *arguments)
    if [result["verdict"] for result in results] != ["passed"] * CASES:
        raise AssertionError(results)


def our_delay(folder: Path, *arguments: str) -> float:
    (result,) = run_tritoncheck(folder, "-k", "test_dies", *arguments)
    died = float(result["log_excerpt"].split("dying at ")[1].split()[0])
    return datetime.fromisoformat(result["finished"].replace("Z", "+00:00")).timestamp() - died


def peers_delay(image: str, folder: Path) -> float:
    """From its start, which is about half a second before the death."""
    (folder / "models/echo/1/model.py").write_text("raise RuntimeError")
    started = time.monotonic()
    with suppress(Exception):
        with_testcontainers(image, folder / "models")
    return time.monotonic() - started


def main(base_image: str) -> None:
    in_docker = ("--runtime=docker", f"--base-image={base_image}")
    with project() as folder, embedded() as prepared:
        image, models = (
            build_image(prepared.target.name, base_image, image_runtime("docker"), prepared.workspace),
            folder / "models",
        )
        ways = {
            "testcontainers": timed(lambda: [with_testcontainers(image, models) for _ in range(CASES)]),
            "bare Docker SDK": timed(lambda: [with_the_sdk(image, models) for _ in range(CASES)]),
            "tritoncheck": timed(lambda: ours(folder, *in_docker)),
            "tritoncheck -n auto": timed(lambda: ours(folder, *in_docker, "-n", "auto")),
        }
        show(f"{CASES} cases in Docker", interleaved(ways, 3), "s", ["testcontainers", "bare Docker SDK"])
        (folder / "cases/test_dies.py").write_text(DIES)
        delays = {
            "testcontainers": peers_delay(image, folder),
            "tritoncheck in Docker": max(our_delay(folder, *in_docker) for _ in range(3)),
            "tritoncheck as a process": max(our_delay(folder) for _ in range(3)),
        }
        show("From a server's death while starting to the verdict", delays, "s", [])


if __name__ == "__main__":
    main(sys.argv[1])
