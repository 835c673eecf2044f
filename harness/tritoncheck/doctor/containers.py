"""Examines Docker, and how it would hand GPUs to a container."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tritoncheck.doctor.remarks import Remark, lacking
from tritoncheck.gpus.machine import Device
from tritoncheck.runtimes.docker_daemon import asking_docker
from tritoncheck.support.deadline import OutOfTime, deadline
from tritoncheck.support.errors import Infrastructure

ANSWER_SECONDS = 20
HOOK = "nvidia-container-runtime-hook"
TOOLKIT_FIX = (
    "Install it (https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html), "
    "run `sudo nvidia-ctk runtime configure --runtime=docker`, and restart Docker."
)
CDI_FIX = "Run `sudo nvidia-ctk cdi generate --output=/var/run/cdi/nvidia.yaml`, as after every change of MIG layout."


def examine_docker(*, needed: bool) -> tuple[Remark, Mapping[str, Any] | None]:
    """Returns a remark on the Docker daemon, and what `docker info` says if the daemon answers."""
    try:
        with deadline(ANSWER_SECONDS), asking_docker("ask for its version") as api:
            info, address = api.info(), api.base_url
    except OutOfTime:
        text = f"The Docker daemon did not answer in {ANSWER_SECONDS} s."
        return Remark(lacking(needed), "Docker", text, "Restart it."), None
    except Infrastructure as problem:
        text, fix = str(problem), "Install Docker Engine (https://docs.docker.com/engine/install/) and start it."
        if "Permission denied" in text:
            fix = "Run `sudo usermod -aG docker $USER`, and log in again."
        elif shutil.which("dockerd"):
            fix = "Run `sudo systemctl start docker`, and check DOCKER_HOST."
        return Remark(lacking(needed), "Docker", text, fix), None
    text = f"{info['ServerVersion']} on {info['OperatingSystem']}"
    if address != "http+docker://localhost":
        text += ", over the network. Servers mount this machine's folders, so the daemon has to share them."
        return Remark("note", "Docker", text, "Run tritoncheck on the daemon's machine, and unset DOCKER_HOST."), info
    return Remark("ok", "Docker", text), info


def examine_toolkit(info: Mapping[str, Any], devices: Sequence[Device], *, needed: bool) -> Remark:
    """Looks for the NVIDIA Container Toolkit. Only the target's start on a GPU shows whether it works."""
    if shutil.which(HOOK) or "nvidia" in (info.get("Runtimes") or {}):
        return Remark("ok", "Toolkit", "Docker hands out GPUs through NVIDIA's hook")
    if not (specs := _cdi_specs(info.get("CDISpecDirs") or [])):
        text = "Docker has neither the hook nor the CDI devices of the NVIDIA Container Toolkit."
        return Remark(lacking(needed), "Toolkit", text, TOOLKIT_FIX)
    if unlisted := [device.uuid for device in devices if device.uuid not in specs]:
        return Remark(lacking(needed), "Toolkit", f"NVIDIA's CDI devices lack {', '.join(unlisted)}.", CDI_FIX)
    return Remark("ok", "Toolkit", "Docker hands out GPUs through CDI")


def _cdi_specs(folders: Sequence[str]) -> str:
    texts = []
    for file in (file for folder in folders for kind in ("*.yaml", "*.json") for file in Path(folder).glob(kind)):
        with suppress(OSError):
            texts.append(file.read_text(errors="replace"))
    return "".join(text for text in texts if "nvidia.com/gpu" in text)
