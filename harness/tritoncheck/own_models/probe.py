"""Holds one version of one of the user's models on a running server, and the samples to send to it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from typing import Any

from tritoncheck.deployment.deployment import Deployment
from tritoncheck.judges.outputs import Agreement, tolerances_by_output
from tritoncheck.judges.questions import Question, request_advice
from tritoncheck.models.config import config_from_json
from tritoncheck.models.declared_tensors import inputs_of, outputs_of
from tritoncheck.record.model_facts import Tolerance
from tritoncheck.record.rounds import CANDIDATE
from tritoncheck.samples.given import given_samples
from tritoncheck.samples.made_up import MadeUpSamples, made_up, tried_on
from tritoncheck.samples.sample import Sample, Samples
from tritoncheck.settings.file import Settings
from tritoncheck.support.errors import CouldNotAsk, NotRun
from tritoncheck.support.failures import NoAnswer, Refused
from tritoncheck.support.privacy import private
from tritoncheck.text.prompts import questions_for_answers, tokens_for
from tritoncheck.text.route import TextRoute
from tritoncheck.traffic.driving import ask_all
from tritoncheck.traffic.tensor_caller import TensorCaller, TensorExchange, TensorRequest
from tritoncheck.traffic.ways_in import usual_caller

_DECLARE_TENSORS = "Give a KServe transformer `get_input_types` and `get_output_types`, or test its predictor."


class Probe:
    def __init__(self, deployment: Deployment, name: str, version: str, settings: Settings) -> None:
        self.deployment = deployment
        self.name, self.version = name, version
        self.served = deployment.models[name]
        self.settings = settings
        self.permissions = deployment.endpoint.permissions
        self.config = config_from_json(deployment.status.about(name, "/config", version))
        self.steps = {step.name: step for step in _ensemble_steps(deployment, self.config)}
        # A client has to send whole sequences to an ensemble if any of its steps takes them.
        if stateful := [step for step in self.steps.values() if step.HasField("sequence_batching")]:
            self.config.sequence_batching.CopyFrom(stateful[0].sequence_batching)
        self.outputs = outputs_of(self.config)
        self.first_try_seconds = 0.0  # of a made-up sample, if this probe has tried them
        self.samples_left_out = 0  # of those that were given
        self.largest_errors: dict[str, float] = {}
        self._callers = ExitStack()
        self.caller = self.keep(usual_caller(deployment.endpoint, self.config, version))
        self.is_made_up = name not in settings.requests and not self.served.text

    def __str__(self) -> str:
        return f"{self.name} (version {self.version})" if self.version else self.name

    def close(self) -> None:
        self._callers.close()

    def keep(self, caller: TensorCaller) -> TensorCaller:
        """Returns the caller, which is then closed with this probe."""
        return self._callers.enter_context(closing(caller))

    @cached_property
    def samples(self) -> Samples:
        """Those to send. Made-up ones are tried when this is first read, and any that the model refuses is left out."""
        if self.served.cannot_be_prompted:
            raise CouldNotAsk(self.served.cannot_be_prompted)
        if route := self.served.text:
            return [partial(self._prompt, route, number) for number in range(len(self.questions))]
        if self.config.model_transaction_policy.decoupled and not self.deployment.endpoint.has_grpc:
            raise NotRun(f"{self}: it is decoupled, so it can be asked only at a grpc:// or grpcs:// address")
        is_asked = self.name in self.settings.requests or self.permissions.made_up_inputs
        if is_asked and not (self.permissions.may_refuse or self.config.input or self.config.output):
            raise CouldNotAsk(f"{self}: it has no config, and its metadata names no tensor. {_DECLARE_TENSORS}")
        if given := self.settings.requests.get(self.name):
            most = self.permissions.most_samples
            self.samples_left_out = len(whole := given_samples(given, self.config)) - len(whole[:most])
            return whole[:most]
        if not self.permissions.made_up_inputs:
            raise NotRun("it was not asked. Give it samples under [requests], or set server.made_up_inputs = true")
        return self.made_up.taken

    @cached_property
    def made_up(self) -> MadeUpSamples:
        key, folder, known = (self.name, self.version), self.served.folder, self.deployment.made_up
        if not self.permissions.may_refuse:  # it gets no request that it may refuse, only to find that out
            return MadeUpSamples(untried := made_up(self.config, folder), untried)
        if key not in known:
            known[key] = tried_on(self._refusal_of, self.config, folder)
        return known[key]

    def untried_sample(self) -> Sample:
        """Returns its first sample, without sending any to find out whether it is taken."""
        return (made_up(self.config, self.served.folder) if self.is_made_up else self.samples)[0]()

    def _refusal_of(self, sample: Sample) -> str | None:
        [exchange] = self.send([request := self.caller.prepare(sample)])
        self.first_try_seconds = self.first_try_seconds or exchange.seconds
        if exchange.error and not self.send([request])[0].error:
            raise self.refusal(f"{sample.origin}, which it served when it was sent again", exchange.error)
        return exchange.error

    @property
    def name_in_the_settings(self) -> str:
        """They go by production's names."""
        renamed = {new: old for old, new in self.settings.candidate.names.items()}
        return renamed.get(self.name, self.name) if self.settings.side == CANDIDATE else self.name

    def statistics(self, model: str) -> list[Any]:
        """Returns those of each version of this model, or of one of its steps."""
        return list(self.deployment.status.about(model, "/stats")["model_stats"])

    @cached_property
    def questions(self) -> list[Question]:
        assert self.served.text
        return questions_for_answers(self.name, self.served.text, self.settings, self.permissions)

    @cached_property
    def tolerances(self) -> dict[str, Tolerance]:
        """The tolerances that the user has set, by output."""
        has_floats = {name: output.datatype.startswith(("FP", "BF")) for name, output in self.outputs.items()}
        given = self.settings.tolerances.get(self.name, {})
        if self.settings.side == CANDIDATE and isinstance(given, dict):  # an output that it has lost is a difference
            given = {name: given[name] for name in given if name in has_floats}
        return tolerances_by_output(self.name, given, has_floats)

    def note_error(self, output: str, agreement: Agreement) -> None:
        """Keeps the largest, so that a later sign-off can tell whether a narrower tolerance would have passed too."""
        self.largest_errors[output] = min(max(self.largest_errors.get(output, 0), agreement.share), sys.float_info.max)

    def steady_outputs(self, among: Iterable[str]) -> list[str]:
        """Returns those outputs that have to be the same each time. Generated text may drift, so it has none."""
        return [] if self.served.text else [name for name in among if self.tolerances.get(name) != "ignore"]

    def ask(self, request: TensorRequest, caller: TensorCaller | None = None) -> TensorExchange:
        """Sends a request that has to be answered."""
        exchange = self.ask_once(request, caller)
        if exchange.error:
            raise self.refusal(request.sample.origin, exchange.error)
        return exchange

    def ask_once(self, request: TensorRequest, caller: TensorCaller | None = None) -> TensorExchange:
        """Returns the reply, which may be an error. Refusing made-up input is no fault of the model's."""
        [exchange] = self.send([request], caller=caller)
        if exchange.error and self.may_be_the_inputs_fault(request.sample):
            said = private(exchange.error)
            raise CouldNotAsk(f"{self}: it did not take made-up input ({said}). {request_advice(self.name)}")
        return exchange

    def may_be_the_inputs_fault(self, refused: Sample) -> bool:
        """Made-up input is not the cause if the model serves some, or serves this now, or if another version does."""
        if not self.is_made_up or (self.name, self.caller.version) in self.deployment.have_answered:
            return False
        [again] = self.send([self.caller.prepare(refused)])
        return bool(again.error) and not self._another_version_takes(refused)

    def send(
        self, requests: Sequence[TensorRequest], at_once: int = 1, caller: TensorCaller | None = None
    ) -> list[TensorExchange]:
        """Returns whatever came back. It raises only if the server dies or falls silent."""
        shapes = {(self.name, self.version, at_once > 1, shapes_in(each.sample)) for each in set(requests)}
        is_new = self.permissions.is_unshared and not shapes <= self.deployment.shapes_served
        setting, seconds = self._patience(is_new=is_new)
        try:
            exchanges = ask_all(caller or self.caller, requests, at_once, seconds)
        except NoAnswer as silence:
            if not self.deployment.endpoint.has_been_silent:
                raise
            raise NoAnswer(f"{str(silence).removesuffix('.')} ({setting}).") from None
        self.deployment.shapes_served |= shapes
        if not all(exchange.error for exchange in exchanges):
            self.deployment.note_an_answer(self.name, (caller or self.caller).version)
        return exchanges

    def _patience(self, *, is_new: bool) -> tuple[str, float]:
        """Returns the setting and its seconds. A backend may build its engine when it first meets a shape."""
        timeouts, route = self.settings.timeouts, self.served.text
        if route:
            return "timeouts.stall", timeouts.stall or route.stall_seconds
        if is_new and (for_a_load := timeouts.start or self.served.start_seconds) > timeouts.request:
            return "timeouts.start, which the first request of each shape gets", for_a_load
        return "timeouts.request", timeouts.request

    def refusal(self, origin: str, error: str) -> Refused:
        return Refused(f"{self}: wanted an answer to {origin}, but got the error: {private(error)}")

    def _another_version_takes(self, sample: Sample) -> bool:
        for version in self.deployment.status.about(self.name).get("versions") or []:
            if version != self.version:
                other = self.keep(usual_caller(self.deployment.endpoint, self.config, version))
                if not self.send([other.prepare(sample)], caller=other)[0].error:
                    return True
        return False

    def _prompt(self, route: TextRoute, number: int) -> Sample:
        question = self.questions[number]
        values: dict[str, Any] = route.dialect.inputs(question.prompt, tokens_for(question), stream=False)
        declared = inputs_of(self.config)
        return Sample(question.origin, [[declared[name].fit(value) for name, value in values.items()]])


def shapes_in(sample: Sample) -> tuple[object, ...]:
    return tuple((tensor.name, tensor.array.shape) for tensor in sample.steps[0])


def _ensemble_steps(deployment: Deployment, config: Any) -> Iterator[Any]:
    """Yields the config of each of an ensemble's steps, and of their steps in turn."""
    for step in config.ensemble_scheduling.step:
        version = str(step.model_version) if step.model_version > 0 else ""
        yield (inner := config_from_json(deployment.status.about(step.model_name, "/config", version)))
        yield from _ensemble_steps(deployment, inner)
