"""Finds the devices that could serve a check, from `--gpus` and the check's needs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tritoncheck.gpus import grant
from tritoncheck.gpus.lease import shared_folder
from tritoncheck.gpus.machine import Device, Machine, NoDriver
from tritoncheck.gpus.simulated import SimulatedMachine
from tritoncheck.record.schema import Gpu
from tritoncheck.support.errors import BadInput, Infrastructure, NotRun

FALLBACK_GPUS = 4


@dataclass(frozen=True)
class Offer:
    machine: Machine
    candidates: list[Device]


class GpuPool:
    def __init__(self, spec: str | None, scratch: Callable[[], Path]) -> None:
        self._spec = spec.strip() if spec else None
        self._scratch = scratch
        self._machines: dict[str, Machine] = {}
        self.disabled = (self._spec or "").lower() == "none"
        self.absence = "This job has no GPU."
        if self._spec:
            _ = self.devices  # so that a mistake shows at once

    @property
    def machine(self) -> Machine:
        if self._spec and self._spec.lower().startswith("sim:"):
            # Runs that name the same simulation share it, as they would share a node.
            layout = self._spec[4:].lower()
            if not layout.isalnum():
                raise BadInput(f"--gpus: unknown simulation '{self._spec}'. Give sim:N or sim:mig.")
            return self._machine(
                self._spec, lambda: SimulatedMachine.create(layout, shared_folder("simulated") / layout)
            )
        return self._machine("real", lambda: None)

    @cached_property
    def devices(self) -> list[Device]:
        """The devices that this job may use."""
        if self.disabled:
            return []
        try:
            present = self.machine.devices
            if not self.machine.simulation:
                self.absence = grant.why_none(present, os.environ)
        except NoDriver as absence:
            self.absence, present = str(absence), []
        if self.machine.simulation:
            return grant.granted(present, {k: v for k, v in os.environ.items() if k == "CUDA_VISIBLE_DEVICES"})
        return grant.chosen(self._spec, present, os.environ) if self._spec else grant.granted(present, os.environ)

    def offer(
        self, count: int, *, mig: bool, may_simulate: bool, optional: bool = False, advice: str | None = None
    ) -> Offer | None:
        """Returns the devices that could serve a check, or None if the GPU is `optional` and none suits."""
        if len(suitable := _suitable(self.devices, count, mig)) >= count:
            return Offer(self.machine, suitable)
        if may_simulate and not self._spec:
            layout = "mig" if mig else str(max(count, FALLBACK_GPUS))
            machine = self._machine(layout, lambda: SimulatedMachine.create(layout, self._scratch() / f"gpus-{layout}"))
            return Offer(machine, machine.devices)
        if not self.devices and not self.disabled:
            said = (self.absence, advice, "Give `--gpus none` to run only what needs no GPU.")
            raise Infrastructure(" ".join(filter(None, said)))
        if optional:
            return None
        wanted = "a MIG slice" if mig else f"{count} whole GPUs" if count > 1 else "a GPU"
        why = f"needs {wanted}, and this job has {len(suitable) or 'none'}"
        raise NotRun(f"{why}. {advice}" if advice and not suitable else why)

    def describe(self) -> tuple[str | None, list[Gpu]]:
        """Returns the driver's version and this job's devices. A broken driver is left for the checks to report."""
        try:
            return self.machine.driver if self.devices else None, [self.machine.describe(d) for d in self.devices]
        except Infrastructure:
            return None, []

    def close(self) -> None:
        while self._machines:
            self._machines.popitem()[1].close()

    def _machine(self, key: str, simulation: Callable[[], SimulatedMachine | None]) -> Machine:
        if key not in self._machines:
            self._machines[key] = Machine(simulation())
        return self._machines[key]


def _suitable(devices: list[Device], count: int, mig: bool) -> list[Device]:
    slices = [device for device in devices if device.mig]
    whole = [device for device in devices if not device.mig]
    if mig:
        return slices
    # Most drivers show a process only one slice, so slices serve only checks that need a single GPU.
    return whole or (slices if count == 1 else [])
