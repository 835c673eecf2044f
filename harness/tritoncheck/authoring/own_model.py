"""One served version of one of the user's own models, as a check with `@needs(each_model=...)` sees it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from tritoncheck.authoring import observations, plain_asserts
from tritoncheck.authoring.assertions import assert_right, conclude
from tritoncheck.authoring.model_under_test import ModelUnderTest
from tritoncheck.authoring.server import Server
from tritoncheck.client.grpc import is_model_ready
from tritoncheck.deployment.deployment import Deployment
from tritoncheck.deployment.testbed import Testbed
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.placement_evidence import GpuMemory
from tritoncheck.judges.questions import Answer
from tritoncheck.models.config import config_from_json
from tritoncheck.own_models import answers, leaks, load, survival
from tritoncheck.own_models.asking import Asking
from tritoncheck.own_models.attempt_findings import judge_attempts
from tritoncheck.own_models.batches import ask_for_batches
from tritoncheck.own_models.first_requests import ask_its_parts_alone
from tritoncheck.own_models.frontend_answers import judge_through_the_frontend
from tritoncheck.own_models.interface import interface_of
from tritoncheck.own_models.model_load import ModelLoad
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.ways_in import ask_in_each_way
from tritoncheck.record.client_view import Attempts
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.record.stored_replies import store_replies
from tritoncheck.samples.given import as_prompts, how_it_is_read
from tritoncheck.support.deadline import deadline_paused
from tritoncheck.support.errors import CouldNotAsk, Infrastructure, LacksFeature, NotRun
from tritoncheck.support.failures import NoAnswer, NotReady, Refused, Runaway, ServerDied
from tritoncheck.text.openai_client import FrontendClient
from tritoncheck.text.prompts import require_prompts

_LOSSES = (ServerDied, NoAnswer, Runaway)


class OwnModel:
    def __init__(self, under_test: ModelUnderTest, testbed: Testbed, server: Server, spared: set[str]) -> None:
        self._spared = spared
        self.name, self.version = under_test.model, under_test.version
        self.server = server
        self._under_test = under_test
        self._settings = testbed.settings
        self._use = observations.current().servers

    @property
    def _deployment(self) -> Deployment:
        return self._use.deployments[-1]

    def assert_ready(self) -> None:
        status, named = self._deployment.status, f"{self.name} (version {self.version})"
        if (state := status.state(self.name, int(self.version))) != "READY":
            raise NotReady(f"{named}: wanted READY, but it is {state} in the repository's index.")
        if not status.is_ready(self.name, self.version):
            raise NotReady(f"{named}: the index says READY, but its readiness route does not.")
        endpoint = self._deployment.endpoint
        if endpoint.has_http and endpoint.has_grpc and not is_model_ready(endpoint, self.name, self.version):
            raise NotReady(f"{named}: it is ready over HTTP, but not over gRPC.")
        if not status.is_ready():
            raise NotReady(f"{named} is ready, but the server's own readiness route says that it is not.")
        self._note_what_was_not_read()
        measured = observations.current().measurements
        measured.model = measured.model or ModelFacts()
        measured.model.interface = interface_of(config_from_json(status.about(self.name, "/config", self.version)))
        observations.judgement_held()

    def ask(self) -> list[Answer]:
        """Makes one request. It makes none to a step of an ensemble, which answers through the ensemble."""
        served = self._deployment.models[self.name]
        self._ask_the_parts_alone(self.name)
        if served.gpus:
            self._ask_its_ensembles()
        return self.server.ask_all(only=self.name, version=self.version)

    def _ask_its_ensembles(self) -> None:
        """Lets a step take the GPU memory that it takes at its first request. The ensemble's checks judge the reply."""
        deployment = self._deployment
        for name, model in deployment.models.items():
            is_a_caller = any(part.name == self.name for part in deployment.parts_of(name)[1:])
            if is_a_caller and not model.cannot_be_prompted:
                self._ask_the_parts_alone(name)
                deployment.give_turn_to(name)
                with suppress(NotRun, CouldNotAsk, Refused):
                    self.server.ask_all(only=name)
        deployment.give_turn_to(self.name)

    def _ask_the_parts_alone(self, name: str) -> None:
        with plain_asserts.not_watching():
            ask_its_parts_alone(self._deployment, name, self._settings)

    def _note_what_it_was_sent(self) -> None:
        with self._probing() as (_, facts):
            facts.made_up &= self.name not in self._deployment.steps  # `ask` sends it nothing

    def gpu_memory(self) -> GpuMemory:
        memory = self.server.gpu_memory()
        self._note_what_it_was_sent()
        return GpuMemory(memory.gpus, {name: held for name, held in memory.models.items() if name == self.name})

    def assert_answers(self) -> None:
        with self._probing() as (probe, facts):
            facts.samples_read = how_it_is_read(self._settings.requests.get(self.name), probe.served, probe.config)
            with self._spared_after(
                _LOSSES if probe.permissions.may_be_disturbed else (*_LOSSES, CouldNotAsk, Infrastructure, Refused)
            ):
                findings = answers.judge_answers_of(probe, facts, self._use.evidence.parents[1])
        if any(isinstance(problem, Refused) for problem in findings.problems) and not probe.permissions.may_refuse:
            self._spared.add(self.name)
        conclude(findings)
        if probe.served.text:
            times = probe.permissions.repeats_for_replicas or 1
            assert_right(*(self.server.ask(self.name) for _ in range(times)))

    @contextmanager
    def _spared_after(self, failures: tuple[type[Exception], ...]) -> Iterator[None]:
        try:
            yield
        except failures:
            self._spared.add(self.name)
            raise

    def assert_same_under_load(self) -> None:
        if self._deployment.models[self.name].text:
            raise LacksFeature("it is a text model, which repeated_tokens puts under load")
        steps = observations.current().measurements.load
        self._judge(lambda probe, facts: load.judge_under_load(probe, facts, steps))

    def assert_batches(self) -> None:
        self._deployment.require_process()  # a running server gets no made-up batch
        self._attempt(ask_for_batches)

    def assert_ways_in(self) -> None:
        self._attempt(ask_in_each_way)

    def _attempt(self, ask: Callable[[Asking], None]) -> None:
        if self.name in self._spared:
            raise NotRun(f"{self.name}: it was asked nothing more, since even its samples went badly")
        with self._probing() as (probe, facts):
            facts.attempts = Attempts()
            findings, is_harmed = judge_attempts(ask, probe, facts.attempts, self._use.evidence.parents[1])
        if is_harmed and probe.permissions.may_be_disturbed:
            # It serves no other check, and its end is not judged again.
            self._use.disturbed = True
            self._use.deployments.pop()
        conclude(findings)

    def assert_no_leak(self) -> None:
        self._deployment.require_process()
        with deadline_paused():  # it has a limit of its own, which --soak may put past that of a check
            self._judge(self._leaks, harms=True)

    def assert_survives(self, *, gently: bool = False) -> None:
        self._deployment.require_process()  # a running server gets no bad request
        self._judge(lambda probe, _: survival.judge_survival(probe, gently=gently), harms=True)

    def _leaks(self, probe: Probe, facts: ModelFacts) -> Findings:
        loaded = ModelLoad(self._deployment, self.name, self._settings, probe)
        return leaks.judge_leaks(loaded, facts, self._under_test.soak_seconds, is_a_side=bool(self._settings.side))

    def _note_what_was_not_read(self) -> None:
        if self._deployment.status.hides_readiness:
            caveat = "The server's own readiness route was not read, since its gateway does not pass that on."
            observations.current().measurements.model = ModelFacts(caveats=[caveat])

    def _judge(self, judge: Callable[[Probe, ModelFacts], Findings], *, harms: bool = False) -> None:
        """Runs a probe and concludes. With `harms`, a server on which it found a problem serves no further check."""
        with self._probing() as (probe, facts):
            findings = judge(probe, facts)
        if harms and (findings.problems or findings.unknowns):
            observations.current().servers.disturbed = True
        conclude(findings)

    @contextmanager
    def _probing(self) -> Iterator[tuple[Probe, ModelFacts]]:
        seen = observations.current()
        seen.asked_the_server = True
        self._ask_the_parts_alone(self.name)
        with (
            plain_asserts.not_watching(),
            closing(Probe(self._deployment, self.name, self.version, self._settings)) as probe,
        ):
            seen.measurements.model = facts = ModelFacts(made_up=probe.is_made_up and probe.permissions.made_up_inputs)
            facts.largest_errors = probe.largest_errors
            yield probe, facts


class ModelBehindFrontend(OwnModel):
    """The OpenAI frontend shows no index, config or versions, and takes only text."""

    def assert_ready(self) -> None:
        if not self.server.is_ready():
            raise NotReady(f"{self.name}: the frontend's readiness route says that it is not ready.")
        if not self.server.is_ready(self.name):
            raise NotReady(f"{self.name}: wanted it among the frontend's models, but /v1/models does not list it.")
        self._note_what_was_not_read()
        observations.judgement_held()

    def assert_answers(self) -> None:
        deployment, served = self._deployment, self._deployment.models[self.name]
        if served.cannot_be_prompted:
            raise CouldNotAsk(served.cannot_be_prompted)
        observations.current().measurements.model = facts = ModelFacts()
        if served.text and (prompts := served.text.given_prompts):
            facts.samples_read = as_prompts(self.name, self._settings.requests[self.name], prompts)
        require_prompts(self.name, self._settings, deployment.endpoint.permissions)
        if self.server.state(self.name) != "READY":  # a running server gets no request that it must refuse
            raise NotRun(f"{self.name}: it was not asked, since the frontend does not list it")
        client = self.server.llm(self.name) if served.text else None
        assert client is None or isinstance(client, FrontendClient)
        with plain_asserts.not_watching():
            replies, findings = judge_through_the_frontend(deployment, client, self.name, self._settings, facts)
        assert facts.answers
        folder = deployment.evidence.log.private_folder()
        facts.answers.outputs = store_replies(replies, folder, self._use.evidence.parents[1])
        conclude(findings)

    def _ask_the_parts_alone(self, name: str) -> None:
        """That would take tensors."""

    def _note_what_it_was_sent(self) -> None:
        """Only tensors are made up."""


def own_model(under_test: ModelUnderTest, testbed: Testbed, server: Server, spared: set[str]) -> OwnModel:
    is_frontend = observations.current().servers.deployments[-1].is_frontend
    return (ModelBehindFrontend if is_frontend else OwnModel)(under_test, testbed, server, spared)
