"""Runs a program in Docker, and chooses its container's options: mounts, GPUs, network, user and limits."""

import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import docker
from docker.types import DeviceRequest, DriverConfig, LogConfig, Mount, Ulimit

from tritoncheck.runtimes.base import NON_ROOT_ID, ImageRuntime, Job, Launch, add_simulated_driver
from tritoncheck.runtimes.docker_daemon import Daemon, asking_docker
from tritoncheck.runtimes.docker_images import DockerImages
from tritoncheck.runtimes.docker_job import Container
from tritoncheck.support.errors import Infrastructure
from tritoncheck.support.waiting import poll

# The container's standard input is its lifeline: when we die, however we die, the daemon closes it and the
# container stops and removes itself. It also carries signals, which a user who is not root could not send directly.
# At the end it opens up the folders that models have made, or such a user could not remove them.
_SUPERVISOR = """
exec 3<&0
"$@" </dev/null 3<&- &
server=$!
(while read -r signal pid <&3; do kill -"$signal" "$pid"; done; kill -KILL $server) 2>/dev/null &
wait $server 2>/dev/null
code=$?
printf '%s\\n' "$TRITONCHECK_SCRATCH" | while read -r folder; do
    [ -z "$folder" ] || find "$folder" -type d -exec chmod a+rwx {} + 2>/dev/null
done
exit $code
"""
_STACK = Ulimit(name="stack", soft=64 << 20, hard=64 << 20)
_MEMLOCK = Ulimit(name="memlock", soft=-1, hard=-1)
_ABANDONED_SECONDS = 3600
# From Docker 29.3, a daemon without NVIDIA's hook lets its driver for AMD answer.
_NO_WAY_TO_THE_GPU = re.compile(
    "could not select device driver|failed to discover GPU vendor|AMD CDI spec not found|unresolvable CDI devices"
)
OWNER_LABEL = "tritoncheck.owner"


class DockerRuntime(ImageRuntime):
    has_own_network = True
    hides_other_gpus = True
    images = DockerImages()

    def __init__(self, image: str) -> None:
        with asking_docker(f"inspect {image}") as api:
            details, daemon = api.inspect_image(image), Daemon.behind(api)
            _remove_abandoned(api)
        self._image = details["Id"]
        config = details["Config"] or {}
        self.env = dict(entry.split("=", 1) for entry in config.get("Env") or [] if "=" in entry)
        # NVIDIA's entrypoint sets up forward compatibility. One that starts Triton itself cannot be given a command.
        entrypoint = config.get("Entrypoint") or []
        starts_triton = any(re.search(r"(^|[/ ])tritonserver( |$)", word) for word in entrypoint)
        self._entrypoint = [] if starts_triton else entrypoint
        self._daemon = daemon
        self._rootless = daemon.has("rootless")
        self._shares_network = not self._rootless and "Docker Desktop" not in daemon.info.get("OperatingSystem", "")
        self._cdi = bool(daemon.podman)  # it drops any other request for GPUs in silence
        self._may_lock_memory = True
        self._jobs: list[Container] = []

    def bind_address(self, *, opens_ports: bool) -> str:
        return "0.0.0.0" if self._is_bridged(opens_ports) else "127.0.0.1"

    def start(self, launch: Launch, output: Callable[[bytes], None]) -> Job:
        if launch.overlays and self._daemon.podman:
            raise Infrastructure("Podman's socket would mount an empty folder in place of an overlay.")
        self.expect_leftovers(launch)
        job = self._start_as_allowed(launch, output)
        self._jobs = [*(other for other in self._jobs if not other.is_removed()), job]
        return job

    @classmethod
    def remove_leftovers(cls, owner: str) -> bool:
        return _remove_containers(owner)

    def close(self) -> None:
        while self._jobs:
            self._jobs.pop().await_removal()

    def _start_as_allowed(self, launch: Launch, output: Callable[[bytes], None]) -> "Container":
        """Starts the container, retrying to learn how this daemon hands out GPUs and whether it may lock memory."""
        try:
            return Container(self._options(launch), output)
        except Infrastructure as refusal:
            if "setting rlimit" in str(refusal) and self._may_lock_memory:
                self._may_lock_memory = False
            elif not _NO_WAY_TO_THE_GPU.search(str(refusal)):
                raise
            elif not self._cdi:
                self._cdi = True
            else:
                advice = "Install the NVIDIA Container Toolkit, which hands out GPUs, or renew its CDI devices."
                raise Infrastructure(f"{advice} {refusal}") from None
        return self._start_as_allowed(launch, output)

    def _is_bridged(self, opens_ports: bool) -> bool:
        # The host's network starts sooner and has no proxy to blur how a connection closes.
        return opens_ports or not self._shares_network

    def _gpu_requests(self, launch: Launch, env: dict[str, str]) -> list[DeviceRequest]:
        """Returns what to ask of the daemon for the launch's GPUs, and adds to `env` what they need."""
        uuids = [gpu.uuid for gpu in launch.gpus]
        if launch.machine and launch.machine.simulation:
            add_simulated_driver(env, launch)
            env["SIMGPU_GRANTED"] = ",".join(uuids)
            return []
        if not uuids:
            return []
        if self._daemon.why_no_gpus:
            raise Infrastructure(self._daemon.why_no_gpus)
        if self._cdi:
            return [DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={uuid}" for uuid in uuids])]
        env["NVIDIA_VISIBLE_DEVICES"] = ",".join(uuids)
        return [DeviceRequest(device_ids=uuids, capabilities=[["gpu"]])]

    def _user(self, launch: Launch) -> str | None:
        # Rootless Docker maps its root to us.
        current = "0:0" if self._rootless else f"{os.getuid()}:{os.getgid()}"
        non_root = f"{NON_ROOT_ID}:{NON_ROOT_ID}" if current.startswith("0:") else current
        return {"default": None, "current": current, "non-root": non_root}[launch.user]

    def _options(self, launch: Launch) -> dict[str, Any]:
        env = {**self.env, **launch.env, "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "NVIDIA_VISIBLE_DEVICES": "void"}
        env["TRITONCHECK_SCRATCH"] = "\n".join(map(str, launch.scratch))
        requests, mounts = self._gpu_requests(launch, env), _mounts(launch)
        if user := self._user(launch):
            env.update(USER="tritoncheck", HOME="/tmp")
        if user and not user.startswith("0:"):
            mounts += _open_root_folder(launch, mounts)
        bridged = self._is_bridged(launch.opens_ports)
        return {
            "image": self._image,
            "labels": {OWNER_LABEL: launch.folder.parent.name},
            "entrypoint": [*self._entrypoint, "sh", "-c", _SUPERVISOR, "sh"],
            "command": list(launch.command),
            # None unsets a variable that the image has.
            "environment": {**env, "CUDA_VISIBLE_DEVICES": None if launch.gpus else ""},
            "user": user,
            "stdin_open": True,
            "healthcheck": {"test": ["NONE"]},
            "ports": list(launch.ports) if bridged else None,
            "host_config": {
                "auto_remove": True,
                "network_mode": "bridge" if bridged else "host",
                "port_bindings": {port: ("127.0.0.1", port) for port in launch.ports} if bridged else None,
                "mounts": mounts,
                "device_requests": requests,
                "shm_size": launch.shm_mib << 20,
                "ulimits": [_STACK, _MEMLOCK] if requests and self._may_lock_memory else [_STACK],
                "log_config": LogConfig(type="none"),
                # Podman would allow 2048 threads, which a few ranks exceed on a machine with many cores.
                "pids_limit": -1 if self._daemon.podman else None,
                # A remapped user may not share the host's network, and what it wrote would not be ours.
                "userns_mode": "host" if self._daemon.has("userns") else None,
                # The other way to let a container read our mounts would relabel the user's own files.
                "security_opt": ["label=disable"] if self._daemon.has("selinux") else None,
            },
        }


def _open_root_folder(launch: Launch, mounts: Iterable[Mount]) -> list[Mount]:
    """An image's /root is private, which would hide from other users what is mounted below it, such as root's cache."""
    if not any(mount["Target"].startswith("/root/") for mount in mounts):
        return []
    (launch.folder / "root").mkdir(exist_ok=True)
    (launch.folder / "root").chmod(0o755)
    return [Mount("/root", str(launch.folder / "root"), type="bind")]


def _mounts(launch: Launch) -> list[Mount]:
    read_only, writable = [launch.folder, *launch.read_only], [*launch.writable, *launch.scratch]
    if launch.machine and (simulation := launch.machine.simulation):
        read_only.append(simulation.library_dir)
        writable.append(simulation.folder)
    sources = {path: path for path in (*read_only, *writable)} | {m.inside: m.source for m in launch.user_mounts}
    binds = [
        Mount(str(inside), str(source), type="bind", read_only=inside not in writable)
        for inside, source in sorted(sources.items())
    ]
    # The daemon mounts each as a volume with no name, which goes with the container.
    drivers = {
        overlay.folder: DriverConfig("local", {"type": "overlay", "device": "overlay", "o": overlay.options})
        for overlay in launch.overlays
    }
    return binds + [Mount(str(at), None, no_copy=True, driver_config=driver) for at, driver in drivers.items()]


def _remove_abandoned(api: docker.APIClient) -> None:
    """Removes old containers that are not running, which may be all that a crashed machine left of a run."""
    for container in api.containers(all=True, filters={"label": OWNER_LABEL, "status": ["created", "exited"]}):
        if container["Created"] < time.time() - _ABANDONED_SECONDS:
            with suppress(docker.errors.APIError):
                api.remove_container(container["Id"], v=True)


def _remove_containers(owner: str) -> bool:
    def none_left() -> bool:
        containers = client.containers(all=True, quiet=True, filters={"label": f"{OWNER_LABEL}={owner}"})
        for container in containers:
            with suppress(docker.errors.APIError):  # it is already removing itself
                client.remove_container(container["Id"], force=True, v=True)
        # The daemon may still be carrying out the owner's last request to create one.
        return not containers and time.monotonic() > settled

    try:
        client = docker.from_env().api
        settled = time.monotonic() + 1
        return poll(none_left, 30, longest_pause=0.2)
    except (docker.errors.DockerException, OSError):
        return False
