"""Gathers the rounds of one model. Whatever goes wrong ends its timing, and is recorded as a round too."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, count

from tritoncheck.comparing import enough
from tritoncheck.comparing.servers import SideServer
from tritoncheck.comparing.slow_samples import suspects
from tritoncheck.differences.estimates import of_rounds
from tritoncheck.differences.measures import ONE_SAMPLE
from tritoncheck.differences.model_rounds import ModelRounds
from tritoncheck.differences.pairing import ModelVersion, Pair
from tritoncheck.differences.speed import limit_of_one_sample
from tritoncheck.own_models.model_load import ModelLoad, Plan, for_the_record
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.turns import TensorTurns, Turns
from tritoncheck.own_models.turns_apart import plans_apart, turns_apart
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, Round, SideName
from tritoncheck.samples.sample import Sample
from tritoncheck.support import privacy, progress
from tritoncheck.support.errors import NotRun, TritoncheckError
from tritoncheck.support.failures import Refused

_PAIRS_FOR_ONE_SAMPLE, _MOST_SUSPECTS_APART = 16, 3
_LOOKS_GROW_APART = 1.1

Loads = Mapping[SideServer, ModelLoad]


class _Ended(Exception):
    pass


class ModelTiming:
    def __init__(self, pair: Pair, limits: Mapping[str, float]) -> None:
        self.rounds: list[Round] = []
        self._pair, self._limits = pair, limits
        self._seen = ModelRounds(self.rounds)
        self._order = random.Random(0)
        self._way_in: str | None = None
        self._plans: list[Plan] = []  # for a server that is up alone
        self._take_over_from_the_runs()

    @property
    def label(self) -> str:
        return self._pair.compared.label

    @property
    def began_in_the_runs(self) -> bool:
        return any(each.start == 1 for each in self.rounds)

    @property
    def is_undecided(self) -> bool:
        return not self._seen.ending and enough.is_undecided(self._seen, self._limits)

    def add(self, side: SideName, turn: Round, start: int = 0) -> None:
        turn.repository, turn.model = self._pair.candidate.checks[0].repository or "", self.label
        turn.side, turn.start = side, start
        self.rounds.append(turn)

    def in_turns(self, production: SideServer, candidate: SideServer) -> None:
        """Has the sides take turns in random order, so that whatever else the machine does slows both alike."""
        with suppress(_Ended), ExitStack() as held:
            loads = {server: self._connect(server, held, start=0) for server in (production, candidate)}
            with progress.step("latency on both sides"):
                self._until_enough(loads, loads[production].plan("alone"))
            with progress.step("throughput and memory on both sides"):
                self._until_enough(loads, loads[production].plan("saturated"))
            self._for_each(loads, ModelLoad.count_in)
            self._for_each(loads, ModelLoad.weigh)
            with progress.step("latency on both sides"):
                self._confirm_a_worse_latency(loads, loads[production].plan("alone"))
                self._time_slow_samples(loads, loads[production])

    def apart(self, server: SideServer, start: int, effort: int) -> None:
        if self._seen.ending:
            return
        with suppress(_Ended), ExitStack() as held:
            load, is_the_second = self._connect(server, held, start), start % 2 == 0
            self._plans = self._plans or plans_apart(load)
            with self._ending_on_trouble(server):
                for turn in turns_apart(load, self._plans, effort):
                    self.add(server.side.name, turn, start)
                load.weigh(self.rounds[-1])
            if is_the_second and not any(each.origin for each in self.rounds if each.side == server.side.name):
                for sample in load.samples_at(suspects(self._pair)[:_MOST_SUSPECTS_APART]):
                    self._time_one_sample({server: load}, sample)

    def _take_over_from_the_runs(self) -> None:
        """A server that fills its GPU has taken turns in its own run. They count if both sides had the same load."""
        there, here = (_rounds_in(model) for model in (self._pair.production, self._pair.candidate))
        plans, others = ({(each.way_in, _plan_of(each)): None for each in side} for side in (there, here))
        if plans and plans == others:
            self._way_in, self._plans = there[0].way_in, [plan for _, plan in plans]
            for side, rounds in ((PRODUCTION, there), (CANDIDATE, here)):
                for turn in rounds:
                    self.add(side, turn, start=1)

    def _connect(self, server: SideServer, held: ExitStack, start: int) -> ModelLoad:
        model = self._pair.production if server.side.name == PRODUCTION else self._pair.candidate
        with self._ending_on_trouble(server):
            if model.name not in (deployment := server.deployment()).models:
                raise NotRun("it did not load this time")
            probe = None
            if not deployment.is_frontend:
                probe = held.enter_context(closing(Probe(deployment, model.name, model.version, server.settings)))
            load = ModelLoad(deployment, model.name, server.settings, probe)
            self.add(server.side.name, first := load.connect(self._way_in), start)
        self._way_in = first.way_in
        return load

    def _until_enough(self, loads: Loads, plan: Plan) -> None:
        started, next_look = time.monotonic(), 0.0
        for number in count(1):
            self._take_a_pair(loads, plan, number)
            if number >= next_look or self.rounds[-1].holdings:
                next_look = number * _LOOKS_GROW_APART
                if not enough.goes_on(plan.load, self._seen, time.monotonic() - started, self._limits):
                    return

    def _confirm_a_worse_latency(self, loads: Loads, plan: Plan) -> None:
        """The first turns met a new server, and a model that was only warming up has now had its load."""
        if enough.is_worse_alone(self._seen, self._limits):
            for turn in (turn for turn in self.rounds if turn.load == "alone"):
                turn.load = "cold"
            self._until_enough(loads, plan)

    def _time_slow_samples(self, loads: Loads, production: ModelLoad) -> None:
        """No run has timed a client's largest batch. It is production's, since the candidate may take a larger one."""
        for sample in chain(production.samples_at(suspects(self._pair)), filter(None, [production.largest_batch()])):
            if self._time_one_sample(loads, sample):
                return

    def _time_one_sample(self, loads: Loads, sample: Sample) -> bool:
        """Tells whether it is surely past its limit. A sample that only seemed slow is let off after a few requests."""
        turns: dict[SideServer, Turns] = {}
        for server, load in loads.items():
            assert load.probe
            with self._ending_on_trouble(server):
                try:
                    turns[server] = TensorTurns(load.probe, load.turns.way_in, only=sample)
                except Refused:  # which the runs have judged
                    return False
        limit, before = limit_of_one_sample(self._limits), len(self.rounds)
        for number in range(_PAIRS_FOR_ONE_SAMPLE):
            self._take_a_pair(loads, Plan("one_sample", 1, 1), number, turns)
            for turn in self.rounds[before:]:
                turn.origin = sample.origin
            estimate = of_rounds(ONE_SAMPLE, ModelRounds(self.rounds[before:]))
            if estimate and number and estimate.ratio <= estimate.allowed(limit):
                return False
        return bool(estimate and estimate.state(limit) == "worse")

    def _take_a_pair(
        self, loads: Loads, plan: Plan, number: int, turns: Mapping[SideServer, Turns] | None = None
    ) -> None:
        for server in self._order.sample(list(loads), len(loads)):
            with self._ending_on_trouble(server):
                self.add(server.side.name, loads[server].take(plan, number, turns[server] if turns else None))

    def _for_each(self, loads: Loads, add_to: Callable[[ModelLoad, Round], None]) -> None:
        for server, load in loads.items():
            with self._ending_on_trouble(server):
                add_to(load, self._seen.of(server.side.name, "saturated")[-1])

    @contextmanager
    def _ending_on_trouble(self, server: SideServer) -> Iterator[None]:
        try:
            yield
        except AssertionError as failure:
            self.add(server.side.name, Round(flaw=for_the_record(failure)))
            server.deployment().evidence.keep_reply(privacy.revealed(str(failure)))
            server.stop()  # the next model gets a server that is well
            raise _Ended from None
        except TritoncheckError as problem:
            self.add(server.side.name, Round(obstacle=for_the_record(problem)))
            raise _Ended from None


def _rounds_in(model: ModelVersion) -> Sequence[Round]:
    facts = (seen.result.measurements.model for seen in reversed(model.results))
    return next((each.rounds for each in facts if each and each.rounds), [])


def _plan_of(turn: Round) -> Plan:
    return Plan(turn.load, turn.requests if turn.at_once > 1 else 1, turn.at_once)
