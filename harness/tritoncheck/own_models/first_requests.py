"""Gives each GPU model that another one calls its first request alone, since many take their memory only then.

Memory that is taken while an ensemble or business logic answers could be that of any model which it calls.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from tritoncheck.client.tensors import Tensor
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.own_models.probe import Probe
from tritoncheck.samples.sample import Sample
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import BadInput, CouldNotAsk, NotRun


def ask_its_parts_alone(deployment: Deployment, name: str, settings: Settings) -> None:
    """Does so once for a server. The replies are not judged: each model's own checks see to that."""
    if name in deployment.asked_alone or not (deployment.gpu_watch and deployment.gpu_watch.gpus):
        return
    parts = deployment.parts_of(name)
    on_gpus = [part for part in parts if part.may_use_a_gpu]
    alone = [part.name for part in on_gpus if on_gpus[1:] and not part.is_only_a_step and part.name != name]
    if any(part.calls_models for part in parts):
        inside = [model for model in deployment.models.values() if model.is_in_the_server and model.may_use_a_gpu]
        alone += [model.name for model in inside if not model.is_only_a_step]
    for model in alone:
        if model not in deployment.asked_alone:
            _ask(deployment, model, settings)
    if on_gpus[1:]:
        _ask(deployment, name, settings)
    deployment.give_turn_to(name)


def _ask(
    deployment: Deployment, name: str, settings: Settings, inputs: Sequence[Tensor] = (), version: str = ""
) -> Sequence[Tensor]:
    """Sends the inputs, or else a sample of its own, and returns the outputs. An ensemble is asked step by step."""
    deployment.asked_alone.add(name)
    deployment.give_turn_to(name)
    with suppress(NotRun, CouldNotAsk, BadInput), closing(Probe(deployment, name, version, settings)) as probe:
        sample = Sample(f"the first request to {name}", [inputs]) if inputs else probe.untried_sample()
        if probe.config.ensemble_scheduling.step:
            return _step_by_step(probe, sample.steps[0])
        [exchange] = probe.send([probe.caller.prepare(sample)])
        return () if exchange.error else next(iter(exchange.responses()), ())
    return ()


def _step_by_step(ensemble: Probe, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Passes the tensors on as Triton would, so that each step gets real input. It ends where a step gives none."""
    tensors, waiting = {tensor.name: tensor for tensor in inputs}, list(ensemble.config.ensemble_scheduling.step)
    left_out = {each.name for each in ensemble.config.input} - tensors.keys()  # optional ones
    while ready := [step for step in waiting if set(step.input_map.values()) - left_out <= tensors.keys()]:
        waiting.remove(step := ready[0])
        given, version = _renamed(tensors, step.input_map), str(step.model_version) if step.model_version > 0 else ""
        for output in _ask(ensemble.deployment, step.model_name, ensemble.settings, given, version):
            if output.name in step.output_map:
                tensors[step.output_map[output.name]] = output
    return _renamed(tensors, {name: name for name in ensemble.outputs})


def _renamed(tensors: Mapping[str, Tensor], old_by_new: Mapping[str, str]) -> list[Tensor]:
    return [replace(tensors[old], name=new) for new, old in old_by_new.items() if old in tensors]
