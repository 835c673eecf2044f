"""Times both sides in short turns, and records every request. A limit only says here when enough is known."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple, get_args

from tritoncheck.comparing.servers import SideServer, servers_of
from tritoncheck.comparing.sides import Side
from tritoncheck.differences.estimates import NOTABLE, of_rounds
from tritoncheck.differences.measures import DEFAULT_LIMIT_PERCENT, LATENCY, MEASURES, Measure
from tritoncheck.differences.pairing import ANSWERS_CASE, ModelVersion, Pair, pair_models
from tritoncheck.own_models.turns import Turns, turns_at
from tritoncheck.record.comparisons import Terms
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.rounds import CANDIDATE, PRODUCTION, Load, Round, SideName
from tritoncheck.signoff.target_results import gather
from tritoncheck.support import privacy, redaction
from tritoncheck.support.errors import NotRun, TritoncheckError
from tritoncheck.support.wording import first_line

MOST_SECONDS, FEWEST_PAIRS = 20, 30  # a measure is undecided only after both
PAIRS_IN_NOISE = 60  # so that some turns of each side have run undisturbed
_MOST_IN_A_TURN, _SECONDS_A_TURN = 4, 0.02  # one at a time
_SLOW_SECONDS = 0.1  # a turn under load is two waves of requests, or one for a model as slow as this
_ROUNDS_APART = ((10, 10), (20, 2))  # a server that is up alone stops at either count, after so many seconds


class Plan(NamedTuple):
    """Says what a turn is. It follows from production alone, so that the candidate gets production's load."""

    requests: int
    at_once: int

    @classmethod
    def of(cls, load: Load, production: Turns) -> "Plan":
        if load == "alone":
            return cls(max(1, min(_MOST_IN_A_TURN, round(_SECONDS_A_TURN / production.usual_seconds))), 1)
        waves = 1 if production.usual_seconds > _SLOW_SECONDS else 2
        return cls(waves * production.saturating, production.saturating)


def pairs_to_time(sides: Sequence[Side], runs: Sequence[RecordedRun], terms: Terms) -> list[Pair]:
    """Returns the models that have answered on the candidate, and are not known to have failed to on production."""
    if not all(side.settings.model_repository for side in sides):
        return []
    production, candidate = (gather([recorded], is_a_side=True).models for recorded in runs)
    return [
        pair
        for pair in pair_models(production, candidate, terms.names).pairs
        if _has_answered(pair.candidate) and pair.production.is_asked
        if _has_answered(pair.production) or not pair.production.of_case(ANSWERS_CASE)
        if not sides[1].settings.signoff.leaves_out(pair.compared, LATENCY.aspect)
    ]


def _has_answered(model: ModelVersion) -> bool:
    return any(answers.can_be_compared for _, answers in model.answers)


def time_in_turns(sides: Sequence[Side], pairs: Sequence[Pair], folder: Path) -> list[Round]:
    timings = [_ModelTiming(pair) for pair in pairs]
    try:
        with servers_of(sides, folder) as servers:
            if _start_together(*servers):
                for timing in timings:
                    timing.in_turns(servers, sides[1].settings.signoff.limits)
            else:
                _time_apart(timings, *servers)
    except TritoncheckError as problem:
        for timing in timings:
            timing.add(CANDIDATE, obstacle=_for_the_record(problem))
    return [each for timing in timings for each in timing.rounds]


def _start_together(production: SideServer, candidate: SideServer) -> bool:
    if production.deployment().require_gpu_watch().has_room_for_as_much_again():
        with suppress(NotRun):  # the candidate may need more than production does
            return not candidate.deployment().not_loaded or not candidate.lease
    candidate.stop()
    return False


def _time_apart(timings: Sequence["_ModelTiming"], production: SideServer, candidate: SideServer) -> None:
    """Production is first and last, so that a machine that drifts cannot favour either side."""
    for server, start in ((production, 1), (candidate, 1), (candidate, 2), (production, 2)):
        for timing in timings:
            timing.alone(server, start)
        server.stop()
        if server.lease:
            server.lease.drain()


class _ModelTiming:
    """Gathers the rounds of one model. Whatever goes wrong ends its timing, and is recorded as a round too."""

    def __init__(self, pair: Pair) -> None:
        self.rounds: list[Round] = []
        self._pair = pair
        self._plans: dict[Load, Plan] = {}
        self._load: Load = "alone"

    def add(self, side: SideName, **seen: object) -> None:
        repository, label = self._pair.candidate.checks[0].repository or "", self._pair.compared.label
        self.rounds.append(Round.model_validate({"repository": repository, "model": label, "side": side, **seen}))

    def in_turns(self, servers: Sequence[SideServer], limits: Mapping[str, float]) -> None:
        """Has the sides take turns in random order, so that whatever else the machine does slows both alike."""
        order = random.Random(0)
        with suppress(_Ended), ExitStack() as held:
            turns = {server: self._connect(server, held) for server in servers}
            for self._load in get_args(Load):
                measures, started, next_look = [m for m in MEASURES if m.load == self._load], time.monotonic(), 0.0
                for number in count():
                    for server in order.sample(servers, 2):
                        self._take(server, turns[server], number, start=0)
                    if number >= FEWEST_PAIRS and time.monotonic() - started > MOST_SECONDS:
                        break
                    if number >= next_look:
                        next_look = number * 1.1
                        if all(self._is_settled(measure, number + 1, limits) for measure in measures):
                            break

    def alone(self, server: SideServer, start: int) -> None:
        if any(not each.timings for each in self.rounds):
            return
        with suppress(_Ended), ExitStack() as held:
            turns = self._connect(server, held)
            for self._load in get_args(Load):
                started = time.monotonic()
                for number in count():
                    if any(
                        number >= rounds and time.monotonic() - started > seconds for rounds, seconds in _ROUNDS_APART
                    ):
                        break
                    self._take(server, turns, number, start)

    def _is_settled(self, measure: Measure, pairs: int, limits: Mapping[str, float]) -> bool:
        if not (estimate := of_rounds(measure, self.rounds)):
            return pairs >= FEWEST_PAIRS  # it does not apply to this model, or nothing is served
        state = estimate.state(measure.highest_ratio(limits, DEFAULT_LIMIT_PERCENT))
        may_have_changed = state == "same" and estimate.ratio > estimate.allowed(NOTABLE)
        needed = PAIRS_IN_NOISE if estimate.is_disturbed else FEWEST_PAIRS if may_have_changed else 0
        return state == "worse" or (state != "unknown" and pairs >= needed)

    def _connect(self, server: SideServer, held: ExitStack) -> Turns:
        model, self._load = self._pair.production if server.side.name == PRODUCTION else self._pair.candidate, "alone"
        with self._ending_on_trouble(server):
            if model.name not in (deployment := server.deployment()).models:
                raise NotRun("it did not load this time")
            turns = held.enter_context(turns_at(deployment, model.name, model.version, server.side.settings))
        self._plans = self._plans or {load: Plan.of(load, turns) for load in get_args(Load)}
        return turns

    def _take(self, server: SideServer, turns: Turns, number: int, start: int) -> None:
        requests, at_once = self._plans[self._load]
        with self._ending_on_trouble(server):
            timings, flaw = turns.take(range(number * requests, (number + 1) * requests), at_once)
        seen = {"start": start, "load": self._load, "at_once": at_once, "number": number, "timings": timings}
        self.add(server.side.name, **seen, flaw=flaw and _for_the_record(flaw))

    @contextmanager
    def _ending_on_trouble(self, server: SideServer) -> Iterator[None]:
        try:
            yield
        except AssertionError as failure:
            self.add(server.side.name, load=self._load, flaw=_for_the_record(failure))
            server.deployment().evidence.keep_reply(privacy.revealed(str(failure)))
            server.stop()  # the next model gets a server that is well
            raise _Ended from None
        except TritoncheckError as problem:
            self.add(server.side.name, load=self._load, obstacle=_for_the_record(problem))
            raise _Ended from None


class _Ended(Exception):
    pass


def _for_the_record(trouble: Exception) -> str:
    return privacy.public(redaction.clear_message(first_line(str(trouble))))
